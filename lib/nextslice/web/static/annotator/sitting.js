// The slice in hand and those that follow it. They are loaded ahead, so an answer only has to swap one in.

import * as api from "../common/api.js";
import { authorName } from "../common/author.js";
import { pause } from "../common/dom.js";
import { Outbox } from "./outbox.js";
import * as shelf from "./shelf.js";
import { Task } from "./task.js";

const AHEAD = 2;
const POLL_MS = 2000;
const NO_ROOM = "This browser cannot store your work. Free some of its storage before you go on.";

export class Sitting {
  status = null;
  /** The reply to the last call for a sample, if it had none. */
  end = null;
  previous = null;
  isElsewhere = false;
  remark = null;
  #queue = [];
  #troubles = { server: null, shelf: null };
  #isFilling = false;
  #onChange;

  constructor(onChange) {
    this.#onChange = onChange;
    this.outbox = new Outbox((answer, outcome) => this.#delivered(answer, outcome));
  }

  get task() {
    return this.isElsewhere ? undefined : this.#queue[0];
  }

  get trouble() {
    return this.#troubles.shelf ?? this.outbox.trouble ?? this.#troubles.server;
  }

  get isSafeToLeave() {
    return !this.#troubles.shelf;
  }

  /** `chosen` is the `image` and `index` of a slice to show first. */
  async run(chosen) {
    this.#store(() =>
      shelf.claim(() => {
        this.isElsewhere = true;
        this.outbox.close();
        this.#onChange();
      }),
    );
    const kept = shelf.all("task").map((record) => Object.assign(new Task(record), { isResumed: true }));
    const isChosen = (task) => task.isEdited && task.sample.name === chosen?.image && task.index === chosen.index;
    this.#queue = kept;
    if (chosen) this.#putFirst(kept.find(isChosen) ?? new Task(chosen));
    while (!this.isElsewhere) {
      this.outbox.send();
      this.#fill();
      await this.#look();
      await pause(POLL_MS);
    }
  }

  edited(task) {
    task.isAnswered = false;
    this.#save(task);
  }

  /** A slice that was only looked at is not worth keeping. */
  #save(task) {
    if (this.isElsewhere || !task.id) return;
    const isWanted = !task.isAnswered && (task.isEdited || !task.image);
    this.#store(() => (isWanted ? shelf.put("task", task.id, task.record) : shelf.remove("task", task.id)));
  }

  answer({ skip }) {
    const { task } = this;
    const { id, index, sample } = task;
    if (
      this.#store(() => this.outbox.add({ id, index, sample, runs: skip ? null : task.runs, author: authorName() }))
    ) {
      if (!skip) sample.confirmed.push(index);
      task.isAnswered = true;
      this.previous = task.drawing ? task : null;
      this.leave();
    }
  }

  leave() {
    this.#drop(this.task);
    while (this.task?.hasLapsed) this.#drop(this.task);
    this.remark = null;
    this.#onChange();
    this.#fill();
  }

  back() {
    this.previous.image = this.previous.sample.name;
    this.#putFirst(this.previous);
    this.previous = null;
    this.#onChange();
  }

  #putFirst(task) {
    task.order = Math.min(Date.now(), ...this.#queue.map(({ order }) => order - 1));
    this.#queue = [task, ...this.#queue.filter((other) => other !== task)];
    this.#save(task);
  }

  #drop(task) {
    this.#queue = this.#queue.filter((other) => other !== task);
    if (!this.isElsewhere) shelf.remove("task", task.id);
  }

  #store(write) {
    try {
      write();
      this.#troubles.shelf = null;
    } catch {
      this.#troubles.shelf = NO_ROOM;
      this.#onChange();
    }
    return !this.#troubles.shelf;
  }

  async #fill() {
    if (this.#isFilling) return;
    this.#isFilling = true;
    try {
      while (!this.isElsewhere) {
        const task = this.#queue.find(({ drawing, problem }) => !drawing && !problem);
        if (task) await this.#load(task);
        else if (this.#queue.length > AHEAD || !(await this.#ask())) break;
        this.#onChange();
      }
      this.#troubles.server = null;
    } catch (error) {
      this.#troubles.server = error.message;
    }
    this.#isFilling = false;
    this.#onChange();
  }

  async #ask() {
    const reply = await api.nextSample("default", 1);
    this.end = reply.id ? null : reply;
    if (this.end) return false;
    const task = new Task({ id: reply.id, index: reply.slices[0], order: Date.now() });
    this.#queue.push(task);
    this.#save(task);
    return true;
  }

  async #load(task) {
    try {
      await task.load();
    } catch (error) {
      if (error.isPassing) throw error;
      task.problem = error.message;
    }
    if (task.isResumed && (task.hasLapsed || (task.problem && !task.isEdited))) this.#drop(task);
  }

  /** A new model's predictions replace those that nobody has seen yet. */
  async #look() {
    try {
      const status = await api.status();
      const unseen = (task) => task !== this.task && task.drawing && !task.isEdited && !task.image;
      for (const task of this.status && status.round !== this.status.round ? this.#queue.filter(unseen) : []) {
        const drawing = await task.predict().catch(() => task.drawing);
        if (unseen(task)) task.drawing = drawing;
      }
      this.status = status;
    } catch (error) {
      this.#troubles.server = error.message;
    }
    this.#onChange();
  }

  #delivered(answer, { reply, refusal } = {}) {
    if (reply?.flagged.length) this.remark = reply.message;
    if (refusal) this.remark = refusal.message;
    if (refusal && answer.runs) {
      const task = Object.assign(new Task(answer), { remark: refusal.message });
      this.#queue.splice(1, 0, task);
      this.#save(task);
      this.#fill();
    }
    this.#onChange();
  }
}
