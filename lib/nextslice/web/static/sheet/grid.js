// A grid of pictures, of which a person marks some. It knows which of them they can have looked at.
// What a mark means, and what is done with the others, is up to the page.

import { closeDialog, isDialogOpen } from "../common/dialog.js";
import { element } from "../common/dom.js";
import { openEnlarged } from "../common/enlarging.js";
import { isHasty, unsettle } from "../common/settling.js";
import { GLANCE_MS } from "../editor/sight.js";
import { Glances } from "./glances.js";

/** The key that marks each place. */
const KEYS = [..."123456789qwe"];
/** The least room in which an outline can be judged, in CSS pixels. sheet.css keeps it when the window shrinks. */
const LEAST = { width: 300, height: 240 };
const MOST_IN_A_LINE = 4;
const WHOLLY = 0.95;

/** Sends "change" whenever a mark, or what is on screen, has. */
export class Grid extends EventTarget {
  tiles = [];
  hidesMasks = false;
  /** While it is frozen, no mark changes. */
  isFrozen = false;
  #element;
  #word;
  #glances = new Glances();
  #inView = new Set();
  #enlarged = null;
  #view = new IntersectionObserver((entries) => this.#noteView(entries), { threshold: WHOLLY });
  #sizes = new ResizeObserver((entries) => entries.forEach(({ target }) => this.#drawAt(target)));

  /** `word` says what a mark means, such as "Wrong". */
  constructor(container, word) {
    super();
    this.#element = container;
    this.#word = word;
    addEventListener("resize", () => this.#layOut());
    addEventListener("keydown", (event) => this.#onKey(event));
    document.addEventListener("visibilitychange", () => this.refresh());
    new MutationObserver(() => this.refresh()).observe(document.body, { childList: true });
  }

  /** How many tiles fit without scrolling. */
  get capacity() {
    const rows = this.#fitting(this.#element.clientHeight / LEAST.height);
    return Math.min(KEYS.length, this.#columns * rows);
  }

  get marked() {
    return this.tiles.filter((tile) => tile.isMarked);
  }

  /** The tiles that are not marked, but for those that cannot be shown. */
  get unmarked() {
    return this.tiles.filter((tile) => !tile.isMarked && !tile.problem);
  }

  /** How much longer a tile has to be looked at. */
  timeLeft(tile, now) {
    return tile.isLoaded && !tile.isWaiting ? this.#glances.timeLeft(tile.content, now) : GLANCE_MS;
  }

  isInView(tile) {
    return this.#inView.has(tile.element);
  }

  show(tiles) {
    this.#view.disconnect();
    this.#sizes.disconnect();
    this.#inView.clear();
    this.tiles = tiles;
    this.#element.replaceChildren(...tiles.map((tile) => tile.element));
    this.#element.scrollTop = 0;
    this.#layOut();
    tiles.forEach((tile, at) => {
      tile.key.textContent = KEYS[at].toUpperCase();
      tile.button.onclick = (event) => isHasty(event) || this.#toggle(tile);
      tile.enlarge.onclick = () => this.#enlarge(tile);
      this.#view.observe(tile.element);
      this.#sizes.observe(tile.element);
    });
    unsettle();
    this.hideMasks(false);
  }

  /** Call when a tile has been filled. One that is not on the grid yet is drawn once it is. */
  draw(tile) {
    if (!this.tiles.includes(tile)) return;
    tile.draw({ hidesMask: this.hidesMasks });
    this.refresh();
  }

  hideMasks(hidesMasks) {
    this.hidesMasks = hidesMasks;
    for (const tile of this.tiles) tile.draw({ hidesMask: hidesMasks });
    this.#enlarged?.draw();
    this.refresh();
  }

  /** Mark every tile, or none if all are marked. */
  markAll() {
    if (this.isFrozen) return;
    const free = this.tiles.filter((tile) => !tile.reason && !tile.problem);
    const isMarked = free.some((tile) => !tile.isMarked);
    for (const tile of free) tile.isMarked = isMarked;
    this.refresh();
  }

  refresh() {
    for (const tile of this.tiles) tile.refresh(this.#word);
    const contents = this.#onScreen().map(({ content }) => content);
    this.#glances.show(contents, performance.now());
    this.dispatchEvent(new Event("change"));
  }

  get #columns() {
    return this.#fitting(this.#element.clientWidth / LEAST.width);
  }

  #fitting(count) {
    return Math.max(1, Math.min(MOST_IN_A_LINE, Math.floor(count)));
  }

  #layOut() {
    this.#element.style.setProperty("--columns", Math.min(this.#columns, this.tiles.length || 1));
  }

  #onScreen() {
    if (document.hidden || this.hidesMasks) return [];
    if (this.#enlarged) return [this.#enlarged.tile];
    return isDialogOpen() ? [] : this.unmarked.filter((tile) => tile.isLoaded && this.isInView(tile));
  }

  #noteView(entries) {
    for (const { target, intersectionRatio } of entries) {
      if (intersectionRatio >= WHOLLY) this.#inView.add(target);
      else this.#inView.delete(target);
    }
    this.refresh();
  }

  #drawAt(target) {
    this.tiles.find((tile) => tile.element === target)?.draw({ hidesMask: this.hidesMasks });
  }

  #toggle(tile) {
    if (this.isFrozen || !tile?.isLoaded || tile.reason || tile.isWaiting) return;
    tile.isMarked = !tile.isMarked;
    this.refresh();
  }

  #enlarge(tile) {
    if (!tile?.isLoaded) return;
    const canvas = element("canvas");
    const words = tile.isMarked ? "Take the mark off" : `Mark as ${this.#word.toLowerCase()}`;
    const dialog = openEnlarged(tile.title, canvas, !tile.reason && { words, toggle: () => this.#toggle(tile) });
    const draw = () => tile.draw({ hidesMask: this.hidesMasks, canvas });
    this.#enlarged = { tile, dialog, draw };
    new ResizeObserver(draw).observe(canvas);
    dialog.addEventListener("close", () => {
      this.#enlarged = null;
      this.refresh();
    });
  }

  #onKey(event) {
    const key = event.key?.toLowerCase();
    const isCovered = isDialogOpen() && !this.#enlarged;
    if (isCovered || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
    if (key === "m") return this.hideMasks(!this.hidesMasks);
    if (this.#enlarged) return key === "z" && closeDialog(this.#enlarged.dialog);
    if (key === "z") return this.#enlarge(this.#tileAt(":hover") ?? this.#tileAt(":focus-within"));
    if (isHasty(event)) return;
    if (key === "a") return this.markAll();
    this.#toggle(this.tiles[KEYS.indexOf(key)]);
  }

  #tileAt(selector) {
    return this.tiles.find((tile) => tile.element.matches(selector));
  }
}
