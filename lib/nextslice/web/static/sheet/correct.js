// The editor for the frames that were marked on a sheet. Enter signs each, and after the last comes the next sheet.

import { showEdges } from "../annotator/edges.js";
import { Viewport } from "../annotator/viewport.js";
import { address } from "../common/api.js";
import { find, say } from "../common/dom.js";
import { createEditor } from "../editor/start.js";
import { Task } from "../editor/task.js";
import { memory } from "./memory.js";

/** The frame in hand, and one behind it. */
const LOADED = 2;

const options = { page: "case", ahead: null, wholeVolumes: true, asksAtOnce: true, signsFrames: true };
const editor = createEditor(new Viewport(find("#viewport")), options);
const { session } = editor;
const { queue } = session;
/** The names of the frames that have been in the queue. */
const begun = new Set();

function follow() {
  const queued = queue.tasks.map(({ image }) => image);
  const left = memory.toCorrect.filter((name) => queued.includes(name) || !begun.has(name));
  const added = left.slice(0, LOADED).filter((name) => !queued.includes(name));
  memory.toCorrect = left;
  for (const name of [...queued, ...added]) begun.add(name);
  queue.tasks.push(...added.map((image) => new Task(session.outbox, { image })));
  say("#left", left.length > 0 && `${left.length} to correct`);
  if (added.length) queue.fill();
  if (queue.first) return;
  session.removeEventListener("change", follow);
  location.replace(address("nextslice/sheet/"));
}

function begin() {
  session.addEventListener("change", follow);
  follow();
}

editor.addEventListener("change", () => showEdges(editor.task?.sample));
// By the first poll, strokes that a reload had left are back in the queue.
session.addEventListener("poll", begin, { once: true });
session.run();
