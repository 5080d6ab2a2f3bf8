// All that a key or a button can do, and when. This is the one key map of the annotator and OHIF.

import { unsettle } from "../common/settling.js";
import { slicesInWords } from "../common/words.js";
import * as cases from "./case.js";
import { reasonOf } from "./messages.js";
import { clearBox } from "./painting.js";
import { closePolygon } from "./sketching.js";
import { TOOLS } from "./tools.js";
import { showVersions } from "./versions.js";

const ZOOM_STEP = 1.4;

const isShown = ({ task }) => Boolean(task);
const isStack = ({ task }) => task?.sample.size[2] > 1;
const mayDiscard = (isEdited) => !isEdited || confirm("Throw away your changes?");

/** The tasks whose annotator has been told once that they drew beside the requested slices. */
const warned = new WeakSet();

/** Go to a slice that has to be looked at before the answer can be sent. */
function sendTo(editor, slice, why) {
  editor.goTo(slice);
  editor.session.tell(why);
  unsettle();
}

/** The server confirms whichever slices are sent, so an oversight has to be caught here. */
function accept(editor) {
  const { session, task } = editor;
  if (!task) return session.answer();
  if (editor.sketch?.hasCorners) return closePolygon(editor);
  if (task.case) return cases.confirmAndGoOn(editor);
  const { requested, extra, seen, labelMap, confirmsEdited } = task;
  const unseen = requested.find((slice) => !seen.has(slice));
  const drewOnlyElsewhere = requested.length && extra.length && extra.length === labelMap.edited.length;
  // Work on a case that has been signed meanwhile is still sent, and kept as a conflict.
  if (task.isSigned) return task.isEdited ? session.answer() : session.tell(reasonOf(editor));
  if (!editor.canEdit) return sendTo(editor, task.index, null);
  if (unseen !== undefined) return sendTo(editor, unseen, `Slice ${unseen} is requested too. Check it first.`);
  if (drewOnlyElsewhere && !confirmsEdited && !warned.has(task)) {
    warned.add(task);
    const advice = `The request is for ${slicesInWords(requested)}. If no change is needed there, submit again.`;
    return sendTo(editor, requested[0], `You drew only on ${slicesInWords(extra)}. ${advice}`);
  }
  return session.answer();
}

function skip(editor) {
  const { session, task, slice, mask } = editor;
  if (!mayDiscard(mask.isEdited)) return;
  session.skip(slice);
  if (session.task === task) sendTo(editor, task.requested[0] ?? slice, `Slice ${slice} is skipped.`);
}

/** To the next requested slice, or with -1 the one before, going round at the ends. */
const stepRequested = (label, key, direction) => ({
  label,
  keys: [key],
  can: ({ task }) => task?.requested.length > 0,
  run(editor) {
    const ahead = direction > 0 ? editor.task.requested : editor.task.requested.toReversed();
    editor.goTo(ahead.find((index) => (index - editor.slice) * direction > 0) ?? ahead[0]);
  },
});

const resizeBrush = (label, key, sign) => ({
  label,
  keys: [key],
  run: (editor) => editor.growBrush(sign),
});

const useTool = ([name, { label, key }]) => [
  name,
  {
    label,
    keys: [key],
    can: () => true,
    isOn: ({ tool }) => tool === name,
    run: (editor) => editor.useTool(name),
  },
];

const useClass = (value) => [
  `class${value}`,
  {
    label: `Class ${value}`,
    keys: [`${value}`],
    can: ({ task }) => value <= task?.labelMap.classes.length,
    run: (editor) => editor.useClass(value),
  },
];

/**
 * By name: the `keys`, whether it `can` be done now, whether it `isOn`, and what to `run`. Each takes the editor.
 * An action that `decides` about a slice ignores held keys and double clicks. Without `can` it needs a slice on screen.
 */
