// Clicks, boxes and scribbles. The server turns each into a change of one class, which is one step to undo.

import * as api from "../common/api.js";
import { pause } from "../common/dom.js";
import { causeOf } from "./notices.js";
import { copyChanges } from "./painting.js";
import { fromRuns, toRuns } from "./runs.js";
import { TOOLS } from "./tools.js";

const REST_MS = 250;
const KEPT_PROMPTS = 16;
const OVERTAKEN = "The click changed nothing, as the mask or the classes changed meanwhile. Click again.";

export class Clicks {
  /** The prompts that have no answer yet, the oldest first, each with its `task` and `index`. */
  waiting = [];
  #editor;
  #prepared = new Set();
  #timer = 0;
  #isAsking = false;
  #lastNote = null;

  constructor(editor) {
    this.#editor = editor;
  }

  /** `kind` is add, remove or box. `points` are [column, row]: one, a scribble's, or a box's two corners. */
  send(kind, points) {
    const { task, slice: index, currentClass } = this.#editor;
    const prompt = { kind, points, classId: currentClass.id };
    const place = this.placeOf(task, index);
    this.waiting.push({ prompt, task, index, place, edits: task.labelMap.edits, call: new AbortController() });
    this.#editor.change({});
    this.#askInTurn();
  }

  /** Take back the newest prompt. Its answer, if one still comes, changes nothing. */
  dropLast() {
    this.waiting.pop().call.abort();
  }

  dropAll() {
    while (this.waiting.length) this.dropLast();
  }

  async #askInTurn() {
    if (this.#isAsking) return;
    this.#isAsking = true;
    try {
      while (this.waiting.length) await this.#settle(this.waiting[0]);
    } finally {
      this.#isAsking = false;
    }
  }

  async #settle(click) {
    try {
      await this.#answer(click);
    } catch (error) {
      if (!(error instanceof api.ServerError)) throw error;
      if (click.call.signal.aborted) return;
      this.dropAll();
      this.#editor.session.tell(`The click changed nothing. ${causeOf(error)} The brush still works.`);
    } finally {
      this.waiting = this.waiting.filter((other) => other !== click);
      this.#editor.change({});
    }
  }

  /** Have the server get ready for the view on screen and the tasks behind it, once the view has come to rest. */
  prepareSoon() {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#prepare(), REST_MS);
  }

  #prepare() {
    const { task, slice, tool, canEdit, session } = this.#editor;
    if (!canEdit || !TOOLS[tool].isClick) return;
    const ahead = session.queue.tasks.slice(1).filter(({ labelMap }) => labelMap);
    const behind = ahead.map((other) => ({ ...this.placeOf(other, other.index), view: null, later: true }));
    const bodies = [this.placeOf(task, slice), ...behind];
    const known = this.#prepared;
    const keys = bodies.map((body) => JSON.stringify(body));
    this.#prepared = new Set(keys);
    for (const body of bodies.filter((_, at) => !known.has(keys[at]))) api.post("prepare-clicks", body).catch(() => {});
  }

  /** What the person sees: the slice, its window, and the box of pixels that is on screen. */
  placeOf(task, index) {
    const { viewport, greyWindow } = this.#editor;
    const channel = Math.min(this.#editor.channel, task.sample.windows.length - 1);
    const { clientWidth, clientHeight } = viewport.element;
    const corners = [this.#editor.pixelAt([0, 0]), this.#editor.pixelAt([clientWidth, clientHeight])];
    const corner = (pick) => [0, 1].map((axis) => Math.round(pick(corners[0][axis], corners[1][axis]) + 0.5));
    const window = greyWindow.isOwn ? null : greyWindow.range(task.sample.windows[channel]);
    const view = [...corner(Math.min), ...corner(Math.max)];
    return { image: task.image, index, channel, window, view, rough: task.isRough(index) };
  }

  async #answer({ prompt, task, index, place, call: { signal } }) {
    const editor = this.#editor;
    const { labelMap } = task;
    const { classes } = labelMap;
    const slice = labelMap.get(index);
    const value = classes.findIndex(({ id }) => id === prompt.classId) + 1;
    if (!slice || !value) return editor.session.tell(OVERTAKEN);
    const before = slice.pixels.slice();
    const prompts = [...slice.prompts.filter(({ classId }) => classId === prompt.classId), prompt];
    const body = {
      ...place,
      classes: classes.map(({ id }) => id),
      value,
      mask: toRuns(before),
      fixed: toRuns(slice.byHand.map((isByHand, at) => isByHand || editor.locked.has(classes[before[at] - 1]?.id))),
      prompts: prompts.slice(-KEPT_PROMPTS),
    };
    const reply = await api.post("click", body, { signal });
    while (editor.isDragging) await pause(50);
    if (signal.aborted) return;
    if (labelMap.get(index) !== slice || labelMap.classes !== classes) return editor.session.tell(OVERTAKEN);
    // Why SAM is missing is said once. Why a click did nothing is said each time.
    editor.session.tell(reply.message ?? (reply.note === this.#lastNote ? null : reply.note));
    if (!reply.message) this.#lastNote = reply.note;
    editor.edit(() => {
      labelMap.begin(index);
      labelMap.paint(copyChanges, before, fromRuns(reply.mask));
      labelMap.addPrompt(prompt);
      labelMap.end();
    });
    // The clicks that still wait were made after this one.
    for (const later of this.waiting) later.edits++;
  }
}
