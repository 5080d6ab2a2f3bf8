// The mask, on a canvas of its own over the image.
//
// Cornerstone's labelmaps draw the whole WebGL scene again for each movement of the brush, and twice more for each
// new slice. On a machine without a graphics card, such as a hospital's remote desktop, that makes the brush lag.

import { colourOf, cssColourOf } from "../../nextslice/static/common/colours.js";
import { outlines } from "../../nextslice/static/common/outlines.js";

const FILL_ALPHA = 64;
const OUTLINE_PX = 2;

/** By class, a pixel's four bytes as one number. */
const FILLS = new Uint32Array(
  Uint8Array.from(
    Array.from({ length: 256 }, (_, value) => (value ? [...colourOf(value), FILL_ALPHA] : [0, 0, 0, 0])).flat(),
  ).buffer,
);

export class Overlay {
  #canvas = Object.assign(document.createElement("canvas"), { className: "ns-overlay" });
  #traced = null;

  /** `plane` holds a class for each pixel of the viewport's image, or is null to show nothing. */
  draw(viewport, plane) {
    const { element } = viewport;
    const canvas = this.#canvas;
    if (canvas.parentNode !== element) element.append(canvas);
    canvas.width = element.clientWidth * devicePixelRatio; // this also wipes it
    canvas.height = element.clientHeight * devicePixelRatio;
    if (!plane) return;

    const { imageData } = viewport.getImageData();
    const [columns, rows] = imageData.getDimensions();
    if (this.#traced?.offset !== plane.byteOffset) {
      this.#traced = { offset: plane.byteOffset, fill: fill(plane, columns, rows), outlines: outlines(plane, columns) };
    }

    // From the image's corners, with a pixel as the unit, to the canvas.
    const corner = (x, y) => viewport.worldToCanvas(imageData.indexToWorld([x - 0.5, y - 0.5, 0]));
    const origin = corner(0, 0);
    const step = (end, count) => end.map((value, axis) => (value - origin[axis]) / count);
    const toScreen = new DOMMatrix([...step(corner(columns, 0), columns), ...step(corner(0, rows), rows), ...origin]);
    const toCanvas = new DOMMatrix().scale(devicePixelRatio).multiply(toScreen);

    const context = canvas.getContext("2d", { willReadFrequently: true }); // keeps it off an emulated graphics card
    context.imageSmoothingEnabled = false;
    context.setTransform(toCanvas);
    context.drawImage(this.#traced.fill, 0, 0);
    context.resetTransform();
    context.lineWidth = OUTLINE_PX * devicePixelRatio;
    context.lineCap = "square";
    for (const [value, outline] of this.#traced.outlines) {
      const placed = new Path2D();
      placed.addPath(outline, toCanvas);
      context.strokeStyle = cssColourOf(value);
      context.stroke(placed);
    }
  }

  /** Call when the mask has changed, or is another one. Panning and zooming reuse what was traced. */
  invalidate() {
    this.#traced = null;
  }
}

function fill(plane, columns, rows) {
  const picture = new ImageData(columns, rows);
  const pixels = new Uint32Array(picture.data.buffer);
  for (let at = 0; at < plane.length; at++) pixels[at] = FILLS[plane[at]];
  const canvas = new OffscreenCanvas(columns, rows);
  canvas.getContext("2d", { willReadFrequently: true }).putImageData(picture, 0, 0);
  return canvas;
}
