// The tools that show a line first and edit afterwards. tools.js says how they are called.
//
// `editor.sketch` is that line: its `points` as [column, row], and whether it `removes` and `isClosed`.

import { fillPolygon } from "./painting.js";
import { cornersOf, isBox, promptWithin } from "./prompts.js";

/** A pointer that moves less has clicked. */
const CLICK_PX = 8;
const DOUBLE_CLICK_MS = 400;

const isNear = (first, second) => Math.hypot(first[0] - second[0], first[1] - second[1]) < CLICK_PX;

let lastClick = null;

function isSecondOfDoubleClick(point) {
  const before = lastClick;
  lastClick = { point, time: performance.now() };
  return Boolean(before) && lastClick.time - before.time < DOUBLE_CLICK_MS && isNear(point, before.point);
}

/** Follow a drag, showing what `shapeOf` makes of its points. `finish` gets those, or one point for a click. */
function traced(editor, start, shapeOf, finish) {
  const points = [editor.pixelAt(start)];
  let hasMoved = false;
  return {
    move(point) {
      points.push(editor.pixelAt(point));
      hasMoved ||= !isNear(point, start);
      if (hasMoved) editor.sketch = shapeOf(points);
    },
    end() {
      editor.sketch = null;
      if (hasMoved || !isSecondOfDoubleClick(start)) finish(hasMoved ? points : points.slice(0, 1));
    },
  };
}

function send(editor, kind, points) {
  const { region } = editor.mask;
  const [columns, rows] = editor.task.sample.size;
  const pixels = promptWithin(region ?? [0, 0, columns, rows], kind, points);
  if (pixels.length) editor.clicks.send(kind, pixels);
  else if (region) editor.session.tell("That is outside the box. Only what is inside it is answered.");
}

export const pointOrScribble =
  (adds) =>
  (editor, start, { isReversed }) => {
    const removes = adds === isReversed;
    const finish = (points) => send(editor, removes ? "remove" : "add", points);
    return traced(editor, start, (points) => ({ points, removes }), finish);
  };

export function pointOrBox(editor, start, keys) {
  if (keys.isReversed) return pointOrScribble(true)(editor, start, keys);
  return boxOrPoint(editor, start, (kind, points) => send(editor, kind, points));
}

/** `finish` gets "box" with two corners, or "add" with one point. */
export function boxOrPoint(editor, start, finish) {
  const first = editor.pixelAt(start);
  /** The opposite corner, while the drag is more than a click that has slipped. */
  let last = null;
  return {
    move(point) {
      last = isBox(start, point) ? editor.pixelAt(point) : null;
      editor.sketch = last && { points: cornersOf(first, last), isClosed: true };
    },
    end() {
      editor.sketch = null;
      if (last) finish("box", [first, last]);
      else if (!isSecondOfDoubleClick(start)) finish("add", [first]);
    },
  };
}

function fillShape(editor, { points, removes }, options) {
  editor.paintOnce((target) => fillPolygon(target, points, removes ? 0 : editor.value), options);
}

export function lasso(editor, start, { isReversed: removes }) {
  const shapeOf = (points) => ({ points, removes, isClosed: true });
  return traced(editor, start, shapeOf, (points) => fillShape(editor, shapeOf(points), { isWatched: true }));
}

/** Fill the polygon under way, as far as it has come. */
export function closePolygon(editor) {
  const { sketch } = editor;
  editor.sketch = null;
  fillShape(editor, sketch);
}

export function dropCorner(editor) {
  const points = editor.sketch.points.slice(0, -1);
  editor.change({ sketch: points.length ? { ...editor.sketch, points } : null });
}

export function polygon(editor, start, { isReversed }) {
  return {
    end() {
      const { points, removes } = editor.sketch ?? { points: [], removes: isReversed };
      const first =
        points[0] && editor.viewport.matrix.transformPoint({ x: points[0][0] + 0.5, y: points[0][1] + 0.5 });
      const closes = isSecondOfDoubleClick(start) || (first && isNear(start, [first.x, first.y]));
      if (!closes) editor.change({ sketch: { points: [...points, editor.pixelAt(start)], removes, hasCorners: true } });
      else if (points.length > 2) closePolygon(editor);
    },
  };
}
