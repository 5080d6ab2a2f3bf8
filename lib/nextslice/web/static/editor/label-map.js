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
   * whether it `isPrediction`, and the `region` that the answer is limited to, if any.
   */
  get(index) {
    return this.#slices.get(index);
  }

  load(index, pixels, { base, isPrediction }) {
    this.unload(index);
    this.#slices.set(index, { pixels, original: pixels.slice(), base, isPrediction, region: null, isEdited: false });
  }

  /** Forget a slice and its edits. */
  unload(index) {
    if (this.#open?.index === index) this.#open = null;
    this.#slices.delete(index);
    [this.#done, this.#undone] = [this.#done, this.#undone].map((steps) => steps.filter((s) => s.index !== index));
    this.changes++;
  }

  /** The slices that differ from what the server sent, or have a region. */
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
    painter({ pixels: this.get(index).pixels, columns, spacing, box: this.#boxOf(index) }, ...settings);
    this.changes++;
  }

  /** Within an edit, limit the slice's answer to [left, top, right, bottom], or with null to nothing. */
  setRegion(region) {
    if (this.#open) this.get(this.#open.index).region = region;
  }

  end() {
    const step = this.#open;
    this.#open = null;
    if (!step) return;
    const { pixels, region } = this.get(step.index);
    if (same(step.pixels, pixels) && `${step.region}` === `${region}`) return;
    this.#undone = [];
    this.#done = [...this.#done, step].slice(-Math.ceil(UNDO_BYTES / pixels.length));
    this.#compare(step.index);
  }

  /** Drop the edit under way, as if it had never begun. */
  cancel() {
    if (this.#open) this.#apply(this.#open);
    this.#open = null;
  }

  /** Put saved work on a loaded slice, as one edit. `classes` is the list that its pixels refer to. */
  restore(index, { pixels, region = null, base, origin }, classes) {
    renumber(pixels, this.#lookup(classes, [pixels]));
    this.begin(index);
    Object.assign(this.get(index), { pixels, region, base }, origin && { isPrediction: origin !== "drawn" });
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
    const { pixels, region } = this.get(index);
    return { index, pixels: pixels.slice(), region };
  }

  #apply({ index, pixels, region }) {
    Object.assign(this.get(index), { pixels, region });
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
    slice.isEdited = Boolean(slice.region) || !same(slice.original, slice.pixels);
  }
}

function renumber(pixels, lookup) {
  for (let at = 0; at < pixels.length; at++) pixels[at] = lookup[pixels[at]];
}
