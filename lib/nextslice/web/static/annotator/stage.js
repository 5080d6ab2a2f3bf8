// The slice on screen. One unit of it is a voxel of the file, stretched to its true proportions.

import { colourOf, cssColourOf } from "../common/colours.js";
import { outlines } from "../common/outlines.js";

const MARGIN = 32;
const TINT = 56;
const ZOOMS = [0.5, 40];

export class Stage {
  #canvas;
  #image = new OffscreenCanvas(1, 1);
  #tint = new OffscreenCanvas(1, 1);
  #outlines = [];
  #drawing = null;
  #zoom = 1;
  #shift = [0, 0];

  constructor(canvas) {
    this.#canvas = canvas;
  }

  /** Screen pixels for a column and for a row. */
  get scale() {
    const { columns, rows, spacing } = this.#drawing;
    const room = [this.#canvas.clientWidth, this.#canvas.clientHeight].map((side) => Math.max(1, side - 2 * MARGIN));
    const perMm = this.#zoom * Math.min(room[0] / (columns * spacing[0]), room[1] / (rows * spacing[1]));
    return spacing.map((mm) => mm * perMm);
  }

  /** Where the slice's top left corner is. */
  get corner() {
    const [{ columns, rows }, [wide, tall]] = [this.#drawing, this.scale];
    const [width, height] = [this.#canvas.clientWidth, this.#canvas.clientHeight];
    return [(width - columns * wide) / 2 + this.#shift[0], (height - rows * tall) / 2 + this.#shift[1]];
  }

  /** As [column, row], whole at a pixel's centre. */
  pixelAt(point) {
    const [corner, scale] = [this.corner, this.scale];
    return point.map((position, axis) => (position - corner[axis]) / scale[axis] - 0.5);
  }

  fit(drawing) {
    [this.#drawing, this.#zoom, this.#shift] = [drawing, 1, [0, 0]];
  }

  pan(by) {
    this.#shift = this.#shift.map((shift, axis) => shift + by[axis]);
  }

  /** What is under `point` stays there. */
  zoom(factor, point = [this.#canvas.clientWidth / 2, this.#canvas.clientHeight / 2]) {
    const held = this.pixelAt(point);
    this.#zoom = Math.min(ZOOMS[1], Math.max(ZOOMS[0], this.#zoom * factor));
    this.pan(this.pixelAt(point).map((now, axis) => (now - held[axis]) * this.scale[axis]));
  }

  /** `values` has one or three for each pixel. `low` shows as black, `high` as white. */
  setImage(values, low, high) {
    const step = values.length / (this.#drawing.columns * this.#drawing.rows);
    const gain = 255 / (high - low);
    this.#fill(this.#image, (bytes) => {
      for (let from = 0, to = 0; to < bytes.length; from += step, to += 4) {
        for (let channel = 0; channel < 3; channel++)
          bytes[to + channel] = (values[from + (channel % step)] - low) * gain;
        bytes[to + 3] = 255;
      }
    });
  }

  setMask(plane) {
    const colours = [];
    this.#fill(this.#tint, (bytes) => {
      for (let at = 0; at < plane.length; at++) {
        const value = plane[at];
        if (value) bytes.set((colours[value] ??= [...colourOf(value), TINT]), 4 * at);
      }
    });
    this.#outlines = outlines(plane, this.#drawing.columns);
  }

  /** `ring` is the brush: its `point`, its `size` in pixels of the finer spacing, and its `colour`. */
  draw({ withMask, ring }) {
    const [canvas, context] = [this.#canvas, this.#canvas.getContext("2d")];
    const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) =>
      Math.round(side * devicePixelRatio),
    );
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    context.reset();
    context.scale(devicePixelRatio, devicePixelRatio);
    const placed = new DOMMatrix().translate(...this.corner).scale(...this.scale);

    context.save();
    context.setTransform(context.getTransform().multiply(placed));
    context.drawImage(this.#image, 0, 0);
    context.imageSmoothingEnabled = false;
    if (withMask) context.drawImage(this.#tint, 0, 0);
    context.restore();

    Object.assign(context, { lineWidth: 1.5, lineCap: "square" });
    (withMask ? this.#outlines : []).forEach(([value, outline]) => {
      const onScreen = new Path2D();
      onScreen.addPath(outline, placed);
      context.strokeStyle = cssColourOf(value);
      context.stroke(onScreen);
    });
    if (!ring) return;
    context.strokeStyle = ring.colour;
    context.arc(...ring.point, (ring.size * Math.min(...this.scale)) / 2, 0, 2 * Math.PI);
    context.stroke();
  }

  #fill(layer, write) {
    const pixels = new ImageData(this.#drawing.columns, this.#drawing.rows);
    write(pixels.data);
    Object.assign(layer, { width: pixels.width, height: pixels.height });
    layer.getContext("2d").putImageData(pixels, 0, 0);
  }
}
