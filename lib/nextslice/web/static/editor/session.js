// An annotator's session: the task in hand, those loaded behind it, and the way to the next. It draws nothing.

import { authorName, beforeLogout, requireName, watchAccount } from "../common/account.js";
import * as api from "../common/api.js";
import { fetchClasses } from "../common/classes.js";
import { pause } from "../common/dom.js";
import * as localStore from "./local-store.js";
import { Outbox } from "./outbox.js";
import { Task } from "./task.js";

const POLL_MS = 2000;
const POLLS_BETWEEN_RETRIES = 3;
const BACK_STEPS = 50;
/** In place of a strategy: whole cases, the most doubtful first. */
export const SIGN_OFF = "sign-off";
const NOT_THERE = "The study has no such image. The link may be old, or mistyped.";
const NO_ROOM = "This browser cannot store your work. Free some of its storage before you go on.";

/** Sends "change" whenever its state has, and "poll" every few seconds. */
export class Session extends EventTarget {
  status = null;
  classes = null;
  /** The reply to the last call for a request, if it brought none. */
  end = null;
  /** A message about the last action, or null. */
  notice = null;
  /** What the next request is asked for with. A `count` of null leaves it to the server. */
  request = { strategy: "default", count: 1 };
  /** Whether it asks the server for requests. It does not for someone who only looks at one slice. */
  isAsking = false;
  #queue = [];
  #troubles = {};
  #isFilling = false;
  #passedOver = [];
  #hasReadAddress = false;

