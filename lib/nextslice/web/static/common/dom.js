// Building pages. Strings only ever become text nodes.

export const find = (selector) => document.querySelector(selector);

/** Children that are null or false are left out. */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child !== null && child !== false));
  return made;
}

/** An element with nothing to say is hidden. The same text is not set again, so that a selection in it lasts. */
export function say(selector, text) {
  const target = find(selector);
  target.hidden = !text;
  if (target.textContent !== (text || "")) target.textContent = text || "";
}

const built = new WeakMap();

/** One child for each item. An item that is unchanged keeps its child, with its pictures and focus. */
export function list(container, items, build) {
  const before = built.get(container) ?? new Map();
  const now = new Map(items.map((item) => [JSON.stringify(item), item]));
  for (const [key, item] of now) now.set(key, before.get(key) ?? build(item));
  built.set(container, now);
  const children = [...now.values()];
  const isSame = children.length === container.children.length && children.every((c, n) => c === container.children[n]);
  if (!isSame) container.replaceChildren(...children);
}

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** A name that no other tab or browser makes. `crypto.randomUUID` is missing on plain HTTP. */
export const uniqueId = () => crypto.getRandomValues(new BigUint64Array(2)).join("-");
