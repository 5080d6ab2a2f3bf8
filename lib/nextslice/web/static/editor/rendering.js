// Drawing a slice and its mask on a canvas. `matrix` leads from the slice's pixels to CSS pixels.

import { outlines } from "./outlines.js";

const TINT = 60;
const DOT_PX = 3.5;
const OUTLINE_PX = 1.75;

/** Size a canvas to its place on the page, wipe it, and return its context. */
export function freshContext(canvas) {
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
  const context = canvas.getContext("2d", { willReadFrequently: true }); // keeps it off an emulated graphics card
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}

/** The matrix that centres a box of pixels on a canvas, in its true proportions and `margin` from the edges. */
export function fitted(canvas, [left, top, right, bottom], spacing, margin) {
  const room = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.max(1, side - 2 * margin));
  const perMm = Math.min(room[0] / ((right - left) * spacing[0]), room[1] / ((bottom - top) * spacing[1]));
  return new DOMMatrix()
    .translate(canvas.clientWidth / 2, canvas.clientHeight / 2)
    .scale(spacing[0] * perMm, spacing[1] * perMm)
    .translate(-(left + right) / 2, -(top + bottom) / 2);
}

function bitmapOf([columns, rows], write) {
  const picture = new ImageData(columns, rows);
  write(picture.data);
  const canvas = new OffscreenCanvas(columns, rows);
  canvas.getContext("2d", { willReadFrequently: true }).putImageData(picture, 0, 0);
  return canvas;
}

/** A slice as a bitmap. `values` has one or three for each pixel; `low` shows as black and `high` as white. */
export function shade(values, size, [low, high]) {
  const [step, gain] = [values.length / (size[0] * size[1]), 255 / (high - low)];
  return bitmapOf(size, (bytes) => {
    for (let from = 0, to = 0; to < bytes.length; from += step, to += 4) {
      for (let colour = 0; colour < 3; colour++) bytes[to + colour] = (values[from + (colour % step)] - low) * gain;
      bytes[to + 3] = 255;
    }
  });
}

/** A mask made ready for `drawMask`, which can then draw it at any zoom. */
export function trace(pixels, size, classes) {
  const bytesOf = ({ colour }) => [...[1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16)), TINT];
  const tints = new Uint32Array(Uint8Array.from([0, 0, 0, 0, ...classes.flatMap(bytesOf)]).buffer);
  const tint = bitmapOf(size, (bytes) => {
    const words = new Uint32Array(bytes.buffer);
    for (let at = 0; at < pixels.length; at++) words[at] = tints[pixels[at]];
  });
  return { tint, contours: outlines(pixels, size[0]).map(([value, path]) => [classes[value - 1].colour, path]) };
}

export function drawBitmap(context, matrix, bitmap, { isSmooth = true } = {}) {
  context.save();
  context.setTransform(context.getTransform().multiply(matrix));
  context.imageSmoothingEnabled = isSmooth;
  context.drawImage(bitmap, 0, 0);
  context.restore();
}

function placed(path, matrix) {
  const onScreen = new Path2D();
  onScreen.addPath(path, matrix);
  return onScreen;
}

export function drawMask(context, matrix, { tint, contours }, { isTinted = true } = {}) {
  if (isTinted) drawBitmap(context, matrix, tint, { isSmooth: false });
  Object.assign(context, { lineWidth: OUTLINE_PX, lineCap: "square" });
  for (const [colour, path] of contours) {
    context.strokeStyle = colour;
    context.stroke(placed(path, matrix));
  }
}

/** A line through the centres of some pixels, or a dot for one alone. With `hasCorners` each gets a dot. */
export function drawSketch(context, matrix, { points, isClosed, hasCorners }, colour) {
  const [line, dots] = [new Path2D(), new Path2D()];
  for (const [column, row] of points) {
    const { x, y } = matrix.transformPoint({ x: column + 0.5, y: row + 0.5 });
    line.lineTo(x, y);
    if (hasCorners || points.length === 1) dots.roundRect(x - DOT_PX, y - DOT_PX, 2 * DOT_PX, 2 * DOT_PX, DOT_PX);
  }
  if (isClosed) line.closePath();
  context.save();
  Object.assign(context, { strokeStyle: colour, fillStyle: colour, lineWidth: 2, shadowColor: "black", shadowBlur: 3 });
  context.stroke(line);
  context.fill(dots);
  context.restore();
}

/** Frame the box that an answer covers, and dim the rest of the slice. */
export function drawRegion(context, matrix, [columns, rows], [left, top, right, bottom]) {
  const box = new Path2D();
  box.rect(left, top, right - left, bottom - top);
  const outside = new Path2D(box);
  outside.rect(0, 0, columns, rows);
  context.save();
  Object.assign(context, { fillStyle: "rgb(0 0 0 / 0.6)", strokeStyle: "white", lineWidth: 1.5, lineCap: "butt" });
  context.fill(placed(outside, matrix), "evenodd");
  context.setLineDash([6, 4]);
  context.stroke(placed(box, matrix));
  context.restore();
}
