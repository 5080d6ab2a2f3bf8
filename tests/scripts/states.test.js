import assert from "node:assert/strict";
import { test } from "node:test";
import { OWN, STATES, TABLE, cellOf, stateOf } from "../../lib/nextslice/web/static/editor/states.js";

const statesWhere = (row, cell) => STATES.filter((state) => cellOf(row, state) === cell);

test("every row says what happens in every state", () => {
  for (const [row, cells] of Object.entries(TABLE)) assert.equal(cells.length, STATES.length, row);
});

test("only a mask at rest can be accepted or signed", () => {
  assert.deepEqual(statesWhere("accept", OWN), ["drawing"]);
  assert.deepEqual(statesWhere("sign", OWN), ["drawing"]);
});

test("nothing acts under a dialog", () => {
  for (const row of Object.keys(TABLE)) assert.equal(cellOf(row, "dialog"), null, row);
});

test("while something is under way, Undo and Esc drop it rather than an edit or the slice", () => {
  for (const state of ["gesture", "polygon", "waiting", "pointing"]) {
    for (const row of ["undo", "escape"]) assert.match(cellOf(row, state), /^drop/);
  }
});

test("a pending click outranks a slice that loads, and a dialog outranks all", () => {
  assert.equal(stateOf({}), "drawing");
  assert.equal(stateOf({ isLoading: true, isWaiting: true }), "waiting");
  assert.equal(stateOf({ isInDialog: true, isDragging: true, isInConflict: true }), "dialog");
});
