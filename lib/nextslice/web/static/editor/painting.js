// Changing a slice's pixels. Points are [column, row], whole at a pixel's centre.
//
// `target` holds the `pixels`, the number of `columns`, the `spacing` in millimetres, and the `box` that may be
// painted, as [left, top, right, bottom] with the last two excluded.

/** Sweep a disc from one point to another. It is round in millimetres, and `size` pixels of the finer spacing wide. */
export function paintLine({ pixels, columns, spacing, box }, from, to, { size, value }) {
  const [wide, tall] = spacing.map((mm) => mm / Math.min(...spacing));
  const [dx, dy] = [(to[0] - from[0]) * wide, (to[1] - from[1]) * tall];
  const radius = size / 2;
  const span = (axis) => [
    Math.max(box[axis], Math.floor(Math.min(from[axis], to[axis]) - radius)),
    Math.min(box[axis + 2] - 1, Math.ceil(Math.max(from[axis], to[axis]) + radius)),
  ];
  const [[left, right], [top, bottom]] = [span(0), span(1)];

  for (let row = top; row <= bottom; row++) {
    for (let column = left; column <= right; column++) {
      const [x, y] = [(column - from[0]) * wide, (row - from[1]) * tall];
      const along = Math.min(1, Math.max(0, (x * dx + y * dy) / (dx * dx + dy * dy || 1)));
      const [offX, offY] = [x - along * dx, y - along * dy];
      // The second test keeps the finest brush from slipping between pixel centres.
      const covered = offX ** 2 + offY ** 2 <= radius ** 2 || (Math.abs(offX) < wide / 2 && Math.abs(offY) < tall / 2);
      if (covered) pixels[row * columns + column] = value;
    }
  }
}

/** Give `value` to the patch of one class, or of none, that a point lies in. Corners do not connect. */
export function floodFill({ pixels, columns, box: [left, top, right, bottom] }, point, value) {
  const waiting = [point.map(Math.round)];
  const old = pixels[waiting[0][1] * columns + waiting[0][0]];
  while (waiting.length && old !== value) {
    const [x, y] = waiting.pop();
    if (x < left || x >= right || y < top || y >= bottom || pixels[y * columns + x] !== old) continue;
    pixels[y * columns + x] = value;
    waiting.push([x - 1, y], [x + 1, y], [x, y - 1], [x, y + 1]);
  }
}

/** Remove every class from the box. */
export function clearBox({ pixels, columns, box: [left, top, right, bottom] }) {
  for (let row = top; row < bottom; row++) pixels.fill(0, row * columns + left, row * columns + right);
}
