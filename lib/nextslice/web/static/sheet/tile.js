// One picture of a sheet, with its mask if it has one. A person can mark it.

import { element } from "../common/dom.js";
import { enlargeButton } from "../common/enlarging.js";
import { drawBitmap, drawMask, fitted, freshContext, trace } from "../editor/rendering.js";

const TINT_OPACITY = 0.45;

export class Tile {
  isMarked = false;
  /** Why it is marked for good, or null. */
  reason = null;
  /** Whether its mask is about to change. */
  isWaiting = false;
  /** Why it cannot be shown, or null. */
  problem = null;
  canvas = element("canvas");
  button = element("button", { className: "mark", disabled: true }, this.canvas);
  enlarge = Object.assign(enlargeButton(), { hidden: true });
  key = element("kbd", { ariaHidden: true });
  #title = element("span", { className: "title" });
  #note = element("span", { className: "note" });
  #badge = element("strong", { className: "badge", hidden: true }, "");
  element = element(
    "figure",
    { className: "tile" },
    this.button,
    this.enlarge,
    this.#badge,
    element("figcaption", {}, this.key, this.#title, this.#note),
  );
  /** What it shows. Another mask makes it another object, which has not been looked at. */
  content = null;

  constructor(name) {
    this.name = name;
    this.#title.textContent = name;
  }

  get title() {
    return this.#title.textContent;
  }

  get isLoaded() {
    return this.content !== null;
  }

  /** `picture` is a bitmap, which may be smaller than `size`. */
  fill({ title, picture, size, spacing }) {
    this.#title.textContent = this.#title.title = title;
    this.content = { picture, size, spacing };
  }

  /** The values of `pixels` stand for `classes`. `note` says where they come from. */
  setMask(pixels, classes, note) {
    this.#note.textContent = note;
    this.content = { ...this.content, mask: trace(pixels, this.content.size, classes) };
  }

  /** The column and row at a point of the window. */
  pixelAt([x, y]) {
    const { left, top } = this.canvas.getBoundingClientRect();
    const inverse = this.#matrix(this.canvas).inverse();
    const point = inverse.transformPoint({ x: x - left, y: y - top });
    return [point.x - 0.5, point.y - 0.5];
  }

  #matrix(canvas) {
    return fitted(canvas, [0, 0, ...this.content.size], this.content.spacing, 1);
  }

  /** Draw it on its own canvas, or on another. */
  draw({ hidesMask, canvas = this.canvas }) {
    if (!this.content) return;
    const { picture, size, mask } = this.content;
    const context = freshContext(canvas);
    const matrix = this.#matrix(canvas);
    context.imageSmoothingQuality = "high";
    drawBitmap(context, matrix.scale(size[0] / picture.width, size[1] / picture.height), picture);
    if (!mask || hidesMask) return;
    context.globalAlpha = TINT_OPACITY;
    drawBitmap(context, matrix, mask.tint, { isSmooth: false });
    context.globalAlpha = 1;
    drawMask(context, matrix, mask, { isTinted: false });
  }

  /** Show how it stands. `word` says what a mark means. */
  refresh(word) {
    const badge = this.isWaiting ? "Outlining…" : (this.problem ?? this.reason ?? (this.isMarked ? word : ""));
    Object.assign(this.#badge, { textContent: badge, hidden: !badge });
    Object.assign(this.button, {
      disabled: !this.isLoaded,
      ariaPressed: this.isMarked,
      ariaLabel: `${this.title}: ${this.reason ?? word}`,
    });
    this.enlarge.hidden = !this.isLoaded;
    this.enlarge.ariaLabel = `Enlarge ${this.title}`;
    this.element.dataset.state = this.isMarked ? "marked" : this.isLoaded ? "drawn" : "missing";
  }
}
