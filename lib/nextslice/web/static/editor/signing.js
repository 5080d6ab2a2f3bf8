// Signing a case, and reopening it.
//
// A signature carries the unsent edits and a hash of every slice. The server signs no other mask, and nothing is sent
// before the person has confirmed the dialog. Only a frame from a sheet, which is wholly on screen, needs none.

import { authorName, hasRight } from "../common/account.js";
import * as api from "../common/api.js";
import { askInDialog, closeDialog } from "../common/dialog.js";
import { element, uniqueId } from "../common/dom.js";
import { counted, rangesInWords, sizeInWords } from "../common/words.js";
import { working } from "./case.js";
import { settleConflict } from "./conflicts.js";
import { postMasks } from "./outbox.js";
import { withEdits } from "./volumes.js";

export async function sign(editor) {
  const { session, task } = editor;
  const edits = [];
  const isReady = await working(editor, async () => {
    await task.refreshCase();
    for (const index of task.labelMap.edited) {
      const { pixels, original, servedHash } = task.labelMap.get(index);
      const before = servedHash === task.case.hashes[index] ? original : (await task.served(index)).pixels;
      edits.push({ before, after: pixels });
    }
  });
  if (!isReady || task.case.signed || editor.isInDialog) return;
  if (session.outbox.writes.some(({ name }) => name === task.name))
    return session.tell("An answer for this case is not saved yet. Settle that before you sign.");
  if (task.clashes.length || task.sample.conflicts.length) {
    session.tell("A slice has two answers. Choose one, and then sign.");
    return settleConflict(editor);
  }
  if (needsNoDialog(editor)) return working(editor, signing(editor));
  askToSign(editor, edits);
}

function needsNoDialog({ session, task, hidesMask }) {
  const isFrame = task.case.total_slices === 1;
  return session.signsFrames && isFrame && !hidesMask && task.hasSeen(0) && !task.labelMap.get(0)?.region;
}

/** A function that signs the mask which the page holds now. However often it is called, that is stored once. */
function signing({ session, task }) {
  const { title, round, total_slices: total } = task.case;
  const hashes = Array.from({ length: total }, (_, index) => task.hashOf(index));
  const { classes, slices } = task.recordOf(task.labelMap.edited);
  const signature = { id: uniqueId(), author: authorName(), image: task.name, round, classes, slices, hashes };
  return async () => {
    await postMasks("sign", signature);
    if (session.task === task) session.leave();
    session.tell(`Signed ${title}.`);
  };
}

function askToSign(editor, edits) {
  const { task } = editor;
  const { labelMap } = task;
  const { title, origins, total_slices: total } = task.case;
  const all = [...Array(total).keys()];
  const { classes } = labelMap;

  const sizes = withEdits(task.case, edits, classes, task.sample.steps);
  const own = all.filter((index) => index in origins || labelMap.edited.includes(index)).length;
  const row = (name, value) => element("tr", {}, element("th", {}, name), element("td", {}, value));
  const rows = classes.map(({ name }, at) => row(name, sizeInWords(sizes, at)));
  const unseen = all.filter((index) => !task.sight.hasShown(index, task.hashOf(index)));
  const regionOf = (index) => (labelMap.get(index) ? labelMap.get(index).region : task.sample.regions[index]);
  const partial = all.filter(regionOf);
  const rough = task.sample.rough.filter((index) => task.case.doubts[index] && !labelMap.edited.includes(index));
  const rest = own < total ? `, and accepts the other ${counted(total - own, "slice")} as shown` : "";
  const fields = [
    element("table", {}, ...rows, row("Confirmed or edited one by one", counted(own, "slice"))),
    warning(editor, unseen, `You have not seen the present mask on ${rangesInWords(unseen)}.`),
    warning(editor, rough, `The label is rough on ${rangesInWords(rough)}. Signing vouches for its edges.`),
    warning(editor, partial, `Only a box is answered on ${rangesInWords(partial)}. The rest is signed as shown.`),
    element(
      "p",
      { className: "soft" },
      `${authorName()} confirms the whole mask${rest}. No later model changes it. It can be reopened.`,
    ),
  ];
  askInDialog(`Sign ${title}`, "Sign", fields.filter(Boolean), signing(editor));
}

/** A text about some slices, with a button that leads to each. Null if there are none. */
function warning(editor, slices, text) {
  if (!slices.length) return null;
  function button(index) {
    function onclick({ target }) {
      closeDialog(target.closest("dialog"));
      editor.showMaskOf(index);
    }
    return element("button", { type: "button", ariaLabel: `Go to slice ${index}`, onclick }, index);
  }
  const buttons = element("p", { className: "slice-buttons" }, ...slices.map(button));
  return element("div", { className: "notice warning" }, element("p", {}, text), buttons);
}

export const mayReopen = ({ task }) =>
  Boolean(task?.case?.signed) && (task.sample.signed_by === authorName() || hasRight("review"));

export function reopen(editor) {
  const { task } = editor;
  const write = { id: uniqueId(), author: authorName(), image: task.name };
  const comment = element("input", { maxLength: 1000, autofocus: true });
  const fields = [
    element("label", {}, "What needs a second look? (optional)", comment),
    element("p", { className: "soft" }, "Every slice keeps its label. With a comment, the list marks the case."),
  ];
  askInDialog(`Reopen ${task.case.title}`, "Reopen", fields, async () => {
    await api.post("reopen", { ...write, comment: comment.value });
    await working(editor, () => task.refreshCase());
  });
}
