// What a person does with the task in hand: answering it, leaving it, and going back. It draws nothing.

import { authorName, beforeLogout, requireName, watchAccount } from "../common/account.js";
import * as api from "../common/api.js";
import { latestClasses } from "../common/classes.js";
import { pause } from "../common/dom.js";
import { placeIn, showAddress } from "./address.js";
import { bequeath } from "./lease.js";
import { PAGE_ID, records } from "./local-store.js";
import { Notices, causeOf } from "./notices.js";
import { Outbox } from "./outbox.js";
import { SavedWork } from "./saved-work.js";
import { StudyWatch } from "./study-watch.js";
import { Task } from "./task.js";
import { TaskQueue } from "./task-queue.js";
import { Trail } from "./trail.js";

const POLL_MS = 2000;
/** The quick model takes about this long to learn from a study's first answer. */
const FIRST_OUTLINE_MS = 900;
const POLLS_BETWEEN_RETRIES = 3;

/** Sends "change" whenever its state has, and "poll" every few seconds. */
export class Session extends EventTarget {
  study = new StudyWatch();
  notices = new Notices(() => this.#changed());
  outbox = new Outbox((outcome) => this.#delivered(outcome));
  #hasReadAddress = false;

  /**
   * `page` names the kind of page, and `ahead` is the number of requests to load behind the one in hand. With
   * `wholeVolumes` every slice can be edited, and the person asks for the first request, unless the page `asksAtOnce`.
   * If it `signsFrames`, Enter signs a case that has only one slice.
   */
  constructor({ page, ahead, wholeVolumes, asksAtOnce = !wholeVolumes, signsFrames = false }) {
    super();
    Object.assign(this, { page, wholeVolumes, asksAtOnce, signsFrames });
    const { outbox, study } = this;
    this.queue = new TaskQueue({ outbox, study, ahead, wholeVolumes, onChange: () => this.#changed() });
    this.work = new SavedWork(page);
    this.trail = new Trail(records, page);
  }

  get task() {
    return this.queue.first;
  }

  /** Why the server is out of reach, or null. */
  get trouble() {
    return this.notices.troubles.connection ?? this.outbox.trouble ?? this.queue.trouble;
  }

  get isSafeToLeave() {
    return !records.overflows("work") && !records.overflows("write");
  }

  /** Open what the page's address names, and any unfinished work. Then keep in step with the server. */
  async run() {
    watchAccount((trouble) => this.notices.report("connection", trouble));
    addEventListener("pagehide", () => this.#letGo());
    beforeLogout.push(() => Promise.all([this.#letGo(), this.work.sync()]));
    this.outbox.send();
    await requireName();
    this.queue.putNext(this.#resume(await this.work.abandoned()));
    const place = placeIn(location.search);
    if (place) this.queue.open(place);
    this.#hasReadAddress = true;
    this.queue.isAsking = this.asksAtOnce && !this.task?.isChosen;
    for (let polls = 1; ; polls++) {
      this.outbox.send();
      this.work.sync().then(() => this.#changed());
      await this.#poll();
      this.queue.fill({ retries: polls % POLLS_BETWEEN_RETRIES === 0 });
      await pause(POLL_MS);
    }
  }

  tell(notice) {
    this.notices.tell(notice);
  }

  /** Keep the task in hand from going to someone else. */
  async renew(options) {
    if (await this.task?.renew(options)) this.#changed();
  }

  /** Take the task in hand from this person's other tab. */
  takeOver() {
    this.task.lease.takesOver = true;
    this.renew({ isUrgent: true });
  }

  /** Send the task in hand, and go on to the next. */
  answer() {
    this.outbox.add("answer", { ...this.task.answer, page: this.page });
    if (!this.study.status?.confirmed_slices) pause(FIRST_OUTLINE_MS).then(() => this.#poll());
    this.study.hasAnswered = true;
    this.leave();
  }

  /** Send some slices of the case in hand, and stay on it. */
  confirmSlices(indices) {
    const { task, page } = this;
    this.outbox.add("answer", { ...task.recordOf(indices), page });
    for (const index of indices) {
      task.labelMap.unload(index);
      delete task.seconds[index];
    }
    this.work.save(task);
  }

  /** Skip one slice for good. It goes on to the next task if nothing else is left of this one. */
  skip(index) {
    const { task } = this;
    this.outbox.add("skip", { image: task.image, name: task.name, index });
    task.sample.skipped.push(index);
    task.labelMap.unload(index);
    const isDone = task.sample.requested.length > 0 && task.requested.every((other) => other === index);
    if (isDone && !task.isEdited) this.leave();
    else this.work.save(task);
    this.#changed();
  }

  /** Restore or discard a version of a slice. Where that slice is open, it then shows the result. */
  settle(route, { name, index, version, base }) {
    this.outbox.add(route, { image: name, name, index, version, base });
    for (const task of this.queue.tasks.filter((other) => other.name === name && other.labelMap)) {
      task.sample.conflicts = task.sample.conflicts.filter((other) => other !== index);
      if (route === "discard" && task.labelMap.get(index)?.isEdited) continue;
      task.labelMap.unload(index);
      this.work.save(task);
    }
    this.#changed();
  }

  /** Go on to the next task. A request keeps its lease, or the server would hand it straight back. */
  leave() {
    const { task } = this;
    if (task) {
      this.trail.add(task);
      this.work.forget(task);
      this.work.sync();
      if (task.isCase) task.release();
    }
    this.queue.advance();
    this.tell(null);
    this.renew();
  }

  /** Drop the unedited requests that a sheet has answered. `slices` have a volume's `key` and an `index`. */
  dropRequestsFor(slices) {
    const { queue, task: inHand } = this;
    for (const task of queue.tasks.filter(({ sample, isEdited, isChosen }) => sample && !isEdited && !isChosen)) {
      const isJudged = (index) => slices.some((slice) => slice.key === task.sample.key && slice.index === index);
      if (!task.requested.some(isJudged)) continue;
      if (task.requested.every(isJudged)) queue.remove(task);
      else task.unload();
    }
    this.study.hasAnswered = true;
    if (this.task !== inHand) this.renew();
    queue.askAgain();
  }

  /** Return to the slice before. The task in hand comes next again. */
  back() {
    this.queue.open(this.trail.pop());
    this.queue.fill();
  }

  /** Show work from the server's copy or from the outbox, in the place of an unedited task for the same image. */
  reopen(record) {
    const [task] = this.#resume([record]);
    const twin = this.queue.tasks.find((other) => other.image === task.image && !other.isEdited);
    this.queue.remove(twin);
    this.queue.putFirst(task);
    this.queue.fill();
  }

  /** End this person's leases on slices that they left, so that those are handed out again. */
  async takeBack() {
    const keep = [...this.queue.tasks, ...this.outbox.writes, ...records.all("work")].map(({ image }) => image);
    try {
      await api.post("take-back", { author: authorName(), keep: keep.filter(Boolean) });
      this.queue.askAgain();
    } catch (error) {
      this.tell(causeOf(error));
    }
  }

  /** Make tasks of saved work, which is this page's from now on. */
  #resume(saved) {
    return saved.map((record) => {
      const task = new Task(this.outbox, record);
      this.work.takeAway(record); // first, as the storage may have no room for both
      this.work.save(task);
      return task;
    });
  }

  /** Hand back what holds no work. */
  #letGo() {
    const { tasks } = this.queue;
    bequeath(tasks.map(({ lease }) => lease).filter(Boolean));
    return Promise.all(tasks.filter((task) => !task.isEdited).map((task) => task.release()));
  }

  async #poll() {
    const before = this.study.classes;
    const suggestions = this.study.status?.suggestions;
    await this.study.update();
    if (suggestions !== undefined && suggestions !== this.study.status.suggestions) await this.#takeFirstOutline();
    const { classes } = this.study;
    // At every poll, since a task may have been loading when the classes changed.
    for (const task of this.queue.tasks) task.labelMap?.setClasses(latestClasses());
    const names = (list) => list.classes.map(({ name }) => name).join(", ");
    if (before && names(before) !== names(classes)) this.tell(`The classes are now ${names(classes)}.`);
    this.queue.unloadStale(this.queue.tasks.slice(1));
    this.queue.putNext(this.#resume(this.work.refused()));
    if (this.task?.lease?.heldBy) this.renew({ isUrgent: true });
    this.dispatchEvent(new Event("poll"));
  }

  async #takeFirstOutline() {
    try {
      await this.task?.takeFirstOutline();
      this.#changed();
    } catch (error) {
      if (!(error instanceof api.ServerError)) throw error;
    }
  }

  #delivered({ write, reply, refusal } = {}) {
    if (write?.owner === PAGE_ID && reply?.drafts.length) this.tell(reply.message);
    if (refusal) {
      this.tell(`Not saved. ${refusal.message}${write.slices ? " Your mask comes back next." : ""}`);
      this.queue.putNext(this.#resume(this.work.refused()));
    }
    if (reply?.conflicts.length) this.dispatchEvent(new Event("poll"));
    if (write && this.study.status) this.queue.fill();
    else this.#changed();
  }

  #changed() {
    if (this.#hasReadAddress) showAddress(this.task);
    this.dispatchEvent(new Event("change"));
  }
}
