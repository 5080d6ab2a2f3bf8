// The two other planes of a case: one row and one column of every slice. A click in either goes to that place.

import { sideOf } from "../annotator/edges.js";
import * as api from "../common/api.js";
import { find } from "../common/dom.js";
import { drawBitmap, drawMask, fitted, freshContext, shade, trace } from "../editor/rendering.js";

const PLANES = ["Sagittal", "Coronal", "Axial"];
const MARGIN = 8;

const mainAxis = (step) => step.map(Math.abs).indexOf(Math.max(...step.map(Math.abs)));
const clamp = (value, length) => Math.min(length - 1, Math.max(0, Math.floor(value)));

/** The [column, row] at the middle of a slice's structures, or of the slice if it has none. */
function middleOf(pixels, [columns, rows]) {
  const [sum, drawn] = [[0, 0], pixels.reduce((count, value) => count + Boolean(value), 0)];
  pixels.forEach((value, at) => value && [at % columns, Math.floor(at / columns)].forEach((x, n) => (sum[n] += x)));
  return drawn ? sum.map((total) => Math.round(total / drawn)) : [columns >> 1, rows >> 1];
}

class Section {
  /** What was last loaded, and the `key` of what it was asked for with. */
  #shown = null;
  #isLoading = false;

  /** `across` is 0 if the picture's columns run across this plane, and 1 if its rows do. */
  constructor(editor, across, cross) {
    Object.assign(this, { editor, across, cross, figure: find(`#section-${across}`) });
    this.canvas = this.figure.querySelector("canvas");
    this.canvas.onpointerdown = this.canvas.onpointermove = (event) => event.buttons && this.#pick(event);
    this.canvas.onwheel = (event) => {
      event.preventDefault();
      if (this.#shown) cross.move(1 - across, cross.at[1 - across] + Math.sign(event.deltaY));
    };
    new ResizeObserver(() => this.#draw()).observe(this.canvas);
  }

  /** Load the plane if it has changed. After a failure, the next call tries again. */
  async update() {
    const { task, channel } = this.editor;
    if (this.#shown?.task !== task) this.#shown = null;
    this.#draw();
    if (!task?.case || this.cross.task !== task || this.#isLoading) return;
    const query = { along: this.across ? "column" : "row", at: this.cross.at[1 - this.across], channel };
    const key = JSON.stringify([query, task.case.edition]);
    if (key === this.#shown?.key) return;
    this.#isLoading = true;
    const read = (reply) => reply.arrayBuffer();
    const bytes = await api.get("section", { ...task.caseQuery, ...query }, { read }).catch(() => null);
    this.#isLoading = false;
    if (!bytes || !task.sample) return;
    const size = [task.sample.size[this.across], task.sample.size[2]];
    const split = bytes.byteLength - size[0] * size[1];
    const [values, mask] = [new api.ARRAYS[task.sample.encoding](bytes.slice(0, split)), new Uint8Array(bytes, split)];
    const { classes } = task.labelMap;
    if (mask.every((value) => value <= classes.length)) {
      this.#shown = { key, task, size, values, traced: trace(mask, size, classes) };
      this.update();
    }
  }

  /** The head, the front or the right side is at the top. */
  get #matrix() {
    const { size, task } = this.#shown;
    const [along, through] = [task.sample.steps[this.across], task.sample.steps[2]];
    const whole = fitted(this.canvas, [0, 0, ...size], [Math.hypot(...along), Math.hypot(...through)], MARGIN);
    const isUpwards = through[mainAxis(through)] > 0 === (mainAxis(through) === 2);
    return isUpwards ? whole.translate(0, size[1]).flipY() : whole;
  }

  #pick({ offsetX: x, offsetY: y, pointerId }) {
    if (!this.#shown) return;
    this.canvas.setPointerCapture(pointerId);
    const pixel = this.#matrix.inverse().transformPoint({ x, y });
    this.editor.goTo(Math.floor(pixel.y));
    this.cross.move(this.across, pixel.x);
  }

  #draw() {
    const [context, { editor, across }, shown] = [freshContext(this.canvas), this, this.#shown];
    const caption = this.figure.querySelector("figcaption");
    caption.textContent = "";
    if (!shown || shown.task !== editor.task) return;
    const [matrix, { steps, photograph }] = [this.#matrix, shown.task.sample];
    const range = editor.greyWindow.range(editor.ownWindow);
    if (`${range}` !== shown.range) [shown.range, shown.bitmap] = [`${range}`, shade(shown.values, shown.size, range)];
    drawBitmap(context, matrix, shown.bitmap);
    if (!editor.hidesMask) drawMask(context, matrix, shown.traced);
    const top = sideOf(steps[2].map((mm) => (matrix.d < 0 ? mm : -mm)));
    if (!photograph) caption.textContent = `${PLANES[mainAxis(steps[1 - across])]} · ${top} at the top`;
    const { x, y } = matrix.transformPoint({ x: this.cross.at[across] + 0.5, y: editor.slice + 0.5 });
    Object.assign(context, { fillStyle: "#5cc1ea", globalAlpha: 0.8 });
    context.fillRect(0, y - 0.5, this.canvas.clientWidth, 1);
    context.globalAlpha = 0.35;
    context.fillRect(x - 0.5, 0, 1, this.canvas.clientHeight);
  }
}

/** The planes cross in the middle of the first slice's structures, and then wherever the person last clicked. */
export function showSections(editor) {
  const cross = {
    task: null,
    at: [0, 0],
    move(axis, to) {
      cross.at[axis] = clamp(to, editor.task.sample.size[axis]);
      update();
    },
  };
  const sections = [0, 1].map((across) => new Section(editor, across, cross));
  function update() {
    const { task, mask } = editor;
    if (mask && cross.task !== task) Object.assign(cross, { task, at: middleOf(mask.pixels, task.sample.size) });
    if (task) find("#sections").hidden = task.sample.size[2] === 1;
    for (const section of sections) section.update();
  }
  editor.addEventListener("change", update);
  editor.viewport.element.addEventListener("pointerup", ({ button, offsetX, offsetY }) => {
    if (editor.task && !button) editor.pixelAt([offsetX, offsetY]).forEach((to, axis) => cross.move(axis, to + 0.5));
  });
}
