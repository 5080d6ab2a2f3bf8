// Writes on their way to the server. Each stays in local storage until the server has it on disk.
//
// Every page of the study sends whatever waits. A write has an id, so the server stores it once however often it comes.

import * as api from "../common/api.js";
import { authorName } from "../common/account.js";
import { uniqueId } from "../common/dom.js";
import * as localStore from "./local-store.js";
import { upgradeLocalStore } from "./upgrade.js";

const TIMEOUT_MS = 30_000;

export class Outbox {
  /** Why writes are waiting, or null. */
  trouble = null;
  #sending = null;
  #onChange;

  /** `onChange` is given `{ write, reply }` or `{ write, refusal }` when a write has left, and else nothing. */
  constructor(onChange) {
    this.#onChange = onChange;
    upgradeLocalStore();
  }

  get size() {
    return localStore.count("write");
  }

  get writes() {
    return localStore.all("write");
  }

  /**
   * Queue a write for `route`, which is answer, skip, restore or discard. It throws if the browser cannot store it.
   * `fields` holds the request's id as `image`, the volume's `name`, and what the route needs.
   */
  add(route, fields) {
    const order = Math.max(Date.now(), ...this.writes.map((write) => write.order + 1));
    const write = { ...fields, route, order, id: uniqueId(), owner: localStore.PAGE_ID, author: authorName() };
    localStore.put("write", write.id, write);
    this.send();
  }

  /** Send what waits, oldest first, so that a correction never arrives before what it corrects. */
  send() {
    return (this.#sending ??= this.#sendAll().finally(() => (this.#sending = null)));
  }

  /** Wait until the server has every write to these slices, or to any, so that reading them gives what was written. */
  async flush(name, indices) {
    const touches = (write) =>
      write.name === name && (write.slices ?? [write]).some(({ index }) => !indices || indices.includes(index));
    while (this.writes.some(touches)) {
      await this.send();
      if (this.trouble) throw new api.ServerError(this.trouble, 0);
    }
  }

  async #sendAll() {
    for (let write; (write = this.writes[0]);) {
      const outcome = await deliver(write).then(
        (reply) => ({ write, reply }),
        (refusal) => ({ write, refusal }),
      );
      this.trouble = outcome.refusal?.isTemporary ? outcome.refusal.message : null;
      if (this.trouble) return this.#onChange();
      // Another tab may have sent it too, and dealt with the outcome.
      if (localStore.get("write", write.id)) keepOutcome(outcome);
      localStore.remove("write", write.id);
      this.#onChange(outcome);
    }
    this.trouble = null;
  }
}

function deliver({ route, id, image, author, index, version, base, classes, slices }) {
  const options = { timeout: TIMEOUT_MS };
  if (route !== "answer") return api.post(route, { id, image, author, index, version, base }, options);
  const params = { id, image, author, classes: classes.map((item) => item.id) };
  params.slices = slices.map((slice) => ({ ...slice, runs: undefined, handRuns: undefined }));
  const body = new FormData();
  body.set("pixels", new Blob(slices.map(({ runs }) => localStore.fromRuns(runs))));
  body.set("params", JSON.stringify(params));
  return api.post(route, null, { body, ...options });
}

/** Store what needs the person again: a conflict to settle, or a refused mask, which returns to the editor. */
function keepOutcome({ write, reply, refusal }) {
  const { name, order, owner } = write;
  for (const { slice, mine } of reply?.conflicts ?? []) {
    const id = `${mine}-${slice}`;
    localStore.put("conflict", id, { id, order, owner, name, index: slice, version: mine });
  }
  if (refusal && write.slices) localStore.put("work", write.id, { ...write, owner: null, refusal: refusal.message });
}
