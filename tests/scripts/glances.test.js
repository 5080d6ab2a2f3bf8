import assert from "node:assert/strict";
import { test } from "node:test";
import { GLANCE_MS } from "../../lib/nextslice/web/static/editor/sight.js";
import { Glances } from "../../lib/nextslice/web/static/sheet/glances.js";

test("a sheet takes a glance for each of its pictures", () => {
  const glances = new Glances();
  const pictures = [{}, {}, {}];
  glances.show(pictures, 1000);
  const left = (now) => pictures.map((picture) => glances.timeLeft(picture, now));
  assert.deepEqual(left(1000 + 1.5 * GLANCE_MS), [0, GLANCE_MS / 2, GLANCE_MS]);
  assert.deepEqual(left(1000 + 3 * GLANCE_MS), [0, 0, 0]);
});

test("a picture earns nothing while it is off screen, or from the time before it came", () => {
  const glances = new Glances();
  const [early, late] = [{}, {}];
  glances.show([early], 0);
  glances.show([early, late], 9000);
  glances.show([], 9100);
  assert.equal(glances.timeLeft(late, 20_000), GLANCE_MS - 100);
});
