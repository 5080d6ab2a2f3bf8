// The annotator's viewport: one slice on a plain canvas, in its true proportions. editor/editor.js lists its members.

import { drawBitmap, fitted, freshContext, shade } from "../editor/rendering.js";

const MARGIN = 28;
const ZOOMS = [0.5, 40];

export class Viewport extends EventTarget {
  slice = null;
  #canvas;
  #task = null;
  #values = null;
  #range = null;
  #bitmap = null;
  #zoom = 1;
  /** In the image's pixels, so that the same place stays in the middle when the viewport changes its size. */
  #shift = [0, 0];
  #frame = 0;

  constructor(element) {
    super();
    this.element = element;
    this.#canvas = element.querySelector("canvas");
    new ResizeObserver(() => this.#draw()).observe(element);
  }

  get matrix() {
    const { size, steps } = this.#task.sample;
    const spacing = steps.map((step) => Math.hypot(...step));
    const whole = fitted(this.#canvas, [0, 0, size[0], size[1]], spacing, MARGIN);
    return whole.scale(this.#zoom, this.#zoom, 1, size[0] / 2, size[1] / 2).translate(...this.#shift);
  }

  async show(task, slice, channel, range) {
    const values = await task.picture(slice, channel);
    if (task !== this.#task) this.fit();
    [this.#task, this.slice, this.#values] = [task, slice, values];
    this.setRange(range);
    this.#draw();
  }

  clear() {
    [this.#task, this.slice, this.#values] = [null, null, null];
    this.#draw();
  }

  fit() {
    [this.#zoom, this.#shift] = [1, [0, 0]];
    this.#drawSoon();
  }

  pan(by) {
    if (!this.#task) return;
    const { a, d } = this.matrix;
    this.#shift = [this.#shift[0] + by[0] / a, this.#shift[1] + by[1] / d];
    this.#drawSoon();
  }

  zoom(factor) {
    this.#zoom = Math.min(ZOOMS[1], Math.max(ZOOMS[0], this.#zoom * factor));
    this.#drawSoon();
  }

  setRange(range) {
    [this.#range, this.#bitmap] = [range, null];
    this.#drawSoon();
  }

  #drawSoon() {
    this.#frame ||= requestAnimationFrame(() => this.#draw());
  }

  #draw() {
    cancelAnimationFrame(this.#frame);
    this.#frame = 0;
    const context = freshContext(this.#canvas);
    if (this.#task) {
      this.#bitmap ??= shade(this.#values, this.#task.sample.size, this.#range);
      drawBitmap(context, this.matrix, this.#bitmap);
    }
    this.dispatchEvent(new Event("drawn"));
  }
}
