// Clicks, boxes and scribbles. The server turns each into a change of one class, which is one step to undo.

import * as api from "../common/api.js";
import { pause } from "../common/dom.js";
import { fromRuns, toRuns } from "./local-store.js";
import { copyChanges } from "./painting.js";
import { TOOLS } from "./tools.js";

const REST_MS = 250;
const KEPT_PROMPTS = 16;

export class Clicks {
  /** The prompts that have no answer yet, the oldest first, each with its `task` and `index`. */
  waiting = [];
  #editor;
  #prepared = new Set();
  #timer = 0;
  #lastNote = null;

  constructor(editor) {
    this.#editor = editor;
  }

  /** `kind` is add, remove or box. `points` are [column, row]: one, a scribble's, or a box's two corners. */
  async send(kind, points) {
    const { task, slice: index, currentClass } = this.#editor;
    const prompt = { kind, points, classId: currentClass.id };
    this.waiting.push({ prompt, task, index, place: this.#place(task, index) });
    this.#editor.session.tell(null);
    if (this.waiting.length > 1) return;
    while (this.waiting.length) {
      try {
        await this.#answer(this.waiting[0]);
      } catch (error) {
        if (!(error instanceof api.ServerError)) throw error;
        this.waiting.length = 1;
        this.#editor.session.tell(`The click changed nothing. ${error.message} The brush still works.`);
      } finally {
        this.waiting.shift();
        this.#editor.change({});
      }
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
    const behind = session.tasksAhead.map((other) => ({ ...this.#place(other, other.index), view: null, later: true }));
    const bodies = [this.#place(task, slice), ...behind];
    const [known, keys] = [this.#prepared, bodies.map((body) => JSON.stringify(body))];
    this.#prepared = new Set(keys);
    for (const body of bodies.filter((_, at) => !known.has(keys[at]))) api.post("prepare-clicks", body).catch(() => {});
  }

  /** What the person sees: the slice, its window, and the box of pixels that is on screen. */
  #place(task, index) {
    const { viewport, greyWindow } = this.#editor;
    const channel = Math.min(this.#editor.channel, task.sample.windows.length - 1);
    const { clientWidth, clientHeight } = viewport.element;
    const corners = [this.#editor.pixelAt([0, 0]), this.#editor.pixelAt([clientWidth, clientHeight])];
    const corner = (pick) => [0, 1].map((axis) => Math.round(pick(corners[0][axis], corners[1][axis]) + 0.5));
    const window = greyWindow.isOwn ? null : greyWindow.range(task.sample.windows[channel]);
    return { image: task.image, index, channel, window, view: [...corner(Math.min), ...corner(Math.max)] };
  }

  async #answer({ prompt, task, index, place }) {
    const [editor, { labelMap }] = [this.#editor, task];
    const [slice, classes] = [labelMap?.get(index), labelMap?.classes];
    const value = classes?.findIndex(({ id }) => id === prompt.classId) + 1;
    if (editor.task !== task || !slice || !value) return;
    const before = slice.pixels.slice();
    const prompts = [...slice.prompts.filter(({ classId }) => classId === prompt.classId), prompt];
    const reply = await api.post("click", {
      ...place,
      classes: classes.map(({ id }) => id),
      value,
      mask: toRuns(before),
      fixed: toRuns(slice.byHand.map((isByHand, at) => isByHand || editor.locked.has(classes[before[at] - 1]?.id))),
      prompts: prompts.slice(-KEPT_PROMPTS),
    });
    while (editor.isDragging) await pause(50);
    if (editor.task !== task || labelMap.get(index) !== slice || labelMap.classes !== classes) return;
    // Why SAM is missing is said once. Why a click did nothing is said each time.
    editor.session.notice = reply.message ?? (reply.note === this.#lastNote ? null : reply.note);
    if (!reply.message) this.#lastNote = reply.note;
    editor.edit(() => {
      labelMap.begin(index);
      labelMap.paint(copyChanges, before, fromRuns(reply.mask));
      labelMap.addPrompt(prompt);
      labelMap.end();
    });
  }
}
