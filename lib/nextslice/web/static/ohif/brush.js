// Painting with a mouse, pen or finger.
//
// Cornerstone's own brush is not round on an oblique slice, leaves gaps in a fast stroke, drops a second click
// on the same pixel, and has no undo. So these two tools only hold its place on the primary button.

import { cssColourOf } from "../../nextslice/static/common/colours.js";

export const BRUSH = "Paint";
export const ERASER = "Erase";

export function registerBrush(session, viewer) {
  for (const name of [BRUSH, ERASER]) {
    cornerstoneTools.addTool(
      class extends cornerstoneTools.BaseTool {
        static toolName = name;
      },
    );
  }

  const ring = document.body.appendChild(document.createElement("div"));
  ring.className = "ns-ring";
  let pointer = null;
  let stroke = null;

  const isOverImage = (event) => Boolean(viewer.viewport?.element.contains(event.target));
  const isArmed = () => session.canEdit && [BRUSH, ERASER].includes(session.state.tool);

  function placeRing() {
    ring.hidden = !(pointer && isArmed());
    if (ring.hidden) return;
    const { tool, size, value, drawing } = session.state;
    const width = size * Math.min(...drawing.spacing) * viewer.magnification;
    ring.style.cssText = `left: ${pointer.clientX}px; top: ${pointer.clientY}px; width: ${width}px`;
    ring.style.border = tool === ERASER ? "1.5px dashed white" : `1.5px solid ${cssColourOf(value)}`;
  }

  function extend(events) {
    const { tool, size, value, drawing } = session.state;
    for (const event of events) {
      const to = viewer.pixelAt(event);
      drawing.line(stroke.last ?? to, to, { size, value: tool === ERASER ? 0 : value });
      stroke.last = to;
    }
    viewer.repaint();
  }

  function finish() {
    stroke = null;
    session.endStroke();
  }

  document.addEventListener("pointerdown", (event) => {
    if (!isOverImage(event)) return;
    document.activeElement?.blur(); // a focused field would swallow the keys
    if (event.button !== 0 || !event.isPrimary || !isArmed()) return;
    event.preventDefault(); // no mouse events follow, so Cornerstone does not act as well
    viewer.viewport.element.setPointerCapture(event.pointerId);
    stroke = { pointerId: event.pointerId, slice: viewer.slice };
    session.beginStroke();
    extend([event]);
  });

  document.addEventListener("pointermove", (event) => {
    pointer = isOverImage(event) ? event : null;
    placeRing();
    if (stroke?.pointerId !== event.pointerId) return;
    // Scrolling ends a stroke, which would otherwise go on where it cannot be seen.
    if (!isArmed() || viewer.slice !== stroke.slice) return finish();
    const skipped = event.getCoalescedEvents?.() ?? [];
    extend(skipped.length ? skipped : [event]);
  });

  for (const type of ["pointerup", "pointercancel"]) {
    document.addEventListener(type, (event) => stroke?.pointerId === event.pointerId && finish());
  }
  document.documentElement.addEventListener("pointerleave", () => {
    pointer = null;
    placeRing();
  });
  session.subscribe(placeRing);
}
