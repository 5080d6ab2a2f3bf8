import assert from "node:assert/strict";
import { test } from "node:test";
import { isBox, promptWithin } from "../../lib/nextslice/web/static/editor/prompts.js";

const REGION = [10, 10, 20, 20];
const points = (text) => text.split(" ").map((point) => point.split(",").map(Number));

test("a click that slips is no box, and a small box still is one", () => {
  const ends = points("9,0 9,9 -9,5 40,1 12,12 -40,5");
  assert.deepEqual(
    ends.map((end) => isBox([0, 0], end)),
    [false, false, false, false, true, true],
  );
});

test("a click outside the region is no prompt, and a scribble keeps its part inside", () => {
  assert.deepEqual(promptWithin(REGION, "add", points("19.6,15")), []);
  assert.deepEqual(promptWithin(REGION, "add", points("5,15 10.2,15")), points("10,15"));
});

test("a box is cut to the region, and one beside it is no prompt", () => {
  assert.deepEqual(promptWithin(REGION, "box", points("30,5 15,15")), points("19,10 15,15"));
  assert.deepEqual(promptWithin(REGION, "box", points("30,5 20,15")), []);
});
