// The keyboard. Keys are spelt as in OHIF's preferences, such as "ctrl+enter" or "up".

import { isDialogOpen } from "../common/dialog.js";
import { ACTIONS, runAction } from "./actions.js";

const SPELLINGS = { escape: "esc", delete: "del", " ": "space" };
const PRINTED = { ctrl: navigator.platform.startsWith("Mac") ? "⌘" : "Ctrl", up: "↑", down: "↓", backspace: "⌫" };

/** Command counts as Control. AltGr, which types brackets on many keyboards, counts as nothing. */
function spell(event) {
  const typed = event.key.toLowerCase().replace(/^arrow/, "");
  const key = SPELLINGS[typed] ?? typed;
  const isSymbol = key.length === 1 && !/[a-z]/.test(key);
  const ctrl = (event.ctrlKey || event.metaKey) && !event.getModifierState("AltGraph");
  const held = { ctrl, alt: event.altKey && !isSymbol, shift: event.shiftKey && !isSymbol };
  return [...Object.keys(held).filter((name) => held[name]), key].join("+");
}

/** A key as it is printed on the keyboard. */
export const printed = (key) =>
  key.replace(/[a-z]+/g, (part) => PRINTED[part] ?? part[0].toUpperCase() + part.slice(1));

/** Whether the focused control needs this key itself. A list does not get letters, which would change its choice. */
function isForControl({ target, key, ctrlKey, metaKey }) {
  if (target.matches("input[type=text], input:not([type])")) return true;
  if (target.matches("input[type=number]")) return !/^[a-df-z]$/i.test(key);
  if (target.matches("select, input[type=range]") && /^(Arrow|Home|End)/.test(key)) return true;
  return key === "Enter" && !ctrlKey && !metaKey && target.matches("button, a, select");
}

/** Run the actions on their keys, except under a dialog. `keysOf` gives the keys of an action's name. */
export function watchKeys(editor, keysOf) {
  // Capturing, so that the Escape which closes a dialog still finds it open.
  addEventListener(
    "keydown",
    (event) => {
      if (!event.key || isDialogOpen() || isForControl(event)) return;
      const name = Object.keys(ACTIONS).find((action) => keysOf(action).includes(spell(event)));
      if (event.target.matches("select") && /^\S$/.test(event.key) && !spell(event).startsWith("ctrl")) {
        event.preventDefault();
      }
      if (!name) return;
      event.preventDefault();
      if (event.target.matches("select, input")) event.target.blur();
      runAction(editor, name, event);
    },
    { capture: true },
  );
}
