// A mask's contours, with a pixel as the unit.

/** For each class in order, its value and the sides of its pixels that face another class. */
export function outlines(plane, columns) {
  const paths = new Map();
  function side(value, x, y, across, down) {
    if (!paths.has(value)) paths.set(value, new Path2D());
    paths.get(value).moveTo(x, y);
    paths.get(value).lineTo(x + across, y + down);
  }
  for (let at = 0; at < plane.length; at++) {
    const value = plane[at];
    if (!value) continue;
    const x = at % columns;
    const y = (at - x) / columns;
    if (plane[at - columns] !== value) side(value, x, y, 1, 0);
    if (plane[at + columns] !== value) side(value, x, y + 1, 1, 0);
    if (x === 0 || plane[at - 1] !== value) side(value, x, y, 0, 1);
    if (x === columns - 1 || plane[at + 1] !== value) side(value, x + 1, y, 0, 1);
  }
  return [...paths].sort(([a], [b]) => a - b);
}
