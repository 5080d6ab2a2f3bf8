// The geometry of clicks, boxes and scribbles.

/** A hand that means to click can slip this far on the screen. */
const SLIP_PX = 16;
const THINNEST_BOX_PX = 4;
const MAX_POINTS = 500;

/** Whether a drag between two points of the screen is meant as a box. */
export function isBox(start, end) {
  const width = Math.abs(end[0] - start[0]);
  const height = Math.abs(end[1] - start[1]);
  return Math.hypot(width, height) >= SLIP_PX && Math.min(width, height) >= THINNEST_BOX_PX;
}

/** A box's four corners, from two opposite ones. */
export const cornersOf = (first, last) => [first, [last[0], first[1]], last, [first[0], last[1]]];

/** A prompt's points as whole pixels inside [left, top, right, bottom]. There are none if it lies outside. */
export function promptWithin(bounds, kind, points) {
  const step = Math.ceil(points.length / MAX_POINTS);
  const pixels = points.filter((_, n) => n % step === 0).map((point) => point.map(Math.round));
  const clamped = (pixel) => pixel.map((at, axis) => Math.min(bounds[axis + 2] - 1, Math.max(bounds[axis], at)));
  if (kind !== "box") return pixels.filter((pixel) => `${clamped(pixel)}` === `${pixel}`);
  const misses = (axis) =>
    pixels.every((pixel) => pixel[axis] < bounds[axis]) || pixels.every((pixel) => pixel[axis] >= bounds[axis + 2]);
  return misses(0) || misses(1) ? [] : pixels.map(clamped);
}
