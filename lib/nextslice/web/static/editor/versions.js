// A slice's versions: one of them beside the current label, to restore it or to settle a draft or a conflict.

import { authorName, mayWrite } from "../common/account.js";
import * as api from "../common/api.js";
import { classesAt } from "../common/classes.js";
import { closeDialog, isDialogOpen, openDialog } from "../common/dialog.js";
import { element } from "../common/dom.js";
import { deliberate, unsettle } from "../common/settling.js";
import { counted, placeInWords, timeInWords } from "../common/words.js";
import { causeOf } from "./notices.js";
import { drawBitmap, drawMask, drawRegion, fitted, freshContext, shade, trace } from "./rendering.js";

const KINDS = {
  answer: "Answer",
  import: "Import",
  restore: "Restored",
  sign: "Signed",
  reading: "Second reading",
  draft: "Draft",
  conflict: "Later answer",
  unsent: "Your unsent changes",
  skip: "Skipped",
  discard: "Discarded a version",
};
const EXPLANATIONS = {
  conflict: "The slice changed while the later answer was being drawn. Both are kept. Choose the one that counts.",
  unsent: "Someone has changed this label since you began. Keeping theirs drops your changes to this slice.",
  draft: "A draft is not trained on until it is accepted.",
  earlier: "Restoring a version loses nothing: the current label stays in this list.",
};
const SMALLEST_CLOSE_UP = 48;

const hasMask = ({ kind }) => !["skip", "discard"].includes(kind);
const byline = ({ author, time }) => `${author}, ${timeInWords(time)}`;

let isLoading = false;

/** The box of pixels around every class in these masks, with some room; or the whole slice if they are empty. */
function closeUpOf(masks, [columns, rows]) {
  let [left, top, right, bottom] = [columns, rows, 0, 0];
  for (const { pixels } of masks) {
    pixels.forEach((value, at) => {
      if (!value) return;
      const [x, y] = [at % columns, Math.floor(at / columns)];
      [left, top, right, bottom] = [
        Math.min(left, x),
        Math.min(top, y),
        Math.max(right, x + 1),
        Math.max(bottom, y + 1),
      ];
    });
  }
  if (!right) return [0, 0, columns, rows];
  const room = Math.max(SMALLEST_CLOSE_UP, right - left, bottom - top) / 3;
  return [
    Math.max(0, left - room),
    Math.max(0, top - room),
    Math.min(columns, right + room),
    Math.min(rows, bottom + room),
  ];
}

/** One half of the comparison. */
class Pane {
  canvas = element("canvas");
  caption = element("figcaption");
  actions = element("p", { className: "buttons" });
  root = element("figure", {}, this.caption, this.canvas, this.actions);

  describe(title, version) {
    const about = element("span", { className: "soft" }, version ? byline(version) : "");
    this.caption.replaceChildren(element("strong", {}, title), about);
  }

  draw(sample, picture, box, mask, region) {
    const spacing = sample.steps.map((step) => Math.hypot(...step));
    const context = freshContext(this.canvas);
    const matrix = fitted(this.canvas, box, spacing, 0);
    drawBitmap(context, matrix, picture);
    if (mask) drawMask(context, matrix, trace(mask.pixels, sample.size, mask.classes));
    if (region) drawRegion(context, matrix, sample.size, region);
  }
}

class VersionsDialog {
  #panes = [new Pane(), new Pane()];
  #note = element("p", { className: "soft", role: "status" });
  #list = element("ol", { ariaLabel: "Versions" });
  #selected = null;

