import assert from "node:assert/strict";
import { test } from "node:test";
import { crc32 } from "../../lib/nextslice/web/static/editor/crc32.js";
import { LabelMap } from "../../lib/nextslice/web/static/editor/label-map.js";
import { islandAt } from "../../lib/nextslice/web/static/editor/painting.js";
import { fromRuns, toRuns } from "../../lib/nextslice/web/static/editor/runs.js";
import { withEdits } from "../../lib/nextslice/web/static/editor/volumes.js";

const STEPS = [
  [10, 0, 0],
  [0, -10, 0],
  [0, 0, 20],
];
const LIVER = { id: "liver", parent: null };
const TUMOUR = { id: "tumour", parent: "liver" };

function rowOf(...pixels) {
  const labelMap = new LabelMap({ size: [pixels.length, 1], steps: STEPS });
  labelMap.setClasses({ revision: 1, classes: [LIVER, TUMOUR] });
  labelMap.load(0, Uint8Array.from(pixels), { base: 1, isPrediction: true, region: null });
  return labelMap;
}

function paint(labelMap, at, value) {
  labelMap.begin(0);
  labelMap.paint(({ set, byHand }) => (byHand[at] = set(at, value)));
  labelMap.end();
}

const pixelsOf = (labelMap) => [...labelMap.get(0).pixels];

test("the hash is zlib's", () => {
  assert.equal(crc32(new TextEncoder().encode("123456789")), 0xcbf43926);
});

test("a slice's hash follows strokes, Undo and a new order of the classes", () => {
  const labelMap = rowOf(0, 1, 2);
  const hashes = [];
  for (const change of [
    () => {},
    () => paint(labelMap, 0, 2),
    () => labelMap.undo(),
    () => labelMap.setClasses({ revision: 2, classes: [TUMOUR, LIVER] }),
  ]) {
    change();
    hashes.push(labelMap.hashOf(0));
  }
  assert.deepEqual(
    hashes,
    [
      [0, 1, 2],
      [2, 1, 2],
      [0, 1, 2],
      [0, 2, 1],
    ].map(crc32),
  );
});

test("a removal on the server reaches an edited slice and its history, and spares the strokes", () => {
  const labelMap = rowOf(0, 0, 1, 1);
  paint(labelMap, 0, 2);
  labelMap.merge(0, { pixels: Uint8Array.of(0, 0, 0, 0), base: 2 });
  assert.deepEqual(pixelsOf(labelMap), [2, 0, 0, 0]);
  labelMap.undo();
  assert.deepEqual(pixelsOf(labelMap), [0, 0, 0, 0]);
  assert.deepEqual(labelMap.edited, []);
});

test("a step keeps its place in time through Undo and Redo", () => {
  const labelMap = rowOf(0, 0);
  paint(labelMap, 0, 1);
  const { edits } = labelMap;
  paint(labelMap, 1, 1);
  labelMap.undo();
  assert.equal(labelMap.hasStepAfter(edits), false);
  labelMap.redo();
  assert.equal(labelMap.hasStepAfter(edits), true);
});

test("an island is joined by its corners, and is of one class", () => {
  assert.deepEqual(islandAt(Uint8Array.of(1, 0, 0, 1, 2, 1, 0, 0), 4, [0, 0]), [0, 5]);
});

test("runs give the mask back", () => {
  const pixels = Uint8Array.of(0, 0, 255, 1, 1, 0);
  assert.deepEqual(fromRuns(toRuns(pixels)), pixels);
});

test("volumes count unsent edits, and a class holds those inside it", () => {
  const edits = [{ before: [1, 0, 0], after: [1, 2, 2] }];
  const sizes = withEdits({ voxels: [5, 0], ml: [10, 0] }, edits, [LIVER, TUMOUR], STEPS);
  assert.deepEqual(sizes, { voxels: [7, 2], ml: [14, 4] });
});