  /**
   * `page` names the kind of page, which resumes only its own kind's work. `ahead` is the number of requests to load
   * behind the one in hand. With `wholeVolumes` every slice can be edited, and the person asks for the first request,
   * unless the page `asksAtOnce`.
   */
  constructor({ page, ahead, wholeVolumes, asksAtOnce = !wholeVolumes }) {
    super();
    Object.assign(this, { page, ahead, wholeVolumes, asksAtOnce });
    this.outbox = new Outbox((outcome) => this.#delivered(outcome));
  }

  get task() {
    return this.#queue[0];
  }

  /** The loaded tasks that come after the one in hand. */
  get tasksAhead() {
    return this.#queue.slice(1).filter(({ labelMap }) => labelMap);
  }

  get trouble() {
    const { storage, connection, loading } = this.#troubles;
    return storage ?? connection ?? this.outbox.trouble ?? loading ?? null;
  }

  get isFinishing() {
    return this.request.strategy === SIGN_OFF;
  }

  get isSafeToLeave() {
    return !this.#troubles.storage;
  }

  get canGoBack() {
    return this.#visited.length > 0;
  }

  /** Open what the page's address names, and any unfinished work. Then keep in step with the server. */
  async run() {
    watchAccount((trouble) => this.#report("connection", trouble));
    const releaseUnused = () => Promise.all(this.#queue.filter((task) => !task.isEdited).map((task) => task.release()));
    addEventListener("pagehide", releaseUnused);
    beforeLogout.push(releaseUnused);
    this.outbox.send();
    await requireName();
    this.#resume(await localStore.abandoned("work"));
    this.#openAddress();
    this.isAsking = this.asksAtOnce && !this.task?.isChosen;
    for (let polls = 1; ; polls++) {
      this.outbox.send();
      await this.#poll();
      this.#fill(polls % POLLS_BETWEEN_RETRIES === 0);
      await pause(POLL_MS);
    }
  }

  tell(notice) {
    this.notice = notice;
    this.#changed();
  }

  /** Call after each edit. It saves the work in the browser, and renews the lease. */
  edited(task) {
    this.#save(task);
    task.renew();
  }

  /** Send the task in hand, and go on to the next. */
  answer() {
    const { task, page } = this;
    if (this.#store(() => this.outbox.add("answer", { ...task.answer, page }))) this.leave();
  }

  /** Send some slices of the case in hand, and stay on it. Returns whether the browser could store them. */
  confirmSlices(indices) {
    const { task, page } = this;
    if (!this.#store(() => this.outbox.add("answer", { ...task.answerFor(indices), page }))) return false;
    for (const index of indices) {
      task.labelMap.unload(index);
      delete task.seconds[index];
    }
    this.#save(task);
    return true;
  }

  /** Skip one slice for good. It goes on to the next task if nothing else is left of this one. */
  skip(index) {
    const { task } = this;
    if (!this.#store(() => this.outbox.add("skip", { image: task.image, name: task.name, index }))) return;
    task.sample.skipped.push(index);
    task.labelMap.unload(index);
    if (task.sample.requested.length && task.requested.every((other) => other === index) && !task.isEdited)
      this.leave();
    else this.#save(task);
    this.#changed();
  }

  /** Restore or discard a version of a slice. Where that slice is open, it then shows the result. */
  settle(route, { name, index, version, base }) {
    if (!this.#store(() => this.outbox.add(route, { image: name, name, index, version, base }))) return;
    for (const task of this.#queue.filter((other) => other.name === name && other.labelMap?.get(index))) {
      if (route === "discard" && task.labelMap.get(index).isEdited) continue;
      task.labelMap.unload(index);
      task.seen.delete(index);
      this.#save(task);
    }
    this.#changed();
  }

  /** Go on to the next task. This one keeps its lease, or the server would hand it straight back. */
  leave() {
    const { task } = this;
    if (task && !task.sample?.requested.length) this.#passedOver.push(task.name ?? task.image);
    // Back would show a second reader the first answer, and let them replace it.
    if (task?.sample && !task.sample.is_blind) {
      const { name, index, sample } = task;
      const places = task.case ? [{ image: name, name, index }] : sample.requested.map((at) => ({ name, index: at }));
      this.#visited = [...this.#visited, ...places];
    }
    if (task) this.#drop(task);
    while (this.task?.hasExpired && this.#isUntouched(this.task)) this.#drop(this.task);
    if (this.task && this.#isStale(this.task)) this.task.unload();
    this.task?.renew();
    [this.notice, this.end, this.isAsking] = [null, null, true];
    this.#fill();
  }

  /** Return to the slice before. The task in hand comes next again. */
  back() {
    const visited = this.#visited;
    const place = visited.pop();
    this.#visited = visited;
    this.#putFirst((task) => task.name === place.name && task.index === place.index, place);
    this.notice = null;
    this.#fill();
  }

  /** End this person's leases on slices that they left, so that those are handed out again. */
  async takeBack() {
    const keep = [...this.#queue, ...this.outbox.writes, ...localStore.all("work")].map(({ image }) => image);
    try {
      await api.post("take-back", { author: authorName(), keep: keep.filter(Boolean) });
      [this.end, this.isAsking] = [null, true];
      this.#fill();
    } catch (error) {
      this.tell(error.message);
    }
  }

  get #visited() {
    return localStore.get("visited", this.page) ?? [];
  }

  set #visited(places) {
    this.#store(() => localStore.put("visited", this.page, places.slice(-BACK_STEPS)));
  }

  #openAddress() {
    const query = new URLSearchParams(location.search);
    const [image, index] = [query.get("image"), Number(query.get("slice"))];
    if (query.has("case")) {
      const place = { image: query.get("case"), ...(query.has("slice") && { index }) };
      this.#putFirst((task) => task.image === place.image, place);
    } else if (image && query.has("slice")) {
      this.#putFirst((task) => task.name === image && task.index === index, { name: image, index });
    } else if (image) {
      this.#putFirst((task) => task.image === image, { image });
    }
    this.#hasReadAddress = true;
  }

  /** The address names the task in hand, so that a reload or a login returns to it. */
  #showAddress() {
    const [{ task }, url] = [this, new URL(location.pathname, location)];
    if (task?.case) url.search = new URLSearchParams({ case: task.name });
    else if (task)
      url.search = new URLSearchParams(task.isChosen ? { image: task.name, slice: task.index } : { image: task.image });
    if (url.href !== location.href) history.replaceState(history.state, "", url);
  }

  #putFirst(isIt, fields) {
    const task = this.#queue.find(isIt) ?? new Task(this.outbox, fields);
    this.#queue = [task, ...this.#queue.filter((other) => other !== task)];
  }

  /** A mask that the server refused has no owner, whichever page sent it. */
  #resumeRefused() {
    this.#resume(localStore.all("work").filter(({ owner }) => !owner));
  }

  /** Take over saved work. It comes right after the task in hand. */
  #resume(saved) {
    const records = saved.filter(({ page }) => page === this.page);
    const tasks = records.map((record) => new Task(this.outbox, record));
    this.#queue.splice(1, 0, ...tasks);
    tasks.forEach((task, at) => this.#save(task) && localStore.remove("work", records[at].id));
  }

  #save(task) {
    if (!task.isEdited) return this.#store(() => localStore.remove("work", task.id));
    const record = { ...task.record, page: this.page, owner: localStore.PAGE_ID };
    return this.#store(() => localStore.put("work", task.id, record));
  }

  #drop(task) {
    this.#queue = this.#queue.filter((other) => other !== task);
    localStore.remove("work", task.id);
  }

  /** Returns whether the browser's storage took the write. */
  #store(write) {
    let trouble = null;
    try {
      write();
    } catch (error) {
      if (!(error instanceof DOMException)) throw error;
      trouble = NO_ROOM;
    }
    this.#report("storage", trouble);
    return !trouble;
  }

  #isUntouched(task) {
    return Boolean(task.labelMap) && !task.case && !task.isChosen && !task.isEdited && !task.seen.size;
  }

