// The editor's keys in OHIF's Preferences, where they can be changed. OHIF only keeps the table; the editor listens.

import { ACTIONS } from "../editor/actions.js";

const STORED = "hotkey-definitions";

/** The actions of keys that were changed in release 0.2.0, by their labels then. Other labels are unchanged. */
const FORMER_LABELS = {
  "Submit Label": "accept",
  "Next Sample": "leave",
  "Clear Slice": "clear",
  "Show or Hide Mask": "hide",
  "Window Level": "window",
  "Next Image": "after",
  "Previous Image": "before",
  "First Image": "first",
  "Last Image": "last",
};

const split = (key) => key.split(/\+(?=.)/);

export const KEYS = Object.entries(ACTIONS)
  .filter(([, { keys }]) => keys.length)
  .map(([name, { label, keys }]) => ({
    label,
    keys: split(keys[0]),
    commandName: "runAction",
    commandOptions: { name },
    isEditable: true,
  }));

/** OHIF prefers a stored table to ours, whole. So it is given today's actions, with the keys that the person chose. */
export function updateStoredKeys() {
  const stored = JSON.parse(localStorage.getItem(STORED));
  if (!stored) return;
  const withChosenKeys = (binding) => {
    const isIt = ({ label }) =>
      label.toLowerCase() === binding.label.toLowerCase() || FORMER_LABELS[label] === binding.commandOptions.name;
    return { ...binding, keys: stored.find(isIt)?.keys ?? binding.keys };
  };
  localStorage.setItem(STORED, JSON.stringify(KEYS.map(withChosenKeys)));
}

/** Stop OHIF from listening, which it also does under dialogs, and return the function that gives an action's keys. */
export function takeOverKeys(hotkeysManager) {
  hotkeysManager._bindHotkeys = () => {};
  const keyOf = ({ keys }) => keys.join("+").replace(/command|meta/, "ctrl");
  // A key that the person chose outranks another action's default.
  return (name) => {
    const bindings = Object.values(hotkeysManager.hotkeyDefinitions);
    const chosen = bindings.filter((one) => !ACTIONS[one.commandOptions.name]?.keys.includes(keyOf(one)));
    const own = chosen.find((one) => one.commandOptions.name === name);
    return own ? [keyOf(own)] : ACTIONS[name].keys.filter((key) => !chosen.map(keyOf).includes(key));
  };
}
