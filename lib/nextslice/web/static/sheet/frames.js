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
  /** The frame as the server described it. */
  frame = null;
  isSigned = false;
  /** The mask after each of the person's boxes: its `runs`, and the `value` of the box's class. */
  boxes = [];

  /** Whether the sheet may change its mask. */
  get takesBoxes() {
    return this.isLoaded && !this.isSigned && !this.frame.obstacle;
  }

  get runs() {
    return (this.boxes.at(-1) ?? this.frame).runs;
  }

  /** Show the mask after the last box, or else the server's. */
  showMask() {
    const { classes, source, round, version, obstacle, gap } = this.frame;
    const { runs } = this;
    const isEdited = this.boxes.length > 0;
    const pixels = fromRuns(runs);
    const isEmpty = runs.length === 2 && !pixels[0];
    this.setMask(pixels, classes, isEdited ? "your box" : `${source}${source && isEmpty ? ", empty" : ""}`);
    const ids = classes.map(({ id }) => id);
    this.seen = { image: this.name, round, version, hash: crc32(pixels), classes: ids, runs: isEdited ? runs : null };
    this.reason = obstacle ?? (isEdited ? null : gap);
    this.isMarked = Boolean(this.reason);
  }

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
    this.frame = frame;
    this.isSigned = frame.source === "signed";
    this.fill({ ...frame, picture });
    this.showMask();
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