  /** `slice` holds the volume's `name`, the `index`, its `sample` and `picture`, and the history's `base` and `versions`. */
  constructor(editor, slice, selected) {
    Object.assign(this, { editor, slice });
    const { sample, index, versions } = slice;
    this.current = versions.find((version) => version.is_current && hasMask(version));
    const close = element("button", { onclick: () => closeDialog(this.dialog) }, "Close");
    const subject = selected?.is_open ? (selected.kind === "draft" ? "Draft of" : "Two answers for") : "History of";
    this.dialog = openDialog(
      `${subject} ${placeInWords(sample.title, index, sample.size[2] === 1)}`,
      "versions",
      element("div", { className: "comparison" }, ...this.#panes.map(({ root }) => root), this.#list),
      element("footer", {}, this.#note, close),
    );
    this.#list.append(...versions.map((version) => this.#entry(version)));
    this.#select(selected);
  }

  #entry(version) {
    const tag = version.is_current ? "current" : version.is_open && "unsettled";
    const title = element(
      "strong",
      {},
      KINDS[version.kind],
      version.is_rough ? ", rough" : "",
      version.region ? " (box)" : "",
    );
    const button = element(
      "button",
      { disabled: !hasMask(version), onclick: () => this.#select(version) },
      element("span", {}, title, tag && element("em", {}, tag)),
      element("small", { className: "soft" }, byline(version)),
    );
    return element("li", {}, button);
  }

  async #maskOf(version) {
    if (!version) return null;
    if (version.mask) return version.mask;
    const { name: image, index } = this.slice;
    const { pixels, classesRevision } = await api.mask("version", { image, index, version: version.version });
    return { pixels, classes: (await classesAt(classesRevision)).classes };
  }

  /** The buttons appear only once both masks are on screen. */
  async #select(version) {
    const { sample, picture, versions } = this.slice;
    const [left, right] = this.#panes;
    this.#selected = version;
    this.#list.querySelectorAll("button").forEach((button, at) => (button.ariaPressed = versions[at] === version));
    for (const pane of this.#panes) pane.actions.replaceChildren();
    let masks;
    try {
      masks = await Promise.all([this.current, version].map((one) => this.#maskOf(one)));
    } catch (error) {
      if (!(error instanceof api.ServerError)) throw error;
      this.#note.textContent = `${causeOf(error)} Choose the version again to retry.`;
      return;
    }
    if (this.#selected !== version) return;
    const box = closeUpOf(masks.filter(Boolean), sample.size);
    right.root.hidden = !version;
    left.describe(this.current ? "Current label" : "No label yet", this.current);
    left.draw(sample, picture, box, masks[0], this.current?.region);
    if (!version) {
      this.#note.textContent = versions.length
        ? "There is no other version."
        : "Nobody has answered for this slice yet.";
      return;
    }
    right.describe(KINDS[version.kind], version);
    right.draw(sample, picture, box, masks[1], version.region);
    this.#offer(version, masks);
  }

  #offer(version, [current, other]) {
    const [left, right] = this.#panes;
    const { task } = this.editor;
    const { name, index, sample } = this.slice;
    const isUnsent = version.kind === "unsent";
    const differing = other.pixels.reduce((count, value, at) => count + (value !== (current?.pixels[at] ?? 0)), 0);
    const hasEdits = task?.name === name && task.labelMap.get(index)?.isEdited;
    this.#note.textContent = [
      current && `They differ in ${counted(differing, "pixel")}.`,
      EXPLANATIONS[version.is_open ? version.kind : "earlier"],
      hasEdits && !isUnsent && "Using the right one drops your unsent changes to this slice.",
      sample.signed_by && "The case is signed, so its label stays until it is reopened.",
    ]
      .filter(Boolean)
      .join(" ");
    if (!mayWrite) return;
    const settle = (route) => (isUnsent ? this.#settleUnsent(route) : this.#settle(route, version));
    const button = (text, route) =>
      element("button", { className: "primary", onclick: deliberate(() => settle(route)) }, text);
    if (version.is_open)
      left.actions.append(button(current ? "Keep the current label" : "Discard the draft", "discard"));
    if (version !== this.current && !sample.signed_by)
      right.actions.append(button(version.is_open ? "Use this one" : "Restore", "restore"));
    unsettle();
  }

  #settle(route, { version }) {
    const { name, index, base } = this.slice;
    closeDialog(this.dialog);
    this.editor.session.settle(route, { name, index, version, base });
  }

  /** Nothing is sent. Changes that are kept count as made to the label that the dialog showed. */
  #settleUnsent(route) {
    const { name, index, base } = this.slice;
    closeDialog(this.dialog);
    if (this.editor.task?.name !== name) return;
    this.editor.edit((labelMap) => {
      if (route === "discard") labelMap.unload(index);
      else if (labelMap.get(index)) labelMap.get(index).base = base;
    });
  }
}

/** The person's changes to a slice as one more version, if they clash with its label. Otherwise null. */
function unsentVersion({ task }, name, index) {
  if (task?.name !== name || !task.clashes.includes(index)) return null;
  const { pixels, region } = task.labelMap.get(index);
  const mask = { pixels: pixels.slice(), classes: task.labelMap.classes };
  return { kind: "unsent", author: authorName(), time: Date.now(), is_open: true, region, mask };
}

/**
 * Open the dialog for a slice, on `version` if given. With `ifUnsettled` it opens only for an open draft or conflict.
 * It never opens into a stroke. Returns whether the slice has been dealt with; otherwise try again later.
 */
export async function showVersions(editor, { name, index, version }, { ifUnsettled = false } = {}) {
  const isInTheWay = () => isDialogOpen() || editor.isMidEdit;
  if (isLoading || isInTheWay()) return false;
  isLoading = true;
  try {
    await editor.session.outbox.flush(name, [index]);
    const [sample, history] = await Promise.all([
      api.get("sample", { image: name }),
      api.get("history", { image: name, index }),
    ]);
    const unsent = unsentVersion(editor, name, index);
    if (unsent) history.versions.unshift(unsent);
    const candidates = history.versions.filter((one) => hasMask(one) && (version ?? one.version) === one.version);
    const open = candidates.find((one) => one.is_open);
    if (ifUnsettled && !open) return true;
    const channel = Math.min(editor.channel, sample.windows.length - 1);
    const range = editor.greyWindow.range(sample.windows[channel]);
    const picture = shade(await api.picture(sample, index, channel), sample.size, range);
    if (isInTheWay()) return false;
    const selected = open ?? candidates.find((one) => !one.is_current);
    new VersionsDialog(editor, { name, index, sample, picture, ...history }, selected);
    return true;
  } catch (error) {
    if (!(error instanceof api.ServerError)) throw error;
    if (!ifUnsettled) editor.session.tell(`The history did not load. ${causeOf(error)}`);
    return !error.isTemporary;
  } finally {
    isLoading = false;
  }
}
