// Changing a slice's pixels. Points are [column, row], whole at a pixel's centre.
//
// `target` holds the `pixels`, the number of `columns`, the `spacing` in millimetres, and the `box` that may be
// painted, as [left, top, right, bottom] with the last two excluded. Its `set(at, value)` changes a pixel unless that
// is locked, and returns whether it did. Its `byHand` marks the pixels that clicks must leave alone.

/** An eraser that passes over background has said nothing about it. */
function setByHand(target, at, value) {
  if ((value || target.pixels[at]) && target.set(at, value)) target.byHand[at] = 1;
}

/**
 * Sweep a disc from one point to another. It is round in millimetres, and `size` pixels of the finer spacing wide.
 * With `takes`, it paints only the pixels for whose place that is true.
 */
export function paintLine(target, from, to, { size, value, takes }) {
  const { columns, spacing, box } = target;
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
      const at = row * columns + column;
      if (covered && (takes?.(at) ?? true)) setByHand(target, at, value);
    }
  }
}

/** Paint the pixels whose centres lie inside a closed line, by the even-odd rule. */
export function fillPolygon(target, points, value) {
  const [left, top, right, bottom] = target.box;
  for (let row = top; row < bottom; row++) {
    const crossings = points.flatMap(([x1, y1], n) => {
      const [x2, y2] = points.at(n - 1);
      return y1 <= row === y2 <= row ? [] : [x1 + ((row - y1) * (x2 - x1)) / (y2 - y1)];
    });
    crossings.sort((a, b) => a - b);
    for (let n = 0; n < crossings.length; n += 2) {
      const stop = Math.min(right, crossings[n + 1]);
      for (let column = Math.max(left, Math.ceil(crossings[n])); column < stop; column++) {
        setByHand(target, row * target.columns + column, value);
      }
    }
  }
}

/** Give `value` to the patch of one class, or of none, that a point lies in. Corners connect only if they `touch`. */
export function floodFill(target, point, value, { touch = false } = {}) {
  const [{ pixels, columns }, [left, top, right, bottom]] = [target, target.box];
  const waiting = [point.map(Math.round)];
  const old = pixels[waiting[0][1] * columns + waiting[0][0]];
  while (waiting.length && old !== value) {
    const [x, y] = waiting.pop();
    if (x < left || x >= right || y < top || y >= bottom || pixels[y * columns + x] !== old) continue;
    if (!target.set(y * columns + x, value)) return;
    target.byHand[y * columns + x] = value ? 1 : 0;
    waiting.push([x - 1, y], [x + 1, y], [x, y - 1], [x, y + 1]);
    if (touch) waiting.push([x - 1, y - 1], [x + 1, y - 1], [x - 1, y + 1], [x + 1, y + 1]);
  }
}

function eachPixel({ columns, box: [left, top, right, bottom] }, visit) {
  for (let row = top; row < bottom; row++) for (let x = left; x < right; x++) visit(row * columns + x);
}

/** Remove every class from the box, or give the pixels of one `value` to the class that it lies in. */
export function clearBox(target, value, outer = 0) {
  eachPixel(target, (at) => {
    if ((!value || target.pixels[at] === value) && target.set(at, outer)) target.byHand[at] = 0;
  });
}

/** Make the changes that lead from one mask to another, except where the slice has been painted since. */
export function copyChanges(target, before, after) {
  const { pixels, byHand } = target;
  eachPixel(
    target,
    (at) => after[at] !== before[at] && pixels[at] === before[at] && !byHand[at] && target.set(at, after[at]),
  );
}

/** The places of the pixels in the patch of one class that a point lies in. Corners connect. */
export function islandAt(pixels, columns, point) {
  const places = [];
  const left = Int16Array.from(pixels);
  function set(at, value) {
    left[at] = value;
    return places.push(at);
  }
  const box = [0, 0, columns, pixels.length / columns];
  floodFill({ pixels: left, byHand: new Uint8Array(pixels.length), set, columns, box }, point, -1, { touch: true });
  return places;
}
