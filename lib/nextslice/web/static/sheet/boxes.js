// Mending a frame on the sheet itself. A box that is dragged on it goes to the editor's own route for boxes.

import * as api from "../common/api.js";
import { element } from "../common/dom.js";
import { isHasty } from "../common/settling.js";
import { isBox, promptWithin } from "../editor/prompts.js";
import { fromRuns, toRuns } from "../editor/runs.js";

/** A tap that marks a frame may slip this far, in CSS pixels. */
const SLIP_PX = 6;

export class Boxes {
  /** The place in the list, from 1, of the class that a box outlines. */
  value = 1;
  #grid;
  #tell;
  #band = element("div", { className: "band" });
  #drag = null;
  #hasJustDragged = false;
  /** The tile of each box that can be undone, the latest last. */
  #boxed = [];
  #turn = Promise.resolve();
  #waiting = [];

  /** `tell` is given what the person should know. */
  constructor(grid, container, tell) {
    this.#grid = grid;
    this.#tell = tell;
    container.addEventListener("pointerdown", (event) => this.#begin(event));
    container.addEventListener("pointermove", (event) => this.#move(event));
    container.addEventListener("pointerup", (event) => this.#end(event));
    container.addEventListener("pointercancel", () => this.#drop());
    // The click that ends a drag must not mark the frame.
    container.addEventListener("click", (event) => this.#hasJustDragged && event.stopPropagation(), true);
    addEventListener("keydown", () => (this.#hasJustDragged = false));
  }

  /** Whether a box is being dragged, or has no answer yet. */
  get isBusy() {
    return this.#band.isConnected || this.#waiting.length > 0;
  }

  get canUndo() {
    return !this.isBusy && this.#grid.tiles.includes(this.#boxed.at(-1));
  }

  undo() {
    if (!this.canUndo || this.#grid.isFrozen) return;
    const tile = this.#boxed.pop();
    tile.boxes.pop();
    tile.showMask();
    this.#grid.draw(tile);
  }

  #begin(event) {
    this.#hasJustDragged = false;
    const tile = this.#grid.tiles.find(({ button }) => button.contains(event.target));
    if (!tile?.takesBoxes || event.button || !event.isPrimary || this.#grid.isFrozen || isHasty(event)) return;
    this.#drag = { tile, start: [event.clientX, event.clientY], adds: event.shiftKey };
    tile.button.setPointerCapture(event.pointerId);
  }

  #move({ clientX: x, clientY: y, isPrimary }) {
    if (!this.#drag || !isPrimary) return;
    const { tile, start } = this.#drag;
    if (!this.#band.isConnected) {
      if (Math.hypot(x - start[0], y - start[1]) < SLIP_PX) return;
      api.post("prepare-clicks", { image: tile.name, index: 0 }).catch(() => {});
      tile.element.append(this.#band);
    }
    const [left, top] = [Math.min(x, start[0]), Math.min(y, start[1])];
    const [width, height] = [Math.abs(x - start[0]), Math.abs(y - start[1])];
    this.#band.style.cssText = `left: ${left}px; top: ${top}px; width: ${width}px; height: ${height}px`;
  }

  #drop() {
    this.#drag = null;
    this.#band.remove();
  }

  #end({ clientX, clientY, isPrimary }) {
    if (!this.#drag || !isPrimary) return;
    const { tile, start, adds } = this.#drag;
    const end = [clientX, clientY];
    this.#drop();
    this.#hasJustDragged = isBox(start, end);
    const points = promptWithin([0, 0, ...tile.frame.size], "box", [tile.pixelAt(start), tile.pixelAt(end)]);
    if (!this.#hasJustDragged || !points.length) return;
    const box = { tile, points, adds, value: Math.min(this.value, tile.frame.classes.length) };
    this.#waiting.push(box);
    tile.isWaiting = true;
    this.#grid.refresh();
    this.#turn = this.#turn.then(() => this.#settle(box));
  }

  /** A frame whose box has changed nothing is marked, since its mask was not good enough. */
  async #settle(box) {
    const { tile } = box;
    try {
      const reply = await api.post("click", bodyOf(box));
      if (reply.message) throw new api.ServerError(reply.message, 400);
      tile.boxes.push({ runs: reply.mask, value: box.value });
      this.#boxed.push(tile);
      tile.showMask();
      this.#tell(reply.note);
    } catch (error) {
      if (!(error instanceof api.ServerError)) throw error;
      tile.isMarked = true;
      this.#tell(`The box changed nothing. ${error.message}`);
    } finally {
      this.#waiting.shift();
      tile.isWaiting = this.#waiting.some((other) => other.tile === tile);
      this.#grid.draw(tile);
    }
  }
}

/** The first box of a class replaces what the frame had of it, unless it `adds`. */
function bodyOf({ tile, points, adds, value }) {
  const { classes } = tile.frame;
  const ids = classes.map(({ id }) => id);
  const outer = ids.indexOf(classes[value - 1].parent) + 1;
  const keeps = adds || tile.boxes.some((box) => box.value === value);
  const mask = keeps ? tile.runs : toRuns(fromRuns(tile.runs).map((each) => (each === value ? outer : each)));
  return { image: tile.name, index: 0, classes: ids, value, mask, prompts: [{ kind: "box", points }] };
}
