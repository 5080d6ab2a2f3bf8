// What the editor lays over a viewport: the mask on a canvas of its own, and the brush's ring.
//
// Cornerstone's labelmaps would draw OHIF's whole WebGL scene again for each movement of the brush. On a machine
// without a graphics card, such as a hospital's remote desktop, that makes the brush lag.

import { element } from "../common/dom.js";
import { drawMask, drawRegion, freshContext, trace } from "./rendering.js";
import { TOOLS } from "./tools.js";

export class MaskLayer {
  #canvas = element("canvas", { className: "ns-mask" });
  #ring = element("div", { className: "ns-ring", hidden: true });
  #editor;
  #traced = {};
  #pointer = null;
  #frame = 0;

  constructor(editor) {
    this.#editor = editor;
  }

  drawSoon() {
    this.#frame ||= requestAnimationFrame(() => this.draw());
  }

  /** Always draws the mask of the slice on screen, even while the viewport waits for another. */
  draw() {
    cancelAnimationFrame(this.#frame);
    this.#frame = 0;
    const { viewport, task, hidesMask, tool, canEdit } = this.#editor;
    if (!viewport.element) return;
    if (this.#canvas.parentNode !== viewport.element) viewport.element.append(this.#canvas, this.#ring);
    viewport.element.style.cursor = canEdit || !TOOLS[tool].edits ? TOOLS[tool].cursor : "not-allowed";
    this.point(this.#pointer);
    const context = freshContext(this.#canvas);
    const slice = task?.labelMap.get(viewport.slice);
    if (!slice) return;
    const { changes, classes } = task.labelMap;
    if (this.#traced.slice !== slice || this.#traced.changes !== changes) {
      this.#traced = { slice, changes, ...trace(slice.pixels, task.sample.size, classes) };
    }
    const { matrix } = viewport;
    if (!hidesMask) drawMask(context, matrix, this.#traced);
    if (slice.region) drawRegion(context, matrix, task.sample.size, slice.region);
  }

  /** Move the ring to a point of the viewport, or with null hide it. */
  point(pointer) {
    this.#pointer = pointer;
    const { viewport, task, tool, size, canEdit, currentClass } = this.#editor;
    this.#ring.hidden = !(pointer && canEdit && TOOLS[tool].hasRing);
    if (this.#ring.hidden) return;
    const [{ a, b }, { spacing }] = [viewport.matrix, task.labelMap];
    const width = (size * Math.min(...spacing) * Math.hypot(a, b)) / spacing[0];
    const border = tool === "eraser" ? "dashed white" : `solid ${currentClass.colour}`;
    this.#ring.style.cssText = `left: ${pointer[0]}px; top: ${pointer[1]}px; width: ${width}px; border: 1.5px ${border}`;
  }
}
