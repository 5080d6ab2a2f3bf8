// Writes on their way to the server. Each stays in local storage until the server has it on disk.
//
// Every page of the study sends whatever waits. A write has an id, so the server stores it once however often it comes.

import { authorName } from "../common/account.js";
import * as api from "../common/api.js";
import { uniqueId } from "../common/dom.js";
import { PAGE_ID, records } from "./local-store.js";
import { fromRuns } from "./runs.js";
import { SendQueue } from "./send-queue.js";
import { upgradeLocalStore } from "./upgrade.js";

const TIMEOUT_MS = 30_000;
const CHECK_TIMEOUT_MS = 3000;

export class Outbox extends SendQueue {
  /** `onChange` is given `{ write, reply }` or `{ write, refusal }` when a write has left, and else nothing. */
  constructor(onChange) {
    function onLeft(outcome, isFirst) {
      if (isFirst) keepOutcome(outcome);
      onChange(outcome);
    }
    super({ records, deliver, isServerUp, onLeft, onChange });
    upgradeLocalStore();
  }

  /**
   * Queue a write for `route`, which is answer, skip, restore or discard.
   * `fields` holds the request's id as `image`, the volume's `name`, and what the route needs.
   */
  add(route, fields) {
    const order = Math.max(Date.now(), ...this.writes.map((write) => write.order + 1));
    const write = { ...fields, route, order, id: uniqueId(), owner: PAGE_ID, author: authorName() };
    records.put("write", write.id, write);
    this.send();
  }
}

/** Send slices with their pixels, as `answer` and `sign` take them. `classes` and `slices` are a task's record's. */
export function postMasks(route, { classes, slices, ...fields }) {
  const described = slices.map(({ index, base, follows, draft, rough, origin, region, seconds }) => {
    return { index, base, follows, draft, rough, origin, region, seconds };
  });
  const body = new FormData();
  body.set("pixels", new Blob(slices.map(({ runs }) => fromRuns(runs))));
  body.set("params", JSON.stringify({ ...fields, classes: classes.map(({ id }) => id), slices: described }));
  return api.post(route, null, { body, timeout: TIMEOUT_MS });
}

function deliver({ route, id, image, author, index, version, base, classes, slices }) {
  if (route === "answer") return postMasks(route, { id, image, author, classes, slices });
  return api.post(route, { id, image, author, index, version, base }, { timeout: TIMEOUT_MS });
}

const isServerUp = () =>
  api.call("GET", "auth/token/valid", { timeout: CHECK_TIMEOUT_MS }).then(
    () => true,
    () => false,
  );

/** Store what needs the person again: a conflict to settle, or a refused mask, which returns to the editor. */
function keepOutcome({ write, reply, refusal }) {
  const { name, order, owner } = write;
  for (const { slice, mine } of reply?.conflicts ?? []) {
    const id = `${mine}-${slice}`;
    records.put("conflict", id, { id, order, owner, name, index: slice, version: mine });
  }
  if (refusal && write.slices) records.put("work", write.id, { ...write, owner: null, refusal: refusal.message });
}
