// Present or absent, for a sheet of slices at once. The server offers one where many requests would be empty.

import { authorName, mayWrite } from "../common/account.js";
import * as api from "../common/api.js";
import { closeDialog, openDialog } from "../common/dialog.js";
import { element, uniqueId } from "../common/dom.js";
import { enlargeButton, openEnlarged } from "../common/enlarging.js";
import { deliberate } from "../common/settling.js";
import { anyOf, placeInWords } from "../common/words.js";

/** A picture that is left unmarked becomes a label, so each must have been there for this long. */
const MS_A_PICTURE = 150;
/** After a sheet is turned down, none is asked for during this many requests. */
const REQUESTS_OF_PEACE = 16;

/** Ask for a sheet whenever a new request has come on screen. */
export function watchPresence(editor) {
  const asked = new WeakSet();
  let peace = 0;

  async function offer(task) {
    const sheet = await sheetBefore(editor.session, task);
    if (!sheet?.slices.length || editor.task !== task || task.isEdited || editor.state !== "drawing") return;
    openSheet(editor, sheet, (isSaved) => {
      if (!isSaved) peace = REQUESTS_OF_PEACE;
      else if (sheet.is_one_of_many && editor.task === task) offer(task);
    });
  }

  editor.addEventListener("change", () => {
    const { task } = editor;
    if (!mayWrite || !task?.sample.may_sort || task.isChosen || asked.has(task)) return;
    asked.add(task);
    if (peace-- <= 0) offer(task);
  });
}

/** A sheet only saves time, so labelling goes on without it if the server does not answer. */
async function sheetBefore({ outbox }, { image }) {
  await outbox.send();
  return api.post("presence-sheet", { image }).catch(() => null);
}

function tileOf({ key, name, index }) {
  const alt = placeInWords(name, index);
  const pictureOf = (large) =>
    element("img", { src: api.address("nextslice/api/preview", { key, index, large }), alt, draggable: false });
  const picture = pictureOf(false);
  const box = element("input", { type: "checkbox" });
  const enlarge = () => {
    const words = box.checked ? "Take the mark off" : "Mark it";
    openEnlarged(alt, pictureOf(true), { words, toggle: () => box.click() });
  };
  const button = Object.assign(enlargeButton(), { onclick: enlarge, ariaLabel: `Enlarge ${alt}` });
  button.onmousedown = (event) => event.preventDefault(); // with the focus, it would take the sheet's Enter
  return { picture, box, enlarge, tile: element("div", {}, element("label", {}, picture, box), button) };
}

function openSheet({ session, task }, { slices, classes }, onClosed) {
  const names = anyOf(task.labelMap.classes.map(({ name }) => name));
  const tiles = slices.map(tileOf);
  const write = { id: uniqueId(), author: authorName(), classes };
  const failure = element("span", { role: "alert" });
  const later = element("button", { type: "button", onclick: () => closeDialog(dialog) }, "Not now");
  const save = element("button", { type: "button", className: "primary", disabled: true, onclick: deliberate(send) });
  const dialog = openDialog(
    `Mark each picture that shows ${names}`,
    "presence",
    element("p", { className: "soft" }, "The others are stored as empty. If in doubt, mark it."),
    element("div", { className: "pictures", onchange: showCount }, ...tiles.map(({ tile }) => tile)),
    element("p", { className: "buttons" }, failure, later, save),
  );
  let isSaved = false;
  const marked = () => tiles.filter(({ box }) => box.checked).length;

  function showCount() {
    save.textContent = marked() ? `The other ${slices.length - marked()} are empty` : "All of them are empty";
  }

  async function send() {
    if (save.disabled) return;
    const judged = slices.map((slice, at) => ({ ...slice, is_present: tiles[at].box.checked }));
    save.disabled = true;
    try {
      await api.post("presence", { ...write, slices: judged });
    } catch (error) {
      if (!(error instanceof api.ServerError)) throw error;
      failure.textContent = `Not saved. ${error.message}`;
      save.disabled = false;
      return;
    }
    isSaved = true;
    session.dropRequestsFor(judged.filter((slice) => !slice.is_present));
    closeDialog(dialog);
  }

  // Someone who presses Enter at every slice must not declare a whole sheet empty by it.
  const onEnter = deliberate(() => marked() && send());
  const tileAt = (selector) => tiles.find(({ tile }) => tile.matches(selector));
  function onKey(event) {
    const enlarged = document.querySelector("dialog.enlarged[open]");
    const isZ = event.key?.toLowerCase() === "z" && !(event.repeat || event.ctrlKey || event.metaKey || event.altKey);
    if (enlarged) return isZ && closeDialog(enlarged);
    if (isZ) return (tileAt(":hover") ?? tileAt(":focus-within"))?.enlarge();
    if (event.key === "Enter" && !event.target.matches("button")) onEnter(event);
  }
  addEventListener("keydown", onKey);
  dialog.addEventListener("close", () => {
    removeEventListener("keydown", onKey);
    onClosed(isSaved);
  });
  showCount();
  Promise.all(tiles.map(({ picture }) => picture.decode())).then(
    () => setTimeout(() => (save.disabled = false), MS_A_PICTURE * slices.length),
    () => (failure.textContent = "A picture did not load, so this sheet cannot be saved."),
  );
}