  /** The study's round. Its first label counts as one too, as that shows whether slices are too crowded to label whole. */
  get #round() {
    return this.status && (this.status.round || -Math.min(1, this.status.confirmed_slices));
  }

  /** Whether nobody has seen it yet, and a newer model has come since it was loaded. */
  #isStale(task) {
    return this.#isUntouched(task) && Boolean(this.status) && task.round !== this.#round;
  }

  /** Load what is in the queue, and ask for more. With `retries`, a task in hand that failed is tried again. */
  async #fill(retries = false) {
    this.#changed();
    if (this.#isFilling) return;
    this.#isFilling = true;
    try {
      if (retries && this.task?.problem) await this.#load(this.task);
      for (;;) {
        const task = this.#queue.find(({ labelMap, problem }) => !labelMap && !problem);
        if (task) await this.#load(task);
        else if (!this.isAsking || this.#queue.length > this.ahead || !(await this.#ask())) break;
        this.#report("loading", null);
        this.#changed();
      }
      this.#report("loading", null);
    } catch (error) {
      if (!(error instanceof api.ServerError)) throw error;
      this.#report("loading", error.message);
    } finally {
      this.#isFilling = false;
      this.#changed();
    }
  }

  /** Returns whether the server had a request. */
  async #ask() {
    // An answer on its way still holds its lease, and would pass for a slice that someone has.
    if (!this.task) await this.outbox.send();
    const isSending = this.outbox.size > 0;
    if (this.isFinishing) return this.#askForCase();
    const reply = await api.post("next", { author: authorName(), ...this.request });
    this.end = reply.id || isSending ? null : reply;
    if (reply.id) this.#queue.push(Object.assign(new Task(this.outbox, { image: reply.id }), { isNew: true }));
    if (this.end && this.wholeVolumes) this.isAsking = false;
    return Boolean(reply.id);
  }

  async #askForCase() {
    const { name } = await api.post("next-case", { author: authorName(), passed_over: this.#passedOver });
    if (name) this.#queue.push(new Task(this.outbox, { image: name }));
    else [this.end, this.isAsking, this.#passedOver] = [{ done: true }, false, []];
    return Boolean(name);
  }

  async #load(task) {
    task.round = this.#round;
    try {
      await task.load({ needsRequest: !this.wholeVolumes });
    } catch (error) {
      if (error.isTemporary !== false) throw error;
      task.problem = error.status === 404 && !task.isChosen ? NOT_THERE : error.message;
      return;
    }
    // A new request may be for a labelled slice that lacks a class.
    if (task.isNew) return;
    if (task.isSettled && !this.wholeVolumes) this.#drop(task);
    // A reload has handed it back. Until it is leased again, the call for the next request could bring it once more.
    else if (!task.isChosen) await task.renew();
  }

  async #poll() {
    const before = this.classes;
    try {
      this.status = await api.call("GET", "nextslice/status");
      if (this.status.classes_revision !== before?.revision) this.classes = await fetchClasses();
    } catch (error) {
      if (!(error instanceof api.ServerError)) throw error;
    }
    if (this.classes !== before) {
      for (const task of this.#queue) task.labelMap?.setClasses(this.classes);
      const names = (list) => list.classes.map(({ name }) => name).join(", ");
      if (before && names(before) !== names(this.classes)) this.notice = `The classes are now ${names(this.classes)}.`;
    }
    for (const task of this.#queue.slice(1)) if (this.#isStale(task)) task.unload();
    this.#resumeRefused();
    this.dispatchEvent(new Event("poll"));
  }

  #delivered({ write, reply, refusal } = {}) {
    if (write?.owner === localStore.PAGE_ID && reply?.drafts.length) this.notice = reply.message;
    if (refusal) {
      this.notice = `Not saved. ${refusal.message}${write.slices ? " Your mask comes back next." : ""}`;
      this.#resumeRefused();
    }
    if (reply?.conflicts.length) this.dispatchEvent(new Event("poll"));
    if (write && this.status) this.#fill();
    else this.#changed();
  }

  #report(source, trouble) {
    if ((this.#troubles[source] ?? null) === trouble) return;
    this.#troubles[source] = trouble;
    this.#changed();
  }

  #changed() {
    if (this.#hasReadAddress) this.#showAddress();
    this.dispatchEvent(new Event("change"));
  }
}
