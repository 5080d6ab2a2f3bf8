// The table from tool to handler.
//
// `start(editor, point)` is called when a pointer goes down, and returns what to do as it `move`s and when it `end`s.
// Points are CSS pixels in the viewport. All that a tool which `edits` does in between is one step to undo.

import { removeIsland } from "./case.js";
import { floodFill, paintLine } from "./painting.js";

const SMALLEST_BOX_PX = 6;

function stroke(valueOf) {
  return (editor, start) => {
    let last = editor.pixelAt(start);
    const move = (point) => {
      const next = editor.pixelAt(point);
      editor.task.labelMap.paint(paintLine, last, next, { size: editor.size, value: valueOf(editor) });
      last = next;
    };
    move(start);
    return { move };
  };
}

/** It fills on release, so that the first finger of a pinch fills nothing. */
function fill(editor, point) {
  const pixel = editor.pixelAt(point);
  return { end: () => editor.task.labelMap.paint(floodFill, pixel, editor.value) };
}

/** A drag sets the box, and a click removes it. */
function box(editor, start) {
  const { labelMap, sample } = editor.task;
  const edgeAt = (point) =>
    editor.pixelAt(point).map((at, axis) => Math.min(sample.size[axis], Math.max(0, Math.round(at + 0.5))));
  const from = edgeAt(start);
  labelMap.setRegion(null);
  return {
    move(point) {
      const to = edgeAt(point);
      const isBox = [0, 1].every((n) => to[n] !== from[n] && Math.abs(point[n] - start[n]) >= SMALLEST_BOX_PX);
      const corner = (pick) => [pick(from[0], to[0]), pick(from[1], to[1])];
      labelMap.setRegion(isBox ? [...corner(Math.min), ...corner(Math.max)] : null);
    },
  };
}

/** A tool that changes the view by how far the pointer has moved since the last event. */
function byDragging(change) {
  return (editor, start) => {
    let last = start;
    return {
      move(point) {
        change(editor, [point[0] - last[0], point[1] - last[1]], start);
        last = point;
      },
    };
  };
}

function adjustWindow(editor, [across, down]) {
  const { width, level } = editor.window;
  editor.setWindow({ width: width * 2 ** (across / 200), level: level + (width * down) / 400 });
}

export const TOOLS = {
  brush: { label: "Brush", key: "b", cursor: "crosshair", edits: true, hasRing: true, start: stroke((e) => e.value) },
  eraser: { label: "Eraser", key: "e", cursor: "crosshair", edits: true, hasRing: true, start: stroke(() => 0) },
  fill: { label: "Fill", key: "f", cursor: "cell", edits: true, start: fill },
  box: { label: "Box", key: "o", cursor: "crosshair", edits: true, start: box },
  island: {
    label: "Remove an island: click a false part, and it goes from every slice",
    key: "i",
    cursor: "pointer",
    needsCase: true,
    start: (editor, point) => ({ end: () => removeIsland(editor, editor.pixelAt(point)) }),
  },
  pan: { label: "Pan", key: "p", cursor: "grab", start: byDragging((editor, by) => editor.viewport.pan(by)) },
  zoom: {
    label: "Zoom",
    key: "z",
    cursor: "zoom-in",
    start: byDragging((editor, [, down], start) => editor.zoom(2 ** (-down / 150), start)),
  },
  window: { label: "Window", key: "w", cursor: "move", start: byDragging(adjustWindow) },
};
