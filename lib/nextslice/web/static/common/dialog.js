// Modal dialogs.

import { element } from "./dom.js";
import { unsettle } from "./settling.js";

/** Whether one of our dialogs or menus, or one of OHIF's, is open. */
export const isDialogOpen = () => Boolean(document.querySelector("dialog[open], [role=dialog], [role=menu]"));

/** Show a dialog, which leaves the page when it is closed. The heading takes the focus, so a stray Enter does nothing. */
export function openDialog(title, className, ...children) {
  const heading = element("h2", { tabIndex: -1, autofocus: !children.some(hasAutofocus) }, title);
  const dialog = element("dialog", { className: `ns ${className}`, ariaLabel: title }, heading, ...children);
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  unsettle();
  return dialog;
}

/** Close a dialog, so that the second half of a double click does not reach the page beneath. */
export function closeDialog(dialog) {
  unsettle();
  dialog.close();
}

const hasAutofocus = (child) => child.querySelector("[autofocus]");
