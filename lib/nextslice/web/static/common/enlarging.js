// A closer look at one picture of a sheet.

import { closeDialog, openDialog } from "./dialog.js";
import { element } from "./dom.js";

/** The button in a picture's corner. Keyboards have Z for it. */
export const enlargeButton = () => element("button", { className: "enlarge", title: "Enlarge (Z)", tabIndex: -1 }, "⤢");

/** Fill the window with a picture. If it can be marked, `mark` has that button's `words`, and the `toggle` to call. */
export function openEnlarged(title, picture, mark) {
  const closer = (words, act) => {
    const onclick = () => {
      act?.();
      closeDialog(dialog);
    };
    return element("button", { onclick }, words);
  };
  const buttons = element("p", { className: "buttons" }, mark && closer(mark.words, mark.toggle), closer("Close"));
  const dialog = openDialog(title, "enlarged", picture, buttons);
  return dialog;
}
