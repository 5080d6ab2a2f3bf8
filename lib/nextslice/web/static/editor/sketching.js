// The tools that show a line first and edit afterwards. tools.js says how they are called.
//
// `editor.sketch` is that line: its `points` as [column, row], and whether it `removes` and `isClosed`.

import { fillPolygon } from "./painting.js";

/** A pointer that moves less has clicked. */
const CLICK_PX = 8;
const DOUBLE_CLICK_MS = 400;
const MAX_POINTS = 500;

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
  const [columns, rows] = editor.task.sample.size;
  const isInside = ([x, y]) => x >= 0 && y >= 0 && x < columns && y < rows;
  const step = Math.ceil(points.length / MAX_POINTS);
  let pixels = points.filter((_, n) => n % step === 0).map((point) => point.map(Math.round));
  if (kind === "box") pixels = pixels.map(([x, y]) => [clamp(x, columns), clamp(y, rows)]);
  if (pixels.some(isInside)) editor.clicks.send(kind, pixels.filter(isInside));
}

const clamp = (at, count) => Math.min(count - 1, Math.max(0, at));

export const pointOrScribble =
  (adds) =>
  (editor, start, { isReversed }) => {
    const removes = adds === isReversed;
    const finish = (points) => send(editor, removes ? "remove" : "add", points);
    return traced(editor, start, (points) => ({ points, removes }), finish);
  };

/** A box's four corners, from two opposite ones. */
export const cornersOf = (first, last) => [first, [last[0], first[1]], last, [first[0], last[1]]];

export function pointOrBox(editor, start, keys) {
  if (keys.isReversed) return pointOrScribble(true)(editor, start, keys);
  const frame = (points) => ({ points: cornersOf(points[0], points.at(-1)), isClosed: true });
  const finish = (points) =>
    points[1] ? send(editor, "box", [points[0], points.at(-1)]) : send(editor, "add", points);
  return traced(editor, start, frame, finish);
}

function fillShape(editor, { points, removes }) {
  editor.paintOnce((target) => fillPolygon(target, points, removes ? 0 : editor.value));
}

export function lasso(editor, start, { isReversed: removes }) {
  const shapeOf = (points) => ({ points, removes, isClosed: true });
  return traced(editor, start, shapeOf, (points) => fillShape(editor, shapeOf(points)));
}

/** Fill the polygon under way, as far as it has come. */
export function closePolygon(editor) {
  const { sketch } = editor;
  editor.sketch = null;
  fillShape(editor, sketch);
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