export const ACTIONS = {
  accept: {
    label: "Accept",
    keys: ["enter", "ctrl+enter"],
    decides: true,
    can: ({ task, isBusy, trouble, session, clicks }) =>
      task
        ? !clicks.waiting.length && (!isBusy || (trouble && !task.case)) && (!task.case?.signed || task.isEdited)
        : session.task?.problem && session.task.isEdited,
    run: accept,
  },
  skip: {
    label: "Skip for good",
    keys: ["s"],
    decides: true,
    can: ({ canEdit, task, slice }) =>
      canEdit &&
      !task.case &&
      !task.sample.is_blind &&
      ![...task.sample.confirmed, ...task.sample.skipped].includes(slice),
    run: skip,
  },
  leave: {
    label: "Next, without an answer",
    keys: ["n", "esc"],
    decides: true,
    can: ({ task, session, trouble }) =>
      session.task ? task || session.task.problem || session.trouble || trouble : session.status && !session.isAsking,
    run: (editor) =>
      editor.sketch ? editor.cancelDrag() : mayDiscard(editor.session.task?.isEdited) && editor.session.leave(),
  },
  back: {
    label: "Back",
    keys: ["backspace"],
    decides: true,
    can: ({ task, session }) => session.canGoBack && (task || !session.task || session.task.problem),
    run: ({ session }) => session.back(),
  },
  takeBack: { keys: [], decides: true, can: ({ session }) => session.end?.yours, run: (e) => e.session.takeBack() },
  history: {
    label: "History",
    keys: ["h"],
    decides: true,
    can: ({ mask, task }) => mask && !task.sample.is_blind,
    run: (editor) => showVersions(editor, { name: editor.task.name, index: editor.slice }),
  },
  doubtful: { label: "Next doubtful slice", keys: ["d"], can: cases.isOpenCase, run: cases.goToDoubtful },
  ends: {
    label: "The chosen class ends here: remove it beyond this slice",
    keys: ["l"],
    decides: true,
    can: (editor) => cases.isOpenCase(editor) && isStack(editor),
    run: cases.endHere,
  },
  sign: { label: "Sign the case", keys: ["g"], decides: true, can: cases.isOpenCase, run: cases.sign },
  reopen: { keys: [], decides: true, can: ({ task }) => task?.case?.signed, run: cases.reopen },
  ...Object.fromEntries(Object.entries(TOOLS).map(useTool)),
  smaller: resizeBrush("Smaller brush", "[", -1),
  larger: resizeBrush("Larger brush", "]", 1),
  undo: {
    label: "Undo",
    keys: ["ctrl+z"],
    can: (editor) => editor.task?.labelMap.canUndo || (cases.isOpenCase(editor) && cases.lastRemoval(editor)),
    run: (editor) =>
      editor.task.labelMap.canUndo ? editor.edit((labelMap) => labelMap.undo()) : cases.undoRemoval(editor),
  },
  redo: {
    label: "Redo",
    keys: ["ctrl+y", "ctrl+shift+z"],
    can: ({ task }) => task?.labelMap.canRedo,
    run: (editor) => editor.edit((labelMap) => labelMap.redo()),
  },
  clear: {
    label: "Clear",
    keys: ["x"],
    can: ({ canEdit }) => canEdit,
    run: (editor) => editor.paintOnce(clearBox),
  },
  clearClass: {
    label: "Clear the chosen class",
    keys: ["shift+x"],
    can: ({ canEdit }) => canEdit,
    run: (editor) => editor.paintOnce(clearBox, editor.value, editor.task.labelMap.outerOf(editor.value)),
  },
  lock: {
    label: "Lock the chosen class, so that no tool changes it",
    keys: ["u"],
    isOn: ({ locked, currentClass }) => locked.has(currentClass?.id),
    run: (editor) => editor.toggleLock(editor.currentClass),
  },
  outlines: {
    label: "Show outlines only",
    keys: ["j"],
    isOn: ({ showsOutlinesOnly }) => showsOutlinesOnly,
    run: (editor) => editor.change({ showsOutlinesOnly: !editor.showsOutlinesOnly, hidesMask: false }),
  },
  hide: {
    label: "Hide the mask",
    keys: ["m"],
    isOn: ({ hidesMask }) => hidesMask,
    run: (editor) => editor.change({ hidesMask: !editor.hidesMask }),
  },
  zoomIn: { label: "Zoom in", keys: ["+", "="], run: (editor) => editor.zoom(ZOOM_STEP) },
  zoomOut: { label: "Zoom out", keys: ["-"], run: (editor) => editor.zoom(1 / ZOOM_STEP) },
  reset: { label: "Reset the view", keys: ["r"], run: (editor) => editor.resetView() },
  channel: {
    label: "Next channel",
    keys: ["c"],
    can: ({ task, slice }) => slice !== null && task.sample.windows.length > 1,
    run: (editor) => editor.goTo(editor.slice, (editor.channel + 1) % editor.task.sample.windows.length),
  },
  before: { label: "Slice before", keys: ["up"], can: isStack, run: (editor) => editor.step(-1) },
  after: { label: "Slice after", keys: ["down"], can: isStack, run: (editor) => editor.step(1) },
  first: { label: "First slice", keys: ["home"], can: isStack, run: (editor) => editor.goTo(0) },
  last: { label: "Last slice", keys: ["end"], can: isStack, run: (editor) => editor.goTo(Infinity) },
  previousRequested: stepRequested("Previous requested slice", ",", -1),
  nextRequested: stepRequested("Next requested slice", ".", 1),
  ...Object.fromEntries([1, 2, 3, 4, 5, 6, 7, 8, 9].map(useClass)),
};

export const canRun = (editor, name) => Boolean((ACTIONS[name].can ?? isShown)(editor));

/** Run an action if it can be done. A stroke under way ends first if the action decides about it. */
export function runAction(editor, name) {
  if (!canRun(editor, name)) return;
  if (ACTIONS[name].decides) editor.endDrag();
  ACTIONS[name].run(editor);
}
