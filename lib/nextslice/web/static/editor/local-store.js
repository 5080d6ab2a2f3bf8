// Records that outlive the page: unfinished work, and writes that the server does not have yet.
//
// They are in localStorage, whose writes are done when they return, so even an immediate reload loses nothing.
// Each study and account has its own. All tabs share them, and a record's `owner` is the page that made it.

import { uniqueId } from "../common/dom.js";

const PREFIX = `nextslice ${document.body.dataset.store} `;

/** This page, from loading to closing. */
export const PAGE_ID = uniqueId();

const beforeReload = sessionStorage.getItem(`${PREFIX}page`);
sessionStorage.setItem(`${PREFIX}page`, PAGE_ID);
// The browser frees the lock when the page ends, even by a crash. There are no locks on plain HTTP to another machine.
navigator.locks?.request(PAGE_ID, () => new Promise(() => {}));

const keyOf = (kind, name) => `${PREFIX}${kind} ${name}`;

/** It throws if the browser's storage is full. */
export const put = (kind, name, record) => localStorage.setItem(keyOf(kind, name), JSON.stringify(record));
export const get = (kind, name) => JSON.parse(localStorage.getItem(keyOf(kind, name)));
export const remove = (kind, name) => localStorage.removeItem(keyOf(kind, name));

const keysOf = (kind) => Object.keys(localStorage).filter((key) => key.startsWith(keyOf(kind, "")));

export const count = (kind) => keysOf(kind).length;

/** All records of one kind, in their `order`. */
export function all(kind) {
  return keysOf(kind)
    .map((key) => JSON.parse(localStorage.getItem(key)))
    .filter(Boolean)
    .sort((a, b) => a.order - b.order);
}

/** The records of one kind whose page has closed. Where the browser cannot tell, those of every other page. */
export async function abandoned(kind) {
  const isForeign = ({ owner }) => owner !== PAGE_ID;
  if (!all(kind).some(isForeign)) return [];
  const open = (await navigator.locks?.query())?.held.map(({ name }) => name) ?? [];
  return all(kind).filter(
    (record) => isForeign(record) && (record.owner === beforeReload || !open.includes(record.owner)),
  );
}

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
