// The panel's building blocks.

import { h } from "./react.js";

export function Section({ title, aside, children }) {
  return h("section", null, h("h2", null, title, aside && h("span", null, aside)), h("div", null, children));
}

export function Group({ label, className = "ns-row", children }) {
  return h("div", { role: "group", "aria-label": label, className }, children);
}

export function Button({ main, pressed, disabled, shortcut, children, ...rest }) {
  return h(
    "button",
    {
      type: "button",
      className: main ? "ns-button ns-main" : "ns-button",
      "aria-pressed": pressed,
      disabled: Boolean(disabled),
      // A click leaves no focus behind, or a stray Space would submit the next sample.
      onMouseDown: (event) => event.preventDefault(),
      ...rest,
    },
    children,
    shortcut && h("kbd", { "aria-hidden": true }, shortcut),
  );
}

export function Check({ label, title, checked, onChange }) {
  // The class lets OHIF's keys work while the box has the focus.
  const box = { type: "checkbox", className: "mousetrap", checked, onChange: ({ target }) => onChange(target.checked) };
  return h("label", { className: "ns-check", title }, h("input", box), label);
}

/** `options` are pairs of a value and its text. */
export function Select({ label, title, value, options, onChange }) {
  function changed({ target }) {
    onChange(target.value);
    target.blur(); // OHIF ignores keys while a field has the focus
  }
  return h(
    "label",
    { className: "ns-field", title },
    h("span", null, label),
    h(
      "select",
      { value, onChange: changed, "aria-label": label },
      options.map(([key, text]) => h("option", { key, value: key }, text)),
    ),
  );
}
