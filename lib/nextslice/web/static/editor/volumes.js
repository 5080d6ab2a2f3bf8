// A case's volumes, with edits that the server does not have yet.

/** For each class, its pixels and those of the classes inside it. */
export function countsOf(pixels, classes) {
  const own = new Array(classes.length + 1).fill(0);
  for (const value of pixels) own[value]++;
  const total = ({ id }, at) =>
    classes.reduce((sum, other, place) => (other.parent === id ? sum + total(other, place) : sum), own[at + 1]);
  return classes.map(total);
}

/** The `voxels` and `ml` of a case, after each of `edits` has replaced the pixels `before` with those `after`. */
export function withEdits({ voxels, ml }, edits, classes, steps) {
  if (!voxels) return { voxels, ml };
  let counts = voxels;
  for (const edit of edits) {
    const before = countsOf(edit.before, classes);
    const after = countsOf(edit.after, classes);
    counts = counts.map((count, at) => count - before[at] + after[at]);
  }
  const [a, b, c] = steps;
  const cross = [b[1] * c[2] - b[2] * c[1], b[2] * c[0] - b[0] * c[2], b[0] * c[1] - b[1] * c[0]];
  const voxelMl = Math.abs(a[0] * cross[0] + a[1] * cross[1] + a[2] * cross[2]) / 1000;
  return { voxels: counts, ml: ml && ml.map((size, at) => size + (counts[at] - voxels[at]) * voxelMl) };
}
