// The two other planes of a case: one row and one column of every slice. A click in either goes to that place.
// With the tool for boxes in 3D, a drag there outlines a structure, and a click corrects it.

import { sideOf } from "../annotator/edges.js";
import * as api from "../common/api.js";
import { find } from "../common/dom.js";
import { promptAcross } from "./hints.js";
import { cornersOf, isBox, promptWithin } from "./prompts.js";
import { drawBitmap, drawMask, drawSketch, fitted, freshContext, shade, trace } from "./rendering.js";
import { cellOf } from "./states.js";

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
  /** A prompt under way: the points on the canvas `from` which and `to` which the pointer has gone. */
  #drag = null;

  /** `across` is 0 if the picture's columns run across this plane, and 1 if its rows do. */
  constructor(editor, across, cross) {
    Object.assign(this, { editor, across, cross, figure: find(`#section-${across}`) });
    this.canvas = this.figure.querySelector("canvas");
    this.canvas.onpointerdown = (event) => this.#press(event);
    this.canvas.onpointermove = (event) => event.buttons && this.#follow(event);
    this.canvas.onpointerup = (event) => this.#release(event);
    this.canvas.onpointercancel = () => (this.#drag = null);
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
      this.#shown = { key, query, task, size, values, traced: trace(mask, size, classes) };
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

  get #canPrompt() {
    const { tool, canEdit, state } = this.editor;
    return tool === "volume" && canEdit && Boolean(cellOf("paint", state)) && this.#shown?.task === this.editor.task;
  }

  /** The [place along the plane, slice] under a point of the canvas, whole at a pixel's centre. */
  #pixelAt([x, y]) {
    const pixel = this.#matrix.inverse().transformPoint({ x, y });
    return [pixel.x - 0.5, pixel.y - 0.5];
  }

  #press(event) {
    if (!this.#shown) return;
    this.canvas.setPointerCapture(event.pointerId);
    if (this.#canPrompt && !event.button) this.#drag = { from: [event.offsetX, event.offsetY] };
    this.#follow(event);
  }

  #follow({ offsetX, offsetY }) {
    if (!this.#shown) return;
    if (this.#drag) {
      this.#drag.to = [offsetX, offsetY];
      return this.#draw();
    }
    const [along, slice] = this.#pixelAt([offsetX, offsetY]);
    this.editor.goTo(Math.round(slice));
    this.cross.move(this.across, along + 0.5);
  }

  #release({ shiftKey, altKey }) {
    const drag = this.#drag;
    this.#drag = null;
    this.#draw();
    if (!drag || !this.#canPrompt) return;
    const clickKind = shiftKey || altKey ? "remove" : "add";
    const kind = isBox(drag.from, drag.to) ? "box" : clickKind;
    const drawn = (kind === "box" ? [drag.from, drag.to] : [drag.from]).map((point) => this.#pixelAt(point));
    const points = promptWithin([0, 0, ...this.#shown.size], kind, drawn);
    const { along, at } = this.#shown.query;
    if (points.length) promptAcross(this.editor, { along, at }, { kind, points });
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
    if (this.#drag && isBox(this.#drag.from, this.#drag.to)) {
      const points = cornersOf(this.#pixelAt(this.#drag.from), this.#pixelAt(this.#drag.to));
      drawSketch(context, matrix, { points, isClosed: true }, editor.currentClass.colour);
    }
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
  editor.addEventListener("pointed", ({ detail }) => detail.forEach((to, axis) => cross.move(axis, to + 0.5)));
  addEventListener("pointerup", ({ button, target, clientX, clientY }) => {
    const { element } = editor.viewport;
    if (!editor.task?.case || button || editor.pointing || !element?.contains(target)) return;
    const { left, top } = element.getBoundingClientRect();
    editor.pixelAt([clientX - left, clientY - top]).forEach((to, axis) => cross.move(axis, to + 0.5));
  });
}
