// Takes over what lies in local storage under another name: the records of release 0.2.0's annotator, and those from
// before the study had accounts.
//
// Each new record is stored before the old one is removed, and under a fixed id, so this can be interrupted.

import { account } from "../common/account.js";
import { records, recordsWithoutAccounts } from "./local-store.js";

export function upgradeLocalStore() {
  upgradeFormat(records);
  if (!account) return;
  upgradeFormat(recordsWithoutAccounts);
  adoptWorkWithoutAccounts();
}

/** Such masks have no base version, and know their classes only by name. */
function maskOf({ index, sample, runs }) {
  return { classes: sample.classes.map((name) => ({ id: name, name })), slices: [{ index, base: null, runs }] };
}

function upgradeFormat(store) {
  // A page of 0.2.0 that is still open stops when this record changes.
  store.remove("tab", "newest");
  const lastWrites = new Map();
  for (const old of store.all("answer")) {
    const { id: image, index, order, sample } = old;
    const id = `0.2.0-${order}-${image}`;
    const place = `${sample.key} ${index}`;
    const author = store === records ? (account ?? old.author) : old.author;
    const write = { id, order, image, index, name: sample.name, page: "annotator", author };
    Object.assign(write, old.runs ? { route: "answer", ...maskOf(old) } : { route: "skip" });
    if (old.runs) write.slices[0].follows = lastWrites.get(place);
    lastWrites.set(place, id);
    if (store.put("write", id, write)) store.remove("answer", order);
  }
  for (const old of store.all("task")) {
    const { id, index, order, sample, runs } = old;
    const work = runs && { id, order, image: id, index, name: sample.name, page: "annotator", ...maskOf(old) };
    if (!work || store.put("work", id, work)) store.remove("task", id);
  }
}

/** Nothing goes under an account unseen: an answer that was given under another name opens in the editor again. */
function adoptWorkWithoutAccounts() {
  function offer(kind, old) {
    const slices = old.slices.map((slice) => ({ ...slice, isSeen: false }));
    const work = { ...old, slices, owner: null, refusal: "This was drawn in this browser before there were accounts." };
    if (records.put("work", old.id, work)) recordsWithoutAccounts.remove(kind, old.id);
  }
  for (const old of recordsWithoutAccounts.all("work")) offer("work", old);
  for (const old of recordsWithoutAccounts.all("write")) {
    if (old.author === account) {
      if (records.put("write", old.id, old)) recordsWithoutAccounts.remove("write", old.id);
    } else if (old.slices) offer("write", old);
  }
}
