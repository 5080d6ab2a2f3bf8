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

/**
 * Show a form. It closes once `act(form, signal)` has succeeded, and otherwise stays, with the cause.
 * A write cannot be called back, so Cancel rests while `act` runs. With `canStop` it aborts the signal instead.
 */
export function askInDialog(title, verb, fields, act, { canStop = false } = {}) {
  const failure = element("p", { role: "alert", hidden: true });
  const submit = element("button", { className: "primary" }, verb);
  const cancel = element("button", { type: "button", onclick: () => closeDialog(dialog) }, "Cancel");
  const form = element("form", {}, ...fields, failure, element("p", { className: "buttons" }, cancel, submit));
  const dialog = openDialog(title, "form", form);
  const stop = new AbortController();
  dialog.addEventListener("cancel", (event) => cancel.disabled && event.preventDefault());
  dialog.addEventListener("close", () => stop.abort());
  submit.onclick = (event) => void (event.detail > 1 && event.preventDefault());
  form.onsubmit = async (event) => {
    event.preventDefault();
    Object.assign(submit, { disabled: true, textContent: `${verb}…` });
    cancel.disabled = !canStop;
    failure.hidden = true;
    try {
      await act(form, stop.signal);
      closeDialog(dialog);
    } catch (error) {
      Object.assign(failure, { textContent: error.message, hidden: false });
    }
    Object.assign(submit, { disabled: false, textContent: verb });
    cancel.disabled = false;
  };
}

const hasAutofocus = (child) => child.querySelector("[autofocus]");
