// Sends stored writes in order, until the server has each. One that keeps failing while the server is up is set aside,
// so that the others go on, and is tried again now and then.

import { ServerError } from "../common/api.js";

const TRIES = 3;
const RETRY_MS = 20_000;

export class SendQueue {
  /** Why writes are waiting, or null. */
  trouble = null;
  #parts;
  #sending = null;
  /** By a write's id: the `count` of its failures, the last `cause`, and the time to `retryAt` once it is set aside. */
  #failures = new Map();

  /**
   * `deliver(write)` resolves to the server's reply, and `isServerUp()` to whether other calls get through.
   * `onLeft` is given `{ write, reply }` or `{ write, refusal }`, and `onChange` is called for any other news.
   */
  constructor({ records, deliver, isServerUp, onLeft, onChange }) {
    this.#parts = { records, deliver, isServerUp, onLeft, onChange };
  }

  get size() {
    return this.#parts.records.count("write");
  }

  get writes() {
    return this.#parts.records.all("write");
  }

  /** The writes that were set aside, each with its `cause`. */
  get setAside() {
    if (!this.#failures.size) return [];
    const writes = this.writes.filter((write) => this.#isSetAside(write));
    return writes.map((write) => ({ ...write, cause: this.#failures.get(write.id).cause }));
  }

  /** Send what waits, oldest first, so that a correction never arrives before what it corrects. */
  send() {
    this.#sending ??= this.#sendAll().finally(() => (this.#sending = null));
    return this.#sending;
  }

  /** Try those that were set aside at once. */
  retry() {
    for (const failure of this.#failures.values()) failure.retryAt = 0;
    return this.send();
  }

  remove({ id }) {
    this.#parts.records.remove("write", id);
    this.#failures.delete(id);
  }

  /** Wait until the server has every write to these slices, or to any, so that reading them gives what was written. */
  async flush(name, indices) {
    const touches = (write) =>
      write.name === name && (write.slices ?? [write]).some(({ index }) => !indices || indices.includes(index));
    while (this.writes.some((write) => touches(write) && !this.#isSetAside(write))) {
      await this.send();
      if (this.trouble) throw new ServerError(this.trouble, 0);
    }
  }

  #isSetAside({ id }) {
    return this.#failures.get(id)?.count >= TRIES;
  }

  #nextDue() {
    return this.writes.find((write) => !this.#isSetAside(write) || this.#failures.get(write.id).retryAt <= Date.now());
  }

  async #sendAll() {
    const { records, deliver, onLeft, onChange } = this.#parts;
    for (let write = this.#nextDue(); write; write = this.#nextDue()) {
      const outcome = await deliver(write).then(
        (reply) => ({ write, reply }),
        (refusal) => ({ write, refusal }),
      );
      if (outcome.refusal?.isTemporary) {
        await this.#noteFailure(write, outcome.refusal.message);
        onChange();
        if (this.trouble) return;
        continue;
      }
      this.trouble = null;
      // Another tab may have sent it too, and dealt with the outcome.
      const isFirst = Boolean(records.get("write", write.id));
      this.remove(write);
      onLeft(outcome, isFirst);
    }
    if (!this.trouble) return;
    this.trouble = null;
    onChange();
  }

  async #noteFailure(write, cause) {
    const blamesWrite = await this.#parts.isServerUp();
    const count = (this.#failures.get(write.id)?.count ?? 0) + (blamesWrite ? 1 : 0);
    this.#failures.set(write.id, { count, cause, retryAt: Date.now() + RETRY_MS });
    this.trouble = this.#isSetAside(write) ? null : cause;
  }
}
