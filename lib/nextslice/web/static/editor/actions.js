// All that a key or a button can do. This is the one key map of the annotator and OHIF. states.js says when.

import { authorName, mayWrite } from "../common/account.js";
import { isHasty } from "../common/settling.js";
import { accept, comeBack, sendTo } from "./answering.js";
import { goToDoubtful, isOpenCase } from "./case.js";
import { settleConflict } from "./conflicts.js";
import { denyMissing, dropEnd, markEnd, missingClass, pointAtMissing } from "./hints.js";
import { clearBox } from "./painting.js";
import { endHere, isRemovalNext, undoRemoval } from "./removals.js";
import { mayReopen, reopen, sign } from "./signing.js";
import { closePolygon, dropCorner } from "./sketching.js";
import { OWN, cellOf } from "./states.js";
import { TOOLS } from "./tools.js";
import { showVersions } from "./versions.js";

const ZOOM_STEP = 1.4;
/** The rows of the table whose actions leave the last notice standing. */
const QUIET_ROWS = ["tool", "setting", "look"];

const isShown = ({ task }) => Boolean(task);
const isStack = ({ task }) => task?.sample.size[2] > 1;
const mayDiscard = (isEdited) => !isEdited || confirm("Throw away your changes?");

function skip(editor) {
  const { session, task, slice, mask } = editor;
  if (!mayDiscard(mask.isEdited)) return;
  session.skip(slice);
  if (session.task === task) sendTo(editor, task.requested[0] ?? slice, `Slice ${slice} is skipped.`);
}

function canLeave({ task, session, trouble }) {
  if (session.task) return task || session.task.problem || session.trouble || trouble;
  return session.study.status && !session.queue.isAsking;
}

function leave({ session }) {
  if (mayDiscard(session.task?.isEdited)) session.leave();
}

function undo(editor) {
  if (isRemovalNext(editor)) undoRemoval(editor);
  else editor.edit((labelMap) => labelMap.undo());
}

/** A stroke that was made while the click waited goes first. */
function dropClick(editor) {
  const { clicks, task } = editor;
  if (task.labelMap.hasStepAfter(clicks.waiting.at(-1).edits)) return editor.edit((labelMap) => labelMap.undo());
  clicks.dropLast();
  editor.change({});
}

function dropClicks(editor) {
  editor.clicks.dropAll();
  editor.change({});
}

const clearing = (classOf) => (editor) => {
  const value = classOf(editor);
  editor.paintOnce((target) => clearBox(target, value, editor.task.labelMap.outerOf(value)), { isWatched: true });
};

/** To the next requested slice, or with -1 the one before, going round at the ends. */
const stepRequested = (label, key, direction) => ({
  label,
  keys: [key],
  row: "look",
  can: ({ task }) => task?.requested.length > 0,
  run(editor) {
    const ahead = direction > 0 ? editor.task.requested : editor.task.requested.toReversed();
    editor.goTo(ahead.find((index) => (index - editor.slice) * direction > 0) ?? ahead[0]);
  },
});

const scroll = (label, key, run) => ({ label, keys: [key], row: "look", can: isStack, run });

const resizeBrush = (label, key, direction) => ({
  label,
  keys: [key],
  row: "setting",
  run: (editor) => editor.growBrush(direction),
});

/** A button in one of the banners over the image. `can` and `run` take the session. */
const bannerButton = (can, run) => ({
  keys: [],
  row: "move",
  decides: true,
  can: ({ session }) => can(session),
  run(editor) {
    run(editor.session);
    editor.change({});
  },
});

const useTool = ([name, { label, key, can = () => true }]) => [
  name,
  {
    label,
    keys: [key],
    row: "tool",
    can,
    isOn: ({ tool }) => tool === name,
    run: (editor) => editor.useTool(name),
  },
];

const useClass = (value) => [
  `class${value}`,
  {
    label: `Class ${value}`,
    keys: [`${value}`],
    row: "setting",
    can: ({ task }) => value <= task?.labelMap.classes.length,
    run: (editor) => editor.useClass(value),
  },
];

/**
 * By name: the `keys`, its `row` in the table of states, whether it `can` be done, whether it `isOn`, and what to `run`.
 * Each takes the editor. An action that `decides` about a slice ignores held keys and double clicks. Without `can` it
 * needs a slice on screen.
 */
