// Getting a sheet's frames from the server.

import * as api from "../common/api.js";
import { pause } from "../common/dom.js";
import { crc32 } from "../editor/crc32.js";
import { fromRuns } from "../editor/runs.js";
import { Tile } from "./tile.js";

const RETRY_MS = 1500;
const ATTEMPTS = 3;

/** Make a call until the server answers or refuses it. `onTrouble` is given the cause of each failure, and then null. */
export async function persistently(call, onTrouble) {
  try {
    for (;;) {
      try {
        return await call();
      } catch (error) {
        if (!error.isTemporary || error.status === 403) throw error;
        onTrouble(error.message);
        await pause(RETRY_MS);
      }
    }
  } finally {
    onTrouble(null);
  }
}

/** A tile that holds a frame. Once it is loaded, `seen` is what a signature says of it. */
export class FrameTile extends Tile {
  seen = null;
  classes = [];
  isSigned = false;

  async load() {
    for (let attempt = 1; !this.isLoaded && !this.problem; attempt++) {
      try {
        await this.#fetch();
      } catch (error) {
        if (!(error instanceof api.ServerError)) throw error;
        // With no reply at all, the fault is not this frame's.
        if (!error.isTemporary || (error.status && attempt >= ATTEMPTS)) this.problem = error.message;
        else await pause(RETRY_MS);
      }
    }
  }

  async #fetch() {
    const frame = await api.get("frame", { image: this.name });
    const read = async (reply) => createImageBitmap(await reply.blob());
    const picture = await api.get("frame-picture", { key: frame.key }, { read });
    const pixels = fromRuns(frame.runs);
    const { title, size, spacing, classes, source, round, obstacle } = frame;
    const isEmpty = frame.runs.length === 2 && !pixels[0];
    this.fill({
      title,
      note: source && isEmpty ? `${source}, empty` : source,
      picture,
      size,
      spacing,
      pixels,
      classes,
    });
    this.seen = { image: this.name, round, hash: crc32(pixels), classes: classes.map(({ id }) => id) };
    this.classes = classes;
    this.isSigned = source === "signed";
    this.reason = obstacle;
    if (obstacle) this.isMarked = true;
  }
}

/** Make a tile for each name, and load them two at a time, in reading order. `onLoaded` is given each. */
export function loadFrames(names, onLoaded) {
  const tiles = names.map((name) => new FrameTile(name));
  const waiting = [...tiles];
  async function work() {
    for (let tile = waiting.shift(); tile; tile = waiting.shift()) {
      await tile.load();
      onLoaded(tile);
    }
  }
  return { tiles, loading: Promise.all([work(), work()]) };
}
