// The choices that this browser remembers.

const KEY = "nextslice";
const DEFAULTS = { strategy: "default", requestSize: null, size: null, tool: "add" };

export function recall() {
  try {
    return { ...DEFAULTS, ...JSON.parse(localStorage.getItem(KEY)) };
  } catch {
    return DEFAULTS;
  }
}

export function remember(choices) {
  try {
    localStorage.setItem(KEY, JSON.stringify({ ...recall(), ...choices }));
  } catch {
    // Storage is full. The choices still hold until the page is closed.
  }
}
