// A volume's mask and the edits to it, with undo. It holds only the slices that have been loaded.
//
// A pixel's value n means `classes[n - 1]`, and 0 is background.

import { numberOf } from "../common/classes.js";
import { crc32 } from "./crc32.js";

const UNDO_BYTES = 2 ** 28;

const same = (first, second) => first.every((value, at) => value === second[at]);

export class LabelMap {
  classes = [];
  /** Counts the changes, so that a view knows when to draw again. */
  changes = 0;
  /** Counts the edits that were made, so that others can tell what came before them. */
  edits = 0;
  /** The ids of the classes whose pixels no tool changes. */
  locked = new Set();
  #classesRevision = null;
  #slices = new Map();
  #done = [];
  #undone = [];
  #open = null;

  constructor({ size, steps }) {
    [this.columns, this.rows] = size;
    this.spacing = steps.slice(0, 2).map((step) => Math.hypot(...step));
  }

  /**
   * A loaded slice, or undefined: its `pixels`, the `original` that the server sent, the `base` version of that,
   * whether it `isPrediction`, and the `region` that the answer is limited to, if any. `byHand` marks the pixels that
   * were painted, and `prompts` lists the clicks.
   */
  get(index) {
    return this.#slices.get(index);
  }

  get loaded() {
    return [...this.#slices.keys()].sort((a, b) => a - b);
  }

  /** `region` is the part that the server asks for, if not all. `servedHash` is its hash of these pixels. */
  load(index, pixels, { base, isPrediction, region, servedHash }) {
    this.unload(index);
    const start = { original: pixels.slice(), base, isPrediction, asked: region, servedHash };
    const work = { pixels, region, byHand: new Uint8Array(pixels.length), prompts: [] };
    this.#slices.set(index, { ...start, ...work, isEdited: false, hash: null });
  }

  /** The CRC-32 of a loaded slice's pixels. */
  hashOf(index) {
    const slice = this.get(index);
    slice.hash ??= crc32(slice.pixels);
    return slice.hash;
  }

  /** Take in a change that the server has made under an edited slice, wherever the edits have left its mask alone. */
  merge(index, served) {
    const slice = this.get(index);
    const steps = [...this.#done, ...this.#undone].filter((step) => step.index === index);
    for (const { pixels, byHand } of [slice, ...steps]) {
      slice.original.forEach((old, at) => {
        if (pixels[at] === old && !byHand[at]) pixels[at] = served.pixels[at];
      });
    }
    this.rebase(index, served);
  }

  /** Keep a slice's pixels as they are, and count them as an edit of this newer mask from the server. */
  rebase(index, { pixels, base, servedHash }) {
    Object.assign(this.get(index), { original: pixels, base, servedHash });
    this.#compare(index);
    this.changes++;
  }

  /** The value of the class that this one lies inside, or 0. */
  outerOf(value) {
    return this.classes.findIndex(({ id }) => id === this.classes[value - 1]?.parent) + 1;
  }

  /** Forget a slice and its edits. */
  unload(index) {
    if (this.#open?.index === index) this.#open = null;
    this.#slices.delete(index);
    this.#done = this.#done.filter((step) => step.index !== index);
    this.#undone = this.#undone.filter((step) => step.index !== index);
    this.changes++;
  }

  /** The slices that differ from what the server sent, in their pixels or their region. */
  get edited() {
    return this.loaded.filter((index) => this.get(index).isEdited);
  }

  get canUndo() {
    return this.#done.length > 0;
  }

  /** Whether the step to undo was made after this number of `edits`. */
  hasStepAfter(edits) {
    return this.#done.at(-1)?.number > edits;
  }

  get canRedo() {
    return this.#undone.length > 0;
  }

  /** How a slice's mask came about, as the server records it. Only its region counts. */
  originOf(index) {
    const { pixels, original, isPrediction } = this.get(index);
    if (!isPrediction) return "drawn";
    const [left, top, right, bottom] = this.#boxOf(index);
    for (let row = top; row < bottom; row++) {
      const part = (plane) => plane.subarray(row * this.columns + left, row * this.columns + right);
      if (!same(part(pixels), part(original))) return "corrected";
    }
    return "accepted";
  }

  /** Start an edit. Everything until `end` is one step to undo. */
  begin(index) {
    this.end();
    this.#open = this.#snapshot(index);
  }

  /** Within an edit, call one of painting.js's functions on the slice. */
  paint(painter, ...settings) {
    if (!this.#open) return;
    const { index } = this.#open;
    const { columns, spacing } = this;
    const { pixels, byHand } = this.get(index);
    const isLocked = [false, ...this.classes.map(({ id }) => this.locked.has(id))];
    function set(at, value) {
      if (isLocked[pixels[at]] || isLocked[value]) return false;
      pixels[at] = value;
      return true;
    }
    this.get(index).hash = null;
    painter({ pixels, byHand, set, columns, spacing, box: this.#boxOf(index) }, ...settings);
    this.changes++;
  }

  /** Within an edit, note the click that made it. */
  addPrompt(prompt) {
    const slice = this.get(this.#open.index);
    slice.prompts = [...slice.prompts, prompt];
  }

  /** Within an edit, limit the slice's answer to [left, top, right, bottom], or with null to nothing. */
  setRegion(region) {
    if (this.#open) this.get(this.#open.index).region = region;
  }

  end() {
    const step = this.#open;
    this.#open = null;
    if (!step) return;
    const slice = this.get(step.index);
    const { pixels, region } = slice;
    if (same(step.pixels, pixels) && `${step.region}` === `${region}`) {
      slice.prompts = step.prompts;
      return;
    }
    step.number = ++this.edits;
    if (!pixels.some(Boolean)) slice.prompts = [];
    this.#undone = [];
    this.#done = [...this.#done, step].slice(-Math.ceil(UNDO_BYTES / 2 / pixels.length));
    this.#compare(step.index);
  }

  /** Drop the edit under way, as if it had never begun. */
  cancel() {
    if (this.#open) this.#apply(this.#open);
    this.#open = null;
  }

  /** Put saved work on a loaded slice, as one edit. `classes` is the list that its pixels refer to. */
  restore(index, { pixels, byHand, region = null, base, origin }, classes) {
    renumber(pixels, this.#lookup(classes, [pixels]));
    this.begin(index);
    byHand ??= this.get(index).original.map((value, at) => value !== pixels[at]);
    Object.assign(this.get(index), { pixels, byHand, region, base }, origin && { isPrediction: origin !== "drawn" });
    this.end();
    this.#compare(index);
    this.changes++;
  }

  /** Returns the slice that changed, if any did. So does `redo`. */
  undo() {
    this.end();
    return this.#swap(this.#done, this.#undone);
  }

  redo() {
    this.end();
    return this.#swap(this.#undone, this.#done);
  }

  /** Follow the study's list of classes. Every pixel keeps its class, in the undo history too. */
  setClasses({ revision, classes }) {
    if (revision === this.#classesRevision) return;
    const steps = [...this.#done, ...this.#undone, ...(this.#open ? [this.#open] : [])];
    const planes = [...this.#slices.values()].flatMap(({ pixels, original }) => [pixels, original]);
    planes.push(...steps.map(({ pixels }) => pixels));
    const before = this.classes;
    this.classes = [...classes];
    this.#classesRevision = revision;
    const lookup = this.#lookup(before, planes);
    if (lookup.some((value, old) => value !== old)) planes.forEach((plane) => renumber(plane, lookup));
    for (const slice of this.#slices.values()) slice.hash = null;
    this.changes++;
  }

  /** For each value under an older list, the value now. A class that the study lacks is added if `planes` use it. */
  #lookup(classes, planes) {
    const valueOf = (old, at) => {
      const value = numberOf(this.classes, old.id);
      if (value || !planes.some((plane) => plane.includes(at + 1))) return value;
      return this.classes.push({ colour: "#ffffff", ...old, parent: null });
    };
    return [0, ...classes.map(valueOf)];
  }

  #boxOf(index) {
    return this.get(index).region ?? [0, 0, this.columns, this.rows];
  }

  #snapshot(index) {
    const { pixels, byHand, prompts, region } = this.get(index);
    return { index, pixels: pixels.slice(), byHand: byHand.slice(), prompts, region };
  }

  #apply({ index, pixels, byHand, prompts, region }) {
    Object.assign(this.get(index), { pixels, byHand, prompts, region });
    this.#compare(index);
    this.changes++;
  }

  #swap(source, target) {
    const step = source.pop();
    if (!step) return undefined;
    target.push({ ...this.#snapshot(step.index), number: step.number });
    this.#apply(step);
    return step.index;
  }

  #compare(index) {
    const slice = this.get(index);
    slice.hash = null;
    slice.isEdited = `${slice.region}` !== `${slice.asked}` || !same(slice.original, slice.pixels);
  }
}

function renumber(pixels, lookup) {
  for (let at = 0; at < pixels.length; at++) pixels[at] = lookup[pixels[at]];
}
