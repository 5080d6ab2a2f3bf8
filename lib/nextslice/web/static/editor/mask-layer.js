// What the editor lays over a viewport: the mask on a canvas of its own, and the brush's ring.
//
// Cornerstone's labelmaps would draw OHIF's whole WebGL scene again for each movement of the brush. On a machine
// without a graphics card, such as a hospital's remote desktop, that makes the brush lag.

import { element } from "../common/dom.js";
import { drawMask, drawRegion, drawSketch, freshContext, trace } from "./rendering.js";
import { cornersOf } from "./prompts.js";
import { TOOLS } from "./tools.js";

const REMOVES = "#ff5a5a";

export class MaskLayer {
  #canvas = element("canvas", { className: "ns-mask" });
  #ring = element("div", { className: "ns-ring", hidden: true });
  #readout = element("span", { className: "ns-readout" });
  #editor;
  #traced = {};
  #pointer = null;
  #frame = 0;

  constructor(editor) {
    this.#editor = editor;
    this.#ring.append(this.#readout);
  }

  /** Show the brush's size beside its ring for a moment. */
  showSize() {
    this.#readout.textContent = `${this.#editor.size} px`;
    this.#readout.animate({ opacity: [1, 1, 0] }, 1500);
  }

  drawSoon() {
    this.#frame ||= requestAnimationFrame(() => this.draw());
  }

  /** Always draws the mask of the slice on screen, even while the viewport waits for another. */
  draw() {
    cancelAnimationFrame(this.#frame);
    this.#frame = 0;
    this.#paint();
    this.#editor.noteSight();
  }

  #paint() {
    const { viewport, task, hidesMask, showsOutlinesOnly, tool, canEdit, clicks } = this.#editor;
    if (!viewport.element) return;
    if (this.#canvas.parentNode !== viewport.element) viewport.element.append(this.#canvas, this.#ring);
    const { edits, sketches, cursor } = TOOLS[tool];
    const isRefused = !canEdit && (edits || sketches);
    viewport.element.style.cursor = isRefused ? "not-allowed" : clicks.waiting.length ? "progress" : cursor;
    this.point(this.#pointer);
    const context = freshContext(this.#canvas);
    const slice = task?.labelMap.get(viewport.slice);
    if (!slice) return;
    const { changes, classes } = task.labelMap;
    if (this.#traced.slice !== slice || this.#traced.changes !== changes) {
      this.#traced = { slice, changes, ...trace(slice.pixels, task.sample.size, classes) };
    }
    const { matrix } = viewport;
    if (!hidesMask) drawMask(context, matrix, this.#traced, { isTinted: !showsOutlinesOnly });
    if (slice.region) drawRegion(context, matrix, task.sample.size, slice.region);
    this.#drawSketches(context, matrix);
  }

  /** The line under way, the clicks that wait for their answer, and a box that waits for its ends. */
  #drawSketches(context, matrix) {
    const { task, slice, sketch, clicks, pointing, currentClass } = this.#editor;
    const waiting = clicks.waiting.filter((each) => each.task === task && each.index === slice);
    if (pointing) waiting.push(pointing);
    const marks = waiting.map(({ prompt: { kind, points } }) => ({
      points: kind === "box" ? cornersOf(...points) : points,
      isClosed: kind === "box",
      removes: kind === "remove",
    }));
    for (const each of sketch ? [...marks, sketch] : marks) {
      drawSketch(context, matrix, each, each.removes ? REMOVES : currentClass.colour);
    }
  }

  /** Move the ring to a point of the viewport, or with null hide it. */
  point(pointer) {
    this.#pointer = pointer;
    const { viewport, task, tool, size, canEdit, currentClass } = this.#editor;
    this.#ring.hidden = !(pointer && canEdit && TOOLS[tool].hasRing);
    if (this.#ring.hidden) return;
    const { a, b } = viewport.matrix;
    const { spacing } = task.labelMap;
    const width = (size * Math.min(...spacing) * Math.hypot(a, b)) / spacing[0];
    const border = tool === "eraser" ? "dashed white" : `solid ${currentClass.colour}`;
    this.#ring.style.cssText = `left: ${pointer[0]}px; top: ${pointer[1]}px; width: ${width}px; border: 1.5px ${border}`;
  }
}
