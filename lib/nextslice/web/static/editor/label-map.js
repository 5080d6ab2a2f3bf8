// A volume's mask and the edits to it, with undo. It holds only the slices that have been loaded.
//
// A pixel's value n means `classes[n - 1]`, and 0 is background.

import { numberOf } from "../common/classes.js";

const UNDO_BYTES = 2 ** 28;

const same = (first, second) => first.every((value, at) => value === second[at]);

export class LabelMap {
  classes = [];
  /** Counts the changes, so that a view knows when to draw again. */
  changes = 0;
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

  /** `region` is the part that the server asks for, if not all. */
  load(index, pixels, { base, isPrediction, region }) {
    this.unload(index);
    const start = { original: pixels.slice(), base, isPrediction, asked: region };
    const work = { pixels, region, byHand: new Uint8Array(pixels.length), prompts: [] };
    this.#slices.set(index, { ...start, ...work, isEdited: false });
  }

  /** The value of the class that this one lies inside, or 0. */
  outerOf(value) {
    return this.classes.findIndex(({ id }) => id === this.classes[value - 1]?.parent) + 1;
  }

  /** Forget a slice and its edits. */
  unload(index) {
    if (this.#open?.index === index) this.#open = null;
    this.#slices.delete(index);
    [this.#done, this.#undone] = [this.#done, this.#undone].map((steps) => steps.filter((s) => s.index !== index));
    this.changes++;
  }

  /** The slices that differ from what the server sent, in their pixels or their region. */
  get edited() {
    return [...this.#slices.keys()].filter((index) => this.get(index).isEdited).sort((a, b) => a - b);
  }

  get canUndo() {
    return this.#done.length > 0;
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
    const [{ index }, { columns, spacing }] = [this.#open, this];
    const [{ pixels, byHand }, isLocked] = [
      this.get(index),
      [false, ...this.classes.map(({ id }) => this.locked.has(id))],
    ];
    const set = (at, value) => !isLocked[pixels[at]] && !isLocked[value] && ((pixels[at] = value), true);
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
    if (same(step.pixels, pixels) && `${step.region}` === `${region}`) return void (slice.prompts = step.prompts);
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
    [this.classes, this.#classesRevision] = [[...classes], revision];
    const lookup = this.#lookup(before, planes);
    if (lookup.some((value, old) => value !== old)) planes.forEach((plane) => renumber(plane, lookup));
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

  #apply({ index, ...work }) {
    Object.assign(this.get(index), work);
    this.#compare(index);
    this.changes++;
  }

  #swap(source, target) {
    const step = source.pop();
    if (!step) return undefined;
    target.push(this.#snapshot(step.index));
    this.#apply(step);
    return step.index;
  }

  #compare(index) {
    const slice = this.get(index);
    slice.isEdited = `${slice.region}` !== `${slice.asked}` || !same(slice.original, slice.pixels);
  }
}

function renumber(pixels, lookup) {
  for (let at = 0; at < pixels.length; at++) pixels[at] = lookup[pixels[at]];
}
