// The task in hand and those behind it. It asks the server for more, and loads them.

import * as api from "../common/api.js";
import { holder } from "./lease.js";
import { Task } from "./task.js";

/** In place of a strategy: whole cases, the most doubtful first. */
export const SIGN_OFF = "sign-off";
const NOT_THERE = "The study has no such image. The link may be old, or mistyped.";
/** For a task that the server refuses to show, since a file that is being copied may yet come. */
const RETRIES = 5;

export class TaskQueue {
  tasks = [];
  /** The reply to the last call for a request, if it brought none; or the server's `refusal`. */
  end = null;
  /** Why loading has stalled, or null. */
  trouble = null;
  /** What the next request is asked for with. A `count` of null leaves it to the server. */
  request = { strategy: "default", count: 1 };
  /** Whether it asks the server for requests. It does not for someone who only looks at one slice. */
  isAsking = false;
  #parts;
  #isFilling = false;
  #passedOver = [];

  /** `ahead` is the number of requests to load behind the one in hand, or null if the page brings all its tasks. */
  constructor({ outbox, study, ahead, wholeVolumes, onChange }) {
    this.#parts = { outbox, study, ahead, wholeVolumes, onChange };
  }

  get first() {
    return this.tasks[0];
  }

  get isFinishing() {
    return this.request.strategy === SIGN_OFF;
  }

  /** Bring the task for a place to the front, or make one there. */
  open(place) {
    const isIt = (task) =>
      place.image ? task.image === place.image : task.name === place.name && task.index === place.index;
    this.putFirst(this.tasks.find(isIt) ?? new Task(this.#parts.outbox, place));
  }

  putFirst(task) {
    this.tasks = [task, ...this.tasks.filter((other) => other !== task)];
  }

  putNext(tasks) {
    this.tasks.splice(1, 0, ...tasks);
  }

  remove(task) {
    this.tasks = this.tasks.filter((other) => other !== task);
  }

  /** Leave the task in hand, and any behind it whose lease has run out. */
  advance() {
    const left = this.tasks.shift();
    if (left && !left.sample?.requested.length) this.#passedOver.push(left.name ?? left.image);
    while (this.first?.hasExpired && this.first.isUntouched) this.tasks.shift();
    this.unloadStale(this.tasks.slice(0, 1));
    this.askAgain();
  }

  askAgain() {
    this.end = null;
    this.isAsking = true;
    this.fill();
  }

  /** Have those loaded again that nobody has seen yet, if a newer model has come since. */
  unloadStale(tasks) {
    const { round } = this.#parts.study;
    for (const task of tasks) if (task.isUntouched && round !== null && task.round !== round) task.unload();
  }

  /** Load what is in the queue, and ask for more. With `retries`, a task in hand that failed is tried again. */
  async fill({ retries = false } = {}) {
    const { ahead, onChange } = this.#parts;
    onChange();
    if (this.#isFilling) return;
    this.#isFilling = true;
    try {
      if (retries && this.first?.problem && this.first.refusals <= RETRIES) await this.#load(this.first);
      for (;;) {
        const task = this.tasks.find(({ labelMap, problem }) => !labelMap && !problem);
        if (task) await this.#load(task);
        else if (!this.isAsking || ahead === null || this.tasks.length > ahead || !(await this.#ask())) break;
        this.trouble = null;
        onChange();
      }
      this.trouble = null;
    } catch (error) {
      if (!(error instanceof api.ServerError)) throw error;
      this.trouble = error.isTemporary ? error.message : null;
      if (!error.isTemporary) this.#stopAsking({ refusal: error.message });
    } finally {
      this.#isFilling = false;
      onChange();
    }
  }

  #stopAsking(end) {
    this.end = end;
    this.isAsking = false;
  }

  /** Returns whether the server had a request. */
  async #ask() {
    const { outbox, wholeVolumes } = this.#parts;
    // An answer on its way still holds its lease, and would pass for a slice that someone has.
    if (!this.first) await outbox.send();
    const isSending = outbox.size > outbox.setAside.length;
    if (this.isFinishing) return this.#askForCase();
    const reply = await api.post("next", { ...holder(), ...this.request });
    this.end = reply.id || isSending ? null : reply;
    if (reply.id) this.tasks.push(new Task(outbox, { image: reply.id, isNew: true }));
    if (this.end && wholeVolumes) this.isAsking = false;
    return Boolean(reply.id);
  }

  async #askForCase() {
    const { name, id } = await api.post("next-case", { ...holder(), passed_over: this.#passedOver });
    if (name) {
      this.tasks.push(new Task(this.#parts.outbox, { image: name, leaseId: id, isNew: true }));
    } else {
      this.#stopAsking({ done: true });
      this.#passedOver = [];
    }
    return Boolean(name);
  }

  async #load(task) {
    const { outbox, study, wholeVolumes } = this.#parts;
    task.round = study.round;
    // The study's first label decides whether only a box is asked for.
    if (study.hasAnswered && !study.status?.confirmed_slices) await outbox.send();
    try {
      await task.load({ needsRequest: !wholeVolumes });
    } catch (error) {
      if (error.isTemporary !== false) throw error;
      task.problem = error.status === 404 && !task.isChosen ? NOT_THERE : error.message;
      task.refusals++;
      return;
    }
    this.unloadStale([task]);
    // A new request may be for a labelled slice that lacks a class.
    if (task.isNew || !task.labelMap) return;
    if (task.isSettled && !wholeVolumes) this.remove(task);
    // A reload has handed it back. Until it is leased again, the call for the next request could bring it once more.
    else if (!task.isChosen || task.isEdited) await task.renew();
  }
}
