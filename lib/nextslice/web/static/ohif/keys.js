// Key bindings. OHIF lists them under Preferences, where they can be changed.

import { BRUSH, ERASER } from "./brush.js";

const MOD = navigator.platform.startsWith("Mac") ? "command" : "ctrl";

const bind = (keys, label, commandName, commandOptions = {}) => ({
  keys,
  label,
  commandName,
  commandOptions,
  isEditable: true,
});

export const KEYS = [
  bind([MOD, "enter"], "Submit Label", "submitLabel"),
  bind(["n"], "Next Sample", "nextSample"),
  bind(["."], "Next Requested Slice", "stepRequested", { direction: 1 }),
  bind([","], "Previous Requested Slice", "stepRequested", { direction: -1 }),
  bind(["b"], "Brush", "useTool", { toolName: BRUSH }),
  bind(["e"], "Eraser", "useTool", { toolName: ERASER }),
  bind(["]"], "Larger Brush", "growBrush", { direction: 1 }),
  bind(["["], "Smaller Brush", "growBrush", { direction: -1 }),
  bind([MOD, "z"], "Undo", "undoEdit"),
  bind([MOD, "shift", "z"], "Redo", "redoEdit"),
  bind(["x"], "Clear Slice", "clearSlice"),
  bind(["m"], "Show or Hide Mask", "toggleMask"),
  bind(["c"], "Next Channel", "nextChannel"),
  ...[1, 2, 3, 4, 5, 6, 7, 8, 9].map((value) => bind([`${value}`], `Class ${value}`, "useClass", { value })),
  bind(["w"], "Window Level", "useTool", { toolName: "WindowLevel" }),
  bind(["p"], "Pan", "useTool", { toolName: "Pan" }),
  bind(["z"], "Zoom", "useTool", { toolName: "Zoom" }),
  bind(["down"], "Next Image", "nextImage"),
  bind(["up"], "Previous Image", "previousImage"),
  bind(["home"], "First Image", "firstImage"),
  bind(["end"], "Last Image", "lastImage"),
  bind(["+"], "Zoom In", "scaleUpViewport"),
  bind(["-"], "Zoom Out", "scaleDownViewport"),
  bind(["="], "Zoom to Fit", "fitViewportToWindow"),
];

const NAMES = { ctrl: "Ctrl", command: "⌘", shift: "Shift", enter: "Enter" };

/** The keys that a binding has now, as they are printed on a keyboard. */
export function keysOf(hotkeysManager, label) {
  const keys = Object.values(hotkeysManager.hotkeyDefinitions).find((binding) => binding.label === label)?.keys ?? [];
  return keys.map((key) => NAMES[key] ?? key.toUpperCase()).join("+");
}
