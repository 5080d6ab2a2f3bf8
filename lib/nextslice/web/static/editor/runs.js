// Masks as text-friendly runs.

/** Encode a mask as value, length, value, length, ... */
export function toRuns(pixels) {
  const runs = [];
  for (let start = 0, at = 1; at <= pixels.length; at++) {
    if (pixels[at] === pixels[start]) continue;
    runs.push(pixels[start], at - start);
    start = at;
  }
  return runs;
}

export function fromRuns(runs) {
  const pixels = new Uint8Array(runs.reduce((sum, length, n) => (n % 2 ? sum + length : sum), 0));
  for (let n = 0, at = 0; n < runs.length; at += runs[n + 1], n += 2) pixels.fill(runs[n], at, at + runs[n + 1]);
  return pixels;
}