export const ACTIONS = {
  accept: { label: "Accept", keys: ["enter", "ctrl+enter"], row: "accept", decides: true, run: accept },
  skip: {
    label: "Skip for good",
    keys: ["s"],
    row: "decide",
    decides: true,
    can: ({ task, slice }) =>
      !task.isCase && !task.sample.is_blind && ![...task.sample.confirmed, ...task.sample.skipped].includes(slice),
    run: skip,
  },
  exact: {
    label: "Exact: you vouch for the edges. Otherwise the label is rough, and is checked when its case is finished",
    keys: ["shift+e"],
    row: "decide",
    can: ({ task }) => !task.isCase && !task.sample.is_blind,
    isOn: ({ task, slice }) => Boolean(task) && !task.isRough(slice),
    run(editor) {
      const { session, task, slice } = editor;
      task.roughness[slice] = !task.isRough(slice);
      session.work.save(task);
      editor.change({});
    },
  },
  leave: { label: "Next, without an answer", keys: ["n"], row: "move", decides: true, can: canLeave, run: leave },
  escape: {
    label: "Drop what is under way, or else go on",
    keys: ["esc"],
    row: "escape",
    decides: true,
    can: canLeave,
    run: leave,
  },
  back: {
    label: "Back",
    keys: ["backspace"],
    row: "move",
    decides: true,
    can: ({ task, session }) => !session.trail.isEmpty && (task || !session.task || session.task.problem),
    run: ({ session }) => session.back(),
  },
  takeBack: bannerButton(
    ({ queue }) => queue.end?.yours,
    (session) => session.takeBack(),
  ),
  takeOver: bannerButton(
    ({ task }) => task?.lease?.heldBy === authorName(),
    (session) => session.takeOver(),
  ),
  retryWrite: bannerButton(
    ({ outbox }) => outbox.setAside.length,
    ({ outbox }) => outbox.retry(),
  ),
  openWrite: bannerButton(
    ({ outbox, page }) => outbox.setAside[0]?.page === page,
    (session) => {
      const [write] = session.outbox.setAside;
      session.outbox.remove(write);
      session.reopen({ ...write, refusal: write.cause });
    },
  ),
  discardWrite: bannerButton(
    ({ outbox }) => outbox.setAside.length,
    ({ outbox }) => mayDiscard(true) && outbox.remove(outbox.setAside[0]),
  ),
  openOffer: bannerButton(
    ({ work }) => work.offers.length,
    (session) => session.reopen(session.work.offers[0]),
  ),
  discardOffer: bannerButton(
    ({ work }) => work.offers.length,
    ({ work }) => mayDiscard(true) && work.takeAway(work.offers[0]),
  ),
  history: {
    label: "History",
    keys: ["h"],
    row: "review",
    decides: true,
    can: ({ task }) => !task.sample.is_blind,
    run: (editor) => showVersions(editor, { name: editor.task.name, index: editor.slice }),
  },
  doubtful: { label: "Next doubtful slice", keys: ["d"], row: "look", can: isOpenCase, run: goToDoubtful },
  ends: {
    label: "The chosen class ends here: remove it beyond this slice",
    keys: ["l"],
    row: "end",
    decides: true,
    can: (editor) => isOpenCase(editor) && isStack(editor),
    run: endHere,
  },
  pointAtMissing: { keys: [], row: "decide", can: missingClass, run: pointAtMissing },
  denyMissing: { keys: [], row: "decide", decides: true, can: missingClass, run: denyMissing },
  sign: { label: "Sign the case", keys: ["g"], row: "sign", decides: true, can: isOpenCase, run: sign },
  reopen: { keys: [], row: "review", decides: true, can: mayReopen, run: reopen },
  ...Object.fromEntries(Object.entries(TOOLS).map(useTool)),
  smaller: resizeBrush("Smaller brush", "[", -1),
  larger: resizeBrush("Larger brush", "]", 1),
  undo: {
    label: "Undo",
    keys: ["ctrl+z"],
    row: "undo",
    can: (editor) => editor.task.labelMap.canUndo || isRemovalNext(editor),
    run: undo,
  },
  redo: {
    label: "Redo",
    keys: ["ctrl+y", "ctrl+shift+z"],
    row: "redo",
    can: ({ task }) => task.labelMap.canRedo,
    run: (editor) => editor.edit((labelMap) => labelMap.redo()),
  },
  clear: { label: "Clear", keys: ["x"], row: "clear", run: clearing(() => 0) },
  clearClass: { label: "Clear the chosen class", keys: ["shift+x"], row: "clear", run: clearing(({ value }) => value) },
  lock: {
    label: "Lock the chosen class, so that no tool changes it",
    keys: ["u"],
    row: "setting",
    isOn: ({ locked, currentClass }) => locked.has(currentClass?.id),
    run: (editor) => editor.toggleLock(editor.currentClass),
  },
  outlines: {
    label: "Show outlines only",
    keys: ["j"],
    row: "look",
    isOn: ({ showsOutlinesOnly }) => showsOutlinesOnly,
    run: (editor) => editor.change({ showsOutlinesOnly: !editor.showsOutlinesOnly, hidesMask: false }),
  },
  hide: {
    label: "Hide the mask",
    keys: ["m"],
    row: "look",
    isOn: ({ hidesMask }) => hidesMask,
    run: (editor) => editor.change({ hidesMask: !editor.hidesMask }),
  },
  zoomIn: { label: "Zoom in", keys: ["+", "="], row: "setting", run: (editor) => editor.zoom(ZOOM_STEP) },
  zoomOut: { label: "Zoom out", keys: ["-"], row: "setting", run: (editor) => editor.zoom(1 / ZOOM_STEP) },
  reset: { label: "Reset the view", keys: ["r"], row: "setting", run: (editor) => editor.resetView() },
  channel: {
    label: "Next channel",
    keys: ["c"],
    row: "look",
    can: ({ task, slice }) => slice !== null && task.sample.windows.length > 1,
    run: (editor) => editor.goTo(editor.slice, (editor.channel + 1) % editor.task.sample.windows.length),
  },
  before: scroll("Slice before", "up", (editor) => editor.step(-1)),
  after: scroll("Slice after", "down", (editor) => editor.step(1)),
  first: scroll("First slice", "home", (editor) => editor.goTo(0)),
  last: scroll("Last slice", "end", (editor) => editor.goTo(Infinity)),
  previousRequested: stepRequested("Previous requested slice", ",", -1),
  nextRequested: stepRequested("Next requested slice", ".", 1),
  ...Object.fromEntries([1, 2, 3, 4, 5, 6, 7, 8, 9].map(useClass)),
};

