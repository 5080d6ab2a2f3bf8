// What outlives the page: the requests in hand, the work on them, and answers that the server does not have yet.
//
// It is in localStorage, whose writes are done when they return, so even an immediate reload loses nothing.

const PREFIX = `nextslice ${document.body.dataset.keeper} `;

export const put = (kind, name, record) => localStorage.setItem(`${PREFIX}${kind} ${name}`, JSON.stringify(record));
export const remove = (kind, name) => localStorage.removeItem(`${PREFIX}${kind} ${name}`);

/** In their `order`. */
export function all(kind) {
  return Object.keys(localStorage)
    .filter((key) => key.startsWith(`${PREFIX}${kind} `))
    .map((key) => JSON.parse(localStorage.getItem(key)))
    .sort((a, b) => a.order - b.order);
}

/** Two tabs would answer the same requests, so the newest takes the shelf over. */
export function claim(onLost) {
  addEventListener("storage", ({ key }) => key === `${PREFIX}tab newest` && onLost());
  put("tab", "newest", Math.random());
}

/** A mask as value, length, value, length, ... */
export function toRuns(plane) {
  const runs = [];
  for (let start = 0, at = 1; at <= plane.length; at++) {
    if (plane[at] === plane[start]) continue;
    runs.push(plane[start], at - start);
    start = at;
  }
  return runs;
}

export function fromRuns(runs, { size: [columns, rows] }) {
  const plane = new Uint8Array(columns * rows);
  for (let n = 0, at = 0; n < runs.length; at += runs[n + 1], n += 2) plane.fill(runs[n], at, at + runs[n + 1]);
  return plane;
}
