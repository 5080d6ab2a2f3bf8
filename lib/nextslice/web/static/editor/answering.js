// Enter. The server confirms whichever slices are sent, so this is where a mask that nobody has seen is held back.

import { unsettle } from "../common/settling.js";
import { slicesInWords } from "../common/words.js";
import { confirmAndGoOn } from "./case.js";
import { sign } from "./signing.js";

/** The tasks whose annotator has been told once that they drew beside the requested slices. */
const warned = new WeakSet();

/** Go to a slice that has to be looked at before the answer can be sent. */
export function sendTo(editor, slice, why) {
  editor.goTo(slice);
  editor.session.tell(why);
  unsettle();
}

function toBeConfirmed({ task, slice }) {
  if (task.isCase) return [...new Set([slice, ...task.labelMap.edited])];
  return task.confirmsEdited ? [...task.requested, ...task.extra] : task.requested;
}

/** `time` is when the key or the button was pressed. */
export function accept(editor, time) {
  const { session, task, slice } = editor;
  if (editor.hidesMask) {
    editor.change({ hidesMask: false });
    return sendTo(editor, slice, "Nothing was confirmed, as the mask was hidden. Here it is.");
  }
  const indices = toBeConfirmed(editor);
  const unseen = indices.filter((index) => !task.hasSeen(index, time));
  if (unseen.includes(slice)) return;
  if (unseen.length) {
    const what = task.requested.includes(unseen[0]) ? "is requested too" : "would be confirmed too";
    return sendTo(editor, unseen[0], `Slice ${unseen[0]} ${what}. Check it first.`);
  }
  if (task.case?.total_slices === 1 && session.signsFrames && !task.isSigned) return sign(editor);
  if (task.case) return confirmAndGoOn(editor);
  if (task.isFillingIn) {
    session.confirmSlices(indices);
    return editor.change({});
  }
  const { requested, extra, labelMap, confirmsEdited } = task;
  const drewOnlyElsewhere = requested.length > 0 && extra.length > 0 && extra.length === labelMap.edited.length;
  if (drewOnlyElsewhere && !confirmsEdited && !warned.has(task)) {
    warned.add(task);
    const advice = `The request is for ${slicesInWords(requested)}. If no change is needed there, submit again.`;
    return sendTo(editor, requested[0], `You drew only on ${slicesInWords(extra)}. ${advice}`);
  }
  return session.answer();
}

/** Enter on a slice that cannot be edited. */
export function comeBack(editor, time) {
  const { task } = editor;
  // Work on a case that has been signed meanwhile is still sent, and kept as a conflict.
  if (task.isSigned) return accept(editor, time);
  return sendTo(editor, task.index, null);
}
