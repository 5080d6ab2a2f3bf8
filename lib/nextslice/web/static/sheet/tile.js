// One picture of a sheet, with its mask if it has one. A person can mark it.

import { element } from "../common/dom.js";
import { drawBitmap, drawMask, fitted, freshContext, trace } from "../editor/rendering.js";

const TINT_OPACITY = 0.45;

export class Tile {
  isMarked = false;
  /** Why it is marked for good, or null. */
  reason = null;
  /** Why it cannot be shown, or null. */
  problem = null;
  canvas = element("canvas");
  button = element("button", { className: "mark", disabled: true }, this.canvas);
  enlarge = element("button", { className: "enlarge", title: "Enlarge (Z)", tabIndex: -1, hidden: true }, "⤢");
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
  #content = null;

  constructor(name) {
    this.name = name;
    this.#title.textContent = name;
  }

  get title() {
    return this.#title.textContent;
  }

  get isLoaded() {
    return this.#content !== null;
  }

  /** `picture` is a bitmap, which may be smaller than `size`. `pixels` is the mask, whose values stand for `classes`. */
  fill({ title, note = "", picture, size, spacing, pixels, classes }) {
    this.#title.textContent = this.#title.title = title;
    this.#note.textContent = note;
    this.#content = { picture, size, spacing, mask: pixels && trace(pixels, size, classes) };
  }

  /** Draw it on its own canvas, or on another. */
  draw({ hidesMask, canvas = this.canvas }) {
    if (!this.#content) return;
    const { picture, size, spacing, mask } = this.#content;
    const context = freshContext(canvas);
    const matrix = fitted(canvas, [0, 0, ...size], spacing, 1);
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
    const badge = this.problem ?? this.reason ?? (this.isMarked ? word : "");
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
