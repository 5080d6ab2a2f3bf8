// The table from tool to handler.
//
// `start(editor, point, { isReversed })` is called when a pointer goes down, and returns what to do as it `move`s and
// when it `end`s. Points are CSS pixels in the viewport, and `isReversed` says that Shift or Alt is held. All that a
// tool which `edits` does in between is one step to undo. One that `sketches` shows a line, and edits when it ends.

import { canPoint, pointAt } from "./hints.js";
import { floodFill, paintLine } from "./painting.js";
import { removeIsland } from "./removals.js";
import { lasso, pointOrBox, pointOrScribble, polygon } from "./sketching.js";

const SMALLEST_BOX_PX = 6;

function stroke(editor, start, settings) {
  let last = editor.pixelAt(start);
  const move = (point) => {
    const next = editor.pixelAt(point);
    editor.task.labelMap.paint(paintLine, last, next, { size: editor.size, ...settings });
    last = next;
  };
  move(start);
  return { move };
}

/** A brush that takes only the shades near the one that it began on. */
function thresholdStroke(editor, start) {
  const { values, tolerance, task } = editor;
  const [columns, rows] = task.sample.size;
  const [column, row] = editor.pixelAt(start).map(Math.round);
  if (!values || column < 0 || column >= columns || row < 0 || row >= rows) return {};
  const [low, high] = editor.greyWindow.range(editor.ownWindow);
  const count = values.length / (columns * rows);
  const first = [...values.subarray(count * (row * columns + column)).subarray(0, count)];
  const takes = (at) =>
    first.every((own, n) => Math.abs(values[count * at + n] - own) <= (tolerance / 100) * (high - low));
  return stroke(editor, start, { value: editor.value, takes });
}

/** It fills on release, so that the first finger of a pinch fills nothing. */
function fill(editor, point) {
  const pixel = editor.pixelAt(point);
  return { end: () => editor.task.labelMap.paint(floodFill, pixel, editor.value) };
}

function island(editor, point) {
  const pixel = editor.pixelAt(point);
  return { end: () => removeIsland(editor, pixel) };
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

const CLICK = { cursor: "crosshair", sketches: true, isClick: true, usesClass: true };
const BRUSH = { cursor: "crosshair", edits: true, hasRing: true };
const SHAPE = { cursor: "crosshair", sketches: true, usesClass: true };

export const TOOLS = {
  add: { ...CLICK, label: "Add: click a structure, or drag a box around it", key: "a", start: pointOrBox },
  remove: { ...CLICK, label: "Remove: click or scribble on a false part", key: "q", start: pointOrScribble(false) },
  scribble: { ...CLICK, label: "Scribble on a structure to add it", key: "k", start: pointOrScribble(true) },
  volume: {
    ...CLICK,
    label: "Box in 3D: drag a box around a structure, and mark its two ends",
    key: "shift+a",
    can: canPoint,
    start: pointAt,
  },
  brush: {
    ...BRUSH,
    label: "Brush",
    key: "b",
    usesClass: true,
    start: (editor, point) => stroke(editor, point, { value: editor.value }),
  },
  eraser: { ...BRUSH, label: "Eraser", key: "e", start: (editor, point) => stroke(editor, point, { value: 0 }) },
  threshold: {
    ...BRUSH,
    label: "Threshold brush: paints only shades like the one that it starts on",
    key: "t",
    usesClass: true,
    start: thresholdStroke,
  },
  lasso: { ...SHAPE, label: "Lasso: drag around an area", key: "v", start: lasso },
  polygon: { ...SHAPE, label: "Polygon: click its corners, and the first one again", key: "y", start: polygon },
  fill: { label: "Fill", key: "f", cursor: "cell", edits: true, usesClass: true, start: fill },
  box: { label: "Region: answer for only a part of the slice", key: "o", cursor: "crosshair", edits: true, start: box },
  island: { label: "Remove an island", key: "i", cursor: "pointer", sketches: true, start: island },
  pan: { label: "Pan", key: "p", cursor: "grab", start: byDragging((editor, by) => editor.viewport.pan(by)) },
  zoom: {
    label: "Zoom",
    key: "z",
    cursor: "zoom-in",
    start: byDragging((editor, [, down], start) => editor.zoom(2 ** (-down / 150), start)),
  },
  window: { label: "Window", key: "w", cursor: "move", start: byDragging(adjustWindow) },
};
