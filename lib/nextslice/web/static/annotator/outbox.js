// Answers on their way. Each stays on the shelf until the server has it on disk.

import * as api from "../common/api.js";
import { sliceToNrrd } from "../common/nrrd.js";
import * as shelf from "./shelf.js";

export class Outbox {
  /** Why answers are waiting. */
  trouble = null;
  #answers = shelf.all("answer");
  #isSending = false;
  #isClosed = false;
  #onChange;

  /** `onChange` is told the answer, if one has left, with the server's `reply` or its `refusal`. */
  constructor(onChange) {
    this.#onChange = onChange;
  }

  get size() {
    return this.#answers.length;
  }

  /** Without `runs` the slice is skipped. It throws if the browser cannot keep the answer. */
  add({ id, index, sample, runs, author }) {
    const order = Math.max(Date.now(), ...this.#answers.map((answer) => answer.order + 1));
    const answer = { id, index, sample, runs, author, order };
    shelf.put("answer", order, answer);
    this.#answers.push(answer);
    this.send();
  }

  /** In order, so that a correction never arrives before what it corrects. */
  async send() {
    if (this.#isSending) return;
    this.#isSending = true;
    while (this.#answers.length && !this.#isClosed) {
      const [answer] = this.#answers;
      const outcome = await deliver(answer).then(
        (reply) => ({ reply }),
        (refusal) => ({ refusal }),
      );
      const isRefused = outcome.refusal?.status >= 400 && outcome.refusal.status < 500 && !outcome.refusal.isPassing;
      this.trouble = outcome.refusal && !isRefused ? outcome.refusal.message : null;
      if (this.trouble) break;
      this.#answers.shift();
      this.#onChange(answer, outcome);
      shelf.remove("answer", answer.order);
    }
    this.#isSending = false;
    this.#onChange();
  }

  close() {
    this.#isClosed = true;
  }
}

async function deliver({ id, index, sample, runs, author }) {
  if (!runs) return api.decide("skip", { image: id, slice: index }, author);
  return api.submit(sample, await sliceToNrrd(sample, index, shelf.fromRuns(runs, sample)), [index], author);
}