/** What the table of states runs in an action's place. One that `needsAction` runs only where that action `can`. */
const SUBSTITUTES = {
  settle: { needsAction: true, run: settleConflict },
  comeBack: { can: ({ task }) => mayWrite && (!task.isSigned || task.isEdited), run: comeBack },
  /** From a slice that did not load, to the requested one. */
  retreat: {
    can: ({ task, trouble }) => task && trouble && !task.case,
    run: (editor) => sendTo(editor, editor.task.index, null),
  },
  /** For a slice that can no longer be shown. */
  sendWork: { can: ({ session }) => session.task?.isEdited, run: ({ session }) => session.answer() },
  sayUnfinished: { run: ({ session }) => session.tell("Nothing was confirmed, as you were still drawing.") },
  sayPending: {
    needsAction: true,
    run: ({ session }) => session.tell("Your click has no answer yet. Wait for it, or drop it with Esc."),
  },
  closePolygon: { run: closePolygon },
  dropGesture: { run: (editor) => editor.cancelDrag() },
  dropPolygon: { run: (editor) => editor.change({ sketch: null }) },
  dropCorner: { run: dropCorner },
  dropClick: { run: dropClick },
  dropClicks: { run: dropClicks },
  markEnd: { can: ({ isLoading }) => !isLoading, run: markEnd },
  dropEnd: { run: dropEnd },
  dropPointing: { run: (editor) => editor.change({ pointing: null }) },
};

/** The function that an action runs in this state, or null. */
function effectOf(editor, name, state) {
  const action = ACTIONS[name];
  const cell = cellOf(action.row, state);
  if (!cell) return null;
  const effect = cell === OWN ? action : SUBSTITUTES[cell];
  const can = (effect.needsAction ? action.can : effect.can) ?? isShown;
  return can(editor) ? effect.run : null;
}

export const canRun = (editor, name, state = editor.state) => Boolean(effectOf(editor, name, state));

/** Do what the table says. `event` is the key or the click, if there was one. */
export function runAction(editor, name, event) {
  const { row, decides } = ACTIONS[name];
  const run = effectOf(editor, name, editor.state);
  if (!run || (decides && event && isHasty(event))) return;
  if (!QUIET_ROWS.includes(row)) editor.session.tell(null);
  run(editor, event?.timeStamp ?? performance.now());
}
