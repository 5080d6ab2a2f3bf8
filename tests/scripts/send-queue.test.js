import assert from "node:assert/strict";
import { test } from "node:test";
import { ServerError } from "../../lib/nextslice/web/static/common/api.js";
import { Records } from "../../lib/nextslice/web/static/editor/records.js";
import { SendQueue } from "../../lib/nextslice/web/static/editor/send-queue.js";

/** Like localStorage, with room for so many records. */
function storageFor(room) {
  return Object.create({
    setItem(key, text) {
      if (Object.keys(this).length >= room) throw new DOMException("Full", "QuotaExceededError");
      this[key] = text;
    },
    getItem(key) {
      return this[key] ?? null;
    },
    removeItem(key) {
      delete this[key];
    },
  });
}

/** The writes a, b and c, and a server that fails on those in `failing`. */
function setUp({ failing = [], isUp = true, room = Infinity }) {
  const records = new Records(storageFor(room), "study ");
  [..."abc"].forEach((id, order) => records.put("write", id, { id, order, name: "scan", index: order }));
  const stored = [];
  async function deliver({ id }) {
    if (failing.includes(id)) throw new ServerError("It broke.", 500);
    stored.push(id);
  }
  const queue = new SendQueue({ records, deliver, isServerUp: async () => isUp, onLeft() {}, onChange() {} });
  return { records, queue, stored };
}

async function sendOften(queue) {
  for (let tries = 0; tries < 10; tries++) await queue.send();
}

test("a write that always fails is set aside and kept, and the others go on", async () => {
  const failing = ["a"];
  const { queue, stored } = setUp({ failing });
  await sendOften(queue);
  await queue.flush("scan");
  assert.deepEqual(stored, ["b", "c"]);
  assert.deepEqual(
    queue.setAside.map(({ id, cause }) => [id, cause]),
    [["a", "It broke."]],
  );
  assert.equal(queue.trouble, null);
  failing.pop();
  await queue.retry();
  assert.deepEqual([stored, queue.size], [["b", "c", "a"], 0]);
});

test("while the server is down, nothing is set aside and nothing overtakes", async () => {
  const { queue, stored } = setUp({ failing: ["a"], isUp: false });
  await sendOften(queue);
  assert.deepEqual([stored, queue.setAside, queue.trouble], [[], [], "It broke."]);
  await assert.rejects(queue.flush("scan", [2]));
});

test("writes that the storage has no room for are sent too, in order", async () => {
  const { records, queue, stored } = setUp({ room: 1 });
  assert.equal(records.overflows("write"), true);
  await queue.send();
  assert.deepEqual([stored, records.overflows("write")], [["a", "b", "c"], false]);
});
