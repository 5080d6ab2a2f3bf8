// Converts what release 0.2.0's annotator left in local storage: unsent answers, skips, and unfinished work.

import { account } from "../common/account.js";
import * as localStore from "./local-store.js";

/** Such masks have no base version, and know their classes only by name. */
function maskOf({ index, sample, runs }) {
  return { classes: sample.classes.map((name) => ({ id: name, name })), slices: [{ index, base: null, runs }] };
}

/** Each new record is written before the old one is removed, and under a fixed id, so this can be interrupted. */
export function upgradeLocalStore() {
  // A page of 0.2.0 that is still open stops when this record changes.
  localStore.remove("tab", "newest");
  const lastWrites = new Map();
  for (const old of localStore.all("answer")) {
    const { id: image, index, order, sample } = old;
    const [id, place] = [`0.2.0-${order}-${image}`, `${sample.key} ${index}`];
    const write = { id, order, image, index, name: sample.name, page: "annotator", author: account ?? old.author };
    Object.assign(write, old.runs ? { route: "answer", ...maskOf(old) } : { route: "skip" });
    if (old.runs) write.slices[0].follows = lastWrites.get(place);
    lastWrites.set(place, id);
    localStore.put("write", id, write);
    localStore.remove("answer", order);
  }
  for (const old of localStore.all("task")) {
    const { id, index, order, sample, runs } = old;
    if (runs) {
      localStore.put("work", id, { id, order, image: id, index, name: sample.name, page: "annotator", ...maskOf(old) });
    }
    localStore.remove("task", id);
  }
}
