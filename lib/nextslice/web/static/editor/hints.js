// Prompts that reach through a whole case. The server keeps each as a hint, which confirms nothing.
//
// `editor.pointing` is a prompt on a slice that waits for its structure's two `ends`.

import { rangesInWords } from "../common/words.js";
import { recall } from "./preferences.js";
import { promptWithin } from "./prompts.js";
import { reshape } from "./removals.js";
import { boxOrPoint } from "./sketching.js";

export const canPoint = ({ task }) => Boolean(task?.case) && !task.case.signed && task.sample.size[2] > 1;

/** The class that the case lacks though nearly every case has it, or undefined. */
export function missingClass({ task }) {
  if (!task?.case || task.case.signed) return undefined;
  return task.labelMap?.classes.find(({ id }) => task.case.missing.includes(id));
}

/** The tool, on a slice. */
export function pointAt(editor, start) {
  return boxOrPoint(editor, start, (kind, drawn) => {
    const points = promptWithin([0, 0, ...editor.task.sample.size], kind, drawn);
    if (!points.length) return;
    const middle = [0, 1].map((axis) => (points[0][axis] + points.at(-1)[axis]) / 2);
    const place = editor.clicks.placeOf(editor.task, editor.slice);
    editor.pointing = { prompt: { kind, points }, place, of: editor.currentClass, ends: [] };
    editor.dispatchEvent(new CustomEvent("pointed", { detail: middle }));
  });
}

export function markEnd(editor) {
  const { prompt, place, of, ends } = editor.pointing;
  const marked = [...ends, editor.slice];
  if (marked.length < 2) return editor.change({ pointing: { ...editor.pointing, ends: marked } });
  const [first, last] = [Math.min(...marked), Math.max(...marked)];
  if (place.index < first || place.index > last)
    return editor.session.tell(`The other end lies on the other side of slice ${place.index}, where you pointed.`);
  editor.change({ pointing: null });
  return suggest(editor, of, { ...place, prompt, ends: [first, last] });
}

export function dropEnd(editor) {
  const { pointing } = editor;
  editor.change({ pointing: pointing.ends.length ? { ...pointing, ends: [] } : null });
}

/** The tool, in another plane. `across` names that plane, and the prompt's points are [place along it, slice]. */
export function promptAcross(editor, across, prompt) {
  const fields = { ...editor.clicks.placeOf(editor.task, editor.slice), view: null, across, prompt };
  const { currentClass } = editor;
  if (prompt.kind === "box") return suggest(editor, currentClass, fields);
  return reshape(editor, "hint", { ...fields, class_id: currentClass.id }, changesInWords(currentClass));
}

async function suggest(editor, of, fields) {
  if (!(await reshape(editor, "hint", { ...fields, class_id: of.id }, changesInWords(of)))) return;
  editor.useTool(recall().tool);
  const [worst] = editor.task.case.doubtful;
  if (worst !== undefined) editor.goTo(worst);
}

const changesInWords =
  ({ name }) =>
  (slices) =>
    slices.length
      ? `Suggested ${name} on ${rangesInWords(slices)}. Nothing is confirmed, and Undo takes it back.`
      : "The mask is as it was.";

export function pointAtMissing(editor) {
  const missing = missingClass(editor);
  editor.useClass(editor.task.labelMap.classes.indexOf(missing) + 1);
  editor.useTool("volume");
  editor.session.tell(`Scroll to the ${missing.name}, and drag a box around it.`);
}

export function denyMissing(editor) {
  const { id, name } = missingClass(editor);
  return reshape(editor, "absent", { class_id: id }, () => `Noted that there is no ${name}. Undo takes that back.`);
}
