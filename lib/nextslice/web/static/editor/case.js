// What can be done to a whole case: confirming slices in it, taking false parts out, signing and reopening it.
//
// Each change names the `edition` of the mask on screen. The server refuses it if the mask has changed since.

import { authorName } from "../common/account.js";
import * as api from "../common/api.js";
import { askInDialog } from "../common/dialog.js";
import { element, uniqueId } from "../common/dom.js";
import { counted, sizeInWords, slicesInWords } from "../common/words.js";
import { changedSlices } from "./task.js";

const POLLS_BETWEEN_LOOKS = 3;

export const isOpenCase = ({ task, isBusy, clicks }) =>
  Boolean(task?.case) && !task.case.signed && !isBusy && !clicks.waiting.length;

/** The removal that Undo would take back: this person's last. */
export const lastRemoval = ({ task }) => task?.case?.removals.findLast(({ author }) => author === authorName());

/** Run `work` while the editor takes no other edit, and tell the person if the server refuses. */
async function working(editor, work) {
  const { session, task } = editor;
  session.notice = null;
  editor.change({ isWorking: true });
  try {
    await work(task);
  } catch (error) {
    if (!(error instanceof api.ServerError)) throw error;
    session.notice = error.message;
    await task.refreshCase().catch(() => {});
  } finally {
    editor.change({ isWorking: false });
  }
}

/** Send the edited slices, and these others, and load what has become of the rest. */
async function confirm(editor, others = []) {
  const { session, task } = editor;
  const indices = [...new Set([...task.labelMap.edited, ...others])];
  if (!indices.length) return;
  if (!session.confirmSlices(indices)) throw new api.ServerError("Nothing was sent.", 0);
  await task.refreshCase();
}

function post(task, route, fields) {
  const { edition, round } = task.case;
  return api.post(route, { id: uniqueId(), author: authorName(), image: task.name, edition, round, ...fields });
}

/** Make one change on the server, and say what it did. `describe` is given the slices whose mask has changed. */
function change(editor, route, fields, describe) {
  return working(editor, async (task) => {
    await confirm(editor);
    const before = task.case;
    await post(task, route, fields);
    await task.refreshCase();
    editor.session.notice = describe(changedSlices(before, task.case));
  });
}

/** From the most doubtful slice to the next most, and round again. */
export function goToDoubtful(editor) {
  const { doubtful } = editor.task.case;
  if (!doubtful.length) return editor.session.tell("No doubtful slice is left. Scroll through the case, then sign it.");
  editor.goTo(doubtful[(doubtful.indexOf(editor.slice) + 1) % doubtful.length]);
}

/** Confirm the slice on screen and every edited one, and go to the slice that is then the most doubtful. */
export async function confirmAndGoOn(editor) {
  const { task, slice } = editor;
  const isDone = slice in task.case.origins && !task.case.doubts[slice];
  await working(editor, () => confirm(editor, isDone ? [] : [slice]));
  if (editor.task !== task || editor.session.notice) return;
  if (task.case.doubtful.length) editor.goTo(task.case.doubtful[0]);
  else goToDoubtful(editor);
}

export function endHere(editor) {
  const { id, name } = editor.currentClass;
  const describe = (slices) => `Removed ${name} from ${slicesInWords(slices)}. Undo puts it back.`;
  return change(editor, "end", { index: editor.slice, class_id: id }, describe);
}

export function removeIsland(editor, pixel) {
  const [[column, row], { size }] = [pixel.map(Math.round), editor.task.sample];
  if (!isOpenCase(editor) || !(column >= 0 && column < size[0] && row >= 0 && row < size[1])) return;
  const describe = (slices) => `Removed an island from ${slicesInWords(slices)}. Undo puts it back.`;
  return change(editor, "island", { index: editor.slice, column, row }, describe);
}

export function undoRemoval(editor) {
  const { version, class_name: name } = lastRemoval(editor);
  return change(editor, "undo-removal", { version }, () => `Put the removed part of ${name} back.`);
}

/** Ask once more, with what is being signed. Unsent edits are confirmed first, as they change their neighbours. */
export async function sign(editor) {
  const { session, task } = editor;
  await working(editor, () => confirm(editor));
  if (editor.task !== task || session.notice) return;
  const seen = task.case;
  const unseen = seen.areas.flatMap((area, at) => (area && !task.seen.has(at) && !(at in seen.origins) ? [at] : []));
  const row = (name, value) => element("tr", {}, element("th", {}, name), element("td", {}, value));
  const sizes = task.labelMap.classes.map(({ name }, at) => row(name, sizeInWords(seen, at)));
  const rest = seen.total_slices - seen.confirmed_slices;
  const fields = [
    element("table", {}, ...sizes, row("Confirmed one by one", counted(seen.confirmed_slices, "slice"))),
    unseen.length > 0 &&
      element("p", { className: "notice warning" }, `You have not seen the present mask on ${slicesInWords(unseen)}.`),
    element(
      "p",
      { className: "soft" },
      `${authorName()} confirms the whole mask${rest ? `, and accepts the other ${counted(rest, "slice")} as shown` : ""}. `,
      "No later model changes it. It can be reopened.",
    ),
  ];
  const id = uniqueId();
  askInDialog(`Sign ${seen.title}`, "Sign", fields.filter(Boolean), async () => {
    await post(task, "sign", { id, edition: seen.edition, round: seen.round });
    session.leave();
    session.tell(`Signed ${seen.title}.`);
  });
}

export function reopen(editor) {
  const [{ task }, id] = [editor, uniqueId()];
  const comment = element("input", { maxLength: 1000, autofocus: true });
  const fields = [
    element("label", {}, "What needs a second look? (optional)", comment),
    element("p", { className: "soft" }, "Every slice keeps its label. With a comment, the list marks the case."),
  ];
  askInDialog(`Reopen ${task.case.title}`, "Reopen", fields, async () => {
    await post(task, "reopen", { id, comment: comment.value });
    await working(editor, () => task.refreshCase());
  });
}

/** Keep an open case in step with what colleagues and other tabs do to it. */
export function watchCase(editor) {
  let polls = 0;
  editor.session.addEventListener("poll", async () => {
    const { task, session } = editor;
    if (!task?.case || editor.isWorking || editor.isDragging || ++polls % POLLS_BETWEEN_LOOKS) return;
    const changed = await task.refreshCase().catch(() => []);
    if (changed.length && editor.task === task) session.tell(`The mask has changed on ${slicesInWords(changed)}.`);
    else editor.change({});
  });
}
