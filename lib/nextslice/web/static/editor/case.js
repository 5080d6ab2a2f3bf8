// Working through a whole case: going to its doubts, confirming slices, and following what others do to it.

import * as api from "../common/api.js";
import { pause } from "../common/dom.js";
import { slicesInWords } from "../common/words.js";
import { causeOf } from "./notices.js";

const POLLS_BETWEEN_LOOKS = 3;
const RETRY_MS = 2000;

export const isOpenCase = ({ task }) => Boolean(task?.case) && !task.case.signed;

/**
 * Run `work` while the editor takes no other edit, and tell the person if it fails.
 * Resolves to whether it went through, and the case is still on screen.
 */
export async function working(editor, work) {
  const { session, task } = editor;
  editor.change({ isWorking: true });
  try {
    await work(task);
    return editor.task === task;
  } catch (error) {
    if (!(error instanceof api.ServerError)) throw error;
    session.tell(causeOf(error));
    await task.refreshCase().catch(() => {});
    return false;
  } finally {
    editor.change({ isWorking: false });
  }
}

/** From the most doubtful slice to the next most, and round again. */
export function goToDoubtful(editor) {
  const { doubtful, signed } = editor.task.case;
  if (doubtful.length) editor.goTo(doubtful[(doubtful.indexOf(editor.slice) + 1) % doubtful.length]);
  else if (!signed) editor.session.tell("No doubtful slice is left.");
}

/** Confirm the slice on screen and every edited one, and go to the slice that is then the most doubtful. */
export async function confirmAndGoOn(editor) {
  const { session, task, slice } = editor;
  const indices = new Set(task.labelMap.edited);
  const isDone = slice in task.case.origins && !task.case.doubts[slice] && !task.sample.rough.includes(slice);
  if (!isDone) indices.add(slice);
  const wentThrough = await working(editor, async () => {
    if (!indices.size) return;
    session.confirmSlices([...indices]);
    await task.refreshCase();
  });
  if (!wentThrough || session.notices.text) return;
  if (task.case.doubtful.length) editor.goTo(task.case.doubtful[0]);
  else goToDoubtful(editor);
}

/** Fill a long case in once it has come, and keep an open one in step with what colleagues and other tabs do to it. */
export function watchCase(editor) {
  let polls = 0;
  const awaited = new WeakSet();
  editor.addEventListener("change", async () => {
    const { task, session } = editor;
    if (!task?.isFillingIn || awaited.has(task)) return;
    awaited.add(task);
    try {
      await task.loadCase();
      await task.refreshCase(); // for the slices that were confirmed meanwhile
    } catch (error) {
      if (!(error instanceof api.ServerError)) throw error;
      if (!error.isTemporary) return session.tell(causeOf(error));
      await pause(RETRY_MS);
      awaited.delete(task);
    }
    editor.change({});
  });
  editor.session.addEventListener("poll", async () => {
    const { task, session } = editor;
    if (!task?.case || editor.isWorking) return;
    polls++;
    if (polls % POLLS_BETWEEN_LOOKS) return;
    const changed = await task.refreshCase().catch(() => []);
    if (changed.length && editor.task === task) session.tell(`The mask has changed on ${slicesInWords(changed)}.`);
    editor.change({});
  });
}
