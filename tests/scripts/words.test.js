import assert from "node:assert/strict";
import { test } from "node:test";
import { rangesInWords } from "../../lib/nextslice/web/static/common/words.js";
import { placeIn, queryOf } from "../../lib/nextslice/web/static/editor/address.js";

test("ranges leave no slice out", () => {
  assert.equal(rangesInWords([4]), "slice 4");
  assert.equal(rangesInWords([0, 1, 2, 5, 9, 10]), "slices 0 to 2, 5, 9 to 10");
});

test("an address leads back to its task", () => {
  const placeOf = (task) => placeIn(new URLSearchParams(queryOf(task)));
  assert.deepEqual(placeOf({ name: "a & b", index: 0, isChosen: true }), { name: "a & b", index: 0 });
  assert.deepEqual(placeOf({ name: "a", image: "request", index: 2 }), { image: "request" });
  assert.deepEqual(placeOf({ name: "a", isCase: true }), { image: "a" });
  assert.equal(placeOf(undefined), null);
});
