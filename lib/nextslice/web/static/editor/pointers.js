// Turns the mouse, a pen and fingers into tools' drags, pinches and scrolling.
//
// One finger uses the tool, until a pen has been seen; from then on it pans. Two fingers zoom and pan. Touches are
// taken for a palm, and ignored, if they are wide or the pen is near.

import { isHasty } from "../common/settling.js";
import { runAction } from "./actions.js";

/** By `PointerEvent.button`: the middle one, the right one, and a pen's eraser. The left one uses the chosen tool. */
const BUTTON_TOOLS = { 1: "pan", 2: "window", 5: "eraser" };
const PALM_PX = 70;
const PEN_NEAR_MS = 1000;
const WHEEL_LIMIT = 100;

const isPalm = ({ width, height }) => Math.max(width, height) > PALM_PX;

/** It listens on the document, since OHIF replaces its viewport's element. */
export function watchPointers(editor) {
  const fingers = new Map();
  let dragging = null;
  let penSeenAt = null;

  const isOverImage = ({ target }) => Boolean(editor.task && editor.viewport.element?.contains(target));
  const listen = (type, handler) => document.addEventListener(type, handler, { capture: true, passive: false });

  function pointOf({ clientX, clientY }) {
    const { left, top } = editor.viewport.element.getBoundingClientRect();
    return [clientX - left, clientY - top];
  }

  function cancelTouchDrag() {
    if (dragging?.pointerType !== "touch") return;
    dragging = null;
    editor.cancelDrag();
  }

  function notePen({ pointerType, timeStamp }) {
    if (pointerType !== "pen") return;
    penSeenAt = timeStamp;
    fingers.clear();
    cancelTouchDrag();
  }

  /** The tool that a new touch starts, if any. */
  function toolOfTouch(event) {
    const isPenNear = penSeenAt !== null && event.timeStamp - penSeenAt < PEN_NEAR_MS;
    if (isPalm(event) || isPenNear || (dragging && dragging.pointerType !== "touch")) return null;
    fingers.set(event.pointerId, pointOf(event));
    if (fingers.size === 1) return penSeenAt === null ? editor.tool : "pan";
    cancelTouchDrag();
    return null;
  }

  function pinch(event) {
    const measure = () => {
      const [[x1, y1], [x2, y2]] = fingers.values();
      return { middle: [(x1 + x2) / 2, (y1 + y2) / 2], span: Math.max(1, Math.hypot(x2 - x1, y2 - y1)) };
    };
    const before = measure();
    fingers.set(event.pointerId, pointOf(event));
    const { middle, span } = measure();
    editor.viewport.pan(middle.map((at, axis) => at - before.middle[axis]));
    editor.zoom(span / before.span, middle);
  }

  listen("pointerdown", (event) => {
    notePen(event);
    if (!isOverImage(event)) return;
    event.preventDefault(); // no mouse events follow, so Cornerstone does not act as well
    document.activeElement?.blur(); // a focused field would swallow the keys
    const { pointerType, button } = event;
    const tool = pointerType === "touch" ? toolOfTouch(event) : button ? BUTTON_TOOLS[button] : editor.tool;
    if (!tool || dragging || isHasty(event)) return;
    editor.viewport.element.setPointerCapture(event.pointerId);
    dragging = event;
    editor.startDrag(tool, pointOf(event), { isReversed: event.shiftKey || event.altKey });
  });

  listen("pointermove", (event) => {
    notePen(event);
    if (!editor.task) return;
    if (event.pointerType !== "touch") editor.maskLayer.point(isOverImage(event) ? pointOf(event) : null);
    if (fingers.has(event.pointerId)) {
      if (isPalm(event)) return lift(event, true);
      if (fingers.size > 1) return pinch(event);
      fingers.set(event.pointerId, pointOf(event));
    }
    if (event.pointerId !== dragging?.pointerId) return;
    const skipped = event.getCoalescedEvents?.() ?? [];
    for (const step of skipped.length ? skipped : [event]) editor.moveDrag(pointOf(step));
  });

  /** A touch that was withdrawn, by the system or for being a palm, leaves no mark. */
  function lift(event, isWithdrawn) {
    fingers.delete(event.pointerId);
    if (event.pointerId !== dragging?.pointerId) return;
    if (isWithdrawn) cancelTouchDrag();
    dragging = null;
    editor.endDrag();
  }

  listen("pointerup", (event) => lift(event, false));
  listen("pointercancel", (event) => lift(event, true));
  listen("contextmenu", (event) => isOverImage(event) && event.preventDefault());
  document.documentElement.addEventListener("pointerleave", () => editor.maskLayer.point(null));

  // A touchpad's pinch arrives as the wheel with Control. Some systems turn the wheel sideways with Shift.
  listen("wheel", (event) => {
    if (!isOverImage(event)) return;
    event.preventDefault();
    event.stopPropagation();
    const delta = event.deltaY || (event.shiftKey ? event.deltaX : 0);
    const turn = Math.min(WHEEL_LIMIT, Math.max(-WHEEL_LIMIT, delta));
    if (!turn) return;
    if (event.shiftKey || event.altKey) editor.growBrush(-Math.sign(turn));
    else if (editor.session.wholeVolumes && !event.ctrlKey) runAction(editor, turn > 0 ? "after" : "before");
    else editor.zoom(2 ** (-turn / 300), pointOf(event));
  });
}
