// One slice to label: its request, its pictures, and the mask on it and on its neighbours.

import * as api from "../common/api.js";
import { Drawing } from "../common/drawing.js";
import { fromRuns, toRuns } from "./shelf.js";

const NEIGHBOURS = 4;

export class Task {
  /** Why it cannot be shown. */
  problem = null;
  remark = null;
  drawing = null;
  /** Whether the outbox has had it just as it is now. */
  isAnswered = false;
  isResumed = false;
  #pictures = new Map();
  #first = 0;
  #runs;

  /** A slice of one's own choice has an `image`, and gets its `id` on loading. */
  constructor({ id, image, index, order, sample, runs }) {
    Object.assign(this, { id, image, index, order, sample });
    this.#runs = runs;
  }

  get isEdited() {
    return Boolean(this.#runs || this.drawing?.edited.length);
  }

  get hasLabel() {
    return Boolean(this.sample?.confirmed.includes(this.index));
  }

  /** Whether there is no work in it, and someone else has the slice by now, or may have. */
  get hasLapsed() {
    const isTaken = this.hasLabel || this.sample?.skipped.includes(this.index) || this.leaseEnds < Date.now();
    return Boolean(this.drawing && !this.image && !this.isEdited && isTaken);
  }

  /** The slice's place in `drawing`. */
  get place() {
    return this.index - this.#first;
  }

  get runs() {
    return this.drawing ? toRuns(this.drawing.plane(this.place)) : this.#runs;
  }

  get record() {
    const { id, image, index, order, sample } = this;
    return { id, image, index, order, ...(this.isEdited && { sample, runs: this.runs }) };
  }

  async load() {
    this.id ??= (await api.call("POST", "nextslice/api/open", { query: { image: this.image, index: this.index } })).id;
    const sample = await api.sample(this.id);
    // Saved work means the classes of its own time, even if the server has restarted with others.
    this.sample = this.#runs ? { ...sample, classes: this.sample.classes } : sample;
    this.leaseEnds = Date.now() + 1000 * sample.lease_seconds;
    this.#first = Math.max(0, this.index - NEIGHBOURS);
    const [drawing] = await Promise.all([this.predict(), this.fetchPicture(0, 0)]);
    if (this.#runs) drawing.replace(this.place, fromRuns(this.#runs, this.sample));
    [this.drawing, this.#runs] = [drawing, undefined];
  }

  async predict() {
    return new Drawing(this.sample, await api.mask(this.id, { first: this.#first, stop: this.index + NEIGHBOURS + 1 }));
  }

  reaches(offset) {
    return Math.abs(offset) <= NEIGHBOURS && this.index + offset >= 0 && this.index + offset < this.sample.size[2];
  }

  /** `offset` counts slices from this one. Undefined until it has been fetched. */
  picture(offset, channel) {
    return this.#pictures.get(`${offset} ${channel}`);
  }

  async fetchPicture(offset, channel) {
    if (this.picture(offset, channel)) return;
    const bytes = await api.slice({ key: this.sample.key, index: this.index + offset, channel });
    this.#pictures.set(`${offset} ${channel}`, new api.ARRAYS[this.sample.encoding](bytes));
  }
}
