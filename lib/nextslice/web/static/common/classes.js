// The study's classes, which can change while a page is open.

import * as api from "./api.js";

let latest = null;

/** The newest list that has been fetched, or null. */
export const latestClasses = () => latest;

/** Fetch the list: its `revision` and its `classes`. A reply that a newer one has overtaken is ignored. */
export async function fetchClasses() {
  const before = latest;
  const list = await api.get("classes");
  if (latest === before || list.revision > latest.revision) latest = list;
  return latest;
}

/** The list that a mask's bytes refer to. It throws if the classes have changed again since. */
export async function classesAt(revision) {
  const list = latest?.revision === revision ? latest : await fetchClasses();
  if (list.revision !== revision) throw new api.ServerError("The classes have just changed.", 0);
  return list;
}

/** A class's place in the list, from 1, or 0. `key` is an id, also of a class that was merged away, or else a name. */
export function numberOf(classes, key) {
  const byId = classes.findIndex(({ id, merged = [] }) => id === key || merged.includes(key)) + 1;
  return byId || classes.findIndex(({ name, former_names: former = [] }) => name === key || former.includes(key)) + 1;
}

/** The classes with each one's `depth` and `number` from 1, ordered so that a nested class follows its parent. */
export function asTree(classes) {
  const numbered = classes.map((item, at) => ({ ...item, number: at + 1 }));
  const under = (parent, depth) =>
    numbered
      .filter((item) => (item.parent ?? null) === parent)
      .flatMap((item) => [{ ...item, depth }, ...under(item.id, depth + 1)]);
  return under(null, 0);
}
