// One sample's mask, and the edits to it. A value is a class's number in the study, never in another order.

const UNDO_BYTES = 2 ** 28;

const same = (first, second) => first.every((value, at) => value === second[at]);

export class Drawing {
  #asSent = new Map();
  #edited = new Set();
  #done = [];
  #undone = [];
  #open = null;

  constructor({ size, steps }, mask) {
    [this.columns, this.rows] = size;
    this.mask = mask;
    this.spacing = steps.slice(0, 2).map((step) => Math.hypot(...step));
  }

  /** The slices that differ from what the server sent. */
  get edited() {
    return [...this.#edited].sort((a, b) => a - b);
  }

  get canUndo() {
    return this.#done.length > 0;
  }

  get canRedo() {
    return this.#undone.length > 0;
  }

  /** A view, row by row. */
  plane(slice) {
    const area = this.columns * this.rows;
    return this.mask.subarray(slice * area, (slice + 1) * area);
  }

  /** All until `end` is one step to undo. */
  begin(slice) {
    this.end();
    this.#open = { slice, pixels: this.plane(slice).slice() };
    if (!this.#asSent.has(slice)) this.#asSent.set(slice, this.plane(slice).slice());
  }

  /**
   * Sweep a disc from one point to another, each given as [column, row].
   * It is round in millimetres, and `size` is its width in pixels of the finer spacing.
   */
  line(from, to, { size, value }) {
    if (!this.#open) return;
    const plane = this.plane(this.#open.slice);
    const [wide, tall] = this.spacing.map((mm) => mm / Math.min(...this.spacing));
    const [dx, dy] = [(to[0] - from[0]) * wide, (to[1] - from[1]) * tall];
    const radius = size / 2;
    const span = (axis, count) => [
      Math.max(0, Math.floor(Math.min(from[axis], to[axis]) - radius)),
      Math.min(count - 1, Math.ceil(Math.max(from[axis], to[axis]) + radius)),
    ];
    const [[left, right], [top, bottom]] = [span(0, this.columns), span(1, this.rows)];

    for (let row = top; row <= bottom; row++) {
      for (let column = left; column <= right; column++) {
        const [x, y] = [(column - from[0]) * wide, (row - from[1]) * tall];
        const along = Math.min(1, Math.max(0, (x * dx + y * dy) / (dx * dx + dy * dy || 1)));
        const [offX, offY] = [x - along * dx, y - along * dy];
        // The second test keeps the finest brush from slipping between pixel centres.
        const covered =
          offX ** 2 + offY ** 2 <= radius ** 2 || (Math.abs(offX) < wide / 2 && Math.abs(offY) < tall / 2);
        if (covered) plane[row * this.columns + column] = value;
      }
    }
  }

  /** Give `value` to the patch of one class, or of none, that a point lies in. Corners do not connect. */
  fill(point, value) {
    const [column, row] = point.map(Math.round);
    if (!this.#open || column < 0 || column >= this.columns || row < 0 || row >= this.rows) return;
    const plane = this.plane(this.#open.slice);
    const waiting = [row * this.columns + column];
    const old = plane[waiting[0]];
    while (waiting.length && old !== value) {
      const at = waiting.pop();
      if (plane[at] !== old) continue;
      plane[at] = value;
      waiting.push(at - this.columns, at + this.columns);
      if (at % this.columns > 0) waiting.push(at - 1);
      if (at % this.columns < this.columns - 1) waiting.push(at + 1);
    }
  }

  end() {
    const step = this.#open;
    this.#open = null;
    if (!step || same(step.pixels, this.plane(step.slice))) return;
    this.#undone = [];
    this.#done = [...this.#done, step].slice(-Math.ceil(UNDO_BYTES / step.pixels.length));
    this.#compare(step.slice);
  }

  clear(slice) {
    this.replace(slice, new Uint8Array(this.columns * this.rows));
  }

  replace(slice, pixels) {
    this.begin(slice);
    this.plane(slice).set(pixels);
    this.end();
  }

  /** Returns the slice that changed, if any did. So does `redo`. */
  undo() {
    this.end();
    return this.#swap(this.#done, this.#undone);
  }

  redo() {
    this.end();
    return this.#swap(this.#undone, this.#done);
  }

  #swap(source, target) {
    if (!source.length) return undefined;
    const { slice, pixels } = source.pop();
    target.push({ slice, pixels: this.plane(slice).slice() });
    this.plane(slice).set(pixels);
    this.#compare(slice);
    return slice;
  }

  #compare(slice) {
    if (same(this.#asSent.get(slice), this.plane(slice))) this.#edited.delete(slice);
    else this.#edited.add(slice);
  }
}
