import assert from "node:assert/strict";
import { test } from "node:test";
import { GLANCE_MS, Sight } from "../../lib/nextslice/web/static/editor/sight.js";

test("time counts only while the mask is on screen", () => {
  const sight = new Sight();
  sight.show(3, "a", 0);
  sight.hide(100);
  assert.equal(sight.timeLeft(3, "a", 9000), GLANCE_MS - 100);
  sight.show(3, "a", 9000);
  assert.equal(sight.timeLeft(3, "a", 9000 + GLANCE_MS - 100), 0);
});

test("a mask that changes is unseen, and so is the same mask on another slice", () => {
  const sight = new Sight();
  sight.show(3, "a", 0);
  assert.deepEqual([sight.hasShown(3, "a"), sight.hasShown(3, "b"), sight.hasShown(4, "a")], [true, false, false]);
  sight.show(3, "b", 5000);
  assert.equal(sight.timeLeft(3, "b", 5200), GLANCE_MS - 200);
});

test("a stroke keeps the time of the mask that it was drawn on, and gains none", () => {
  const sight = new Sight();
  sight.show(3, "a", 0);
  sight.follow(3, "b", 100);
  assert.equal(sight.timeLeft(3, "b", 100), GLANCE_MS - 100);
  sight.show(3, "b", 100);
  sight.follow(3, "c", 5000);
  assert.equal(sight.timeLeft(3, "c", 5000), 0);
});

test("a key that was pressed before the mask appeared earns no time", () => {
  const sight = new Sight();
  sight.show(3, "a", 1000);
  assert.equal(sight.timeLeft(3, "a", 900), GLANCE_MS);
});
