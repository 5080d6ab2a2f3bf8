// The quick annotator: the editor on a plain canvas, one slice at a time.

import { find } from "../common/dom.js";
import { createEditor } from "../editor/start.js";
import { Viewport } from "./viewport.js";

const SIDES = ["RL", "AP", "IS"];
const SLANT = 0.25;

/** The patient's side that a direction in LPS points to, and the next most where it is oblique. */
function sideOf(direction) {
  return [0, 1, 2]
    .filter((axis) => Math.abs(direction[axis]) > SLANT * Math.hypot(...direction))
    .sort((a, b) => Math.abs(direction[b]) - Math.abs(direction[a]))
    .map((axis) => SIDES[axis][Number(direction[axis] > 0)])
    .join("");
}

function showEdges(sample) {
  const directions = (sample?.steps ?? []).slice(0, 2).flatMap((step) => [step.map((mm) => -mm), step]);
  [...find("#edges").children].forEach((edge, n) => {
    edge.textContent = sample && !sample.photograph ? sideOf(directions[n]) : "";
  });
}

const editor = createEditor(new Viewport(find("#viewport")), { page: "annotator", ahead: 2, wholeVolumes: false });
editor.addEventListener("change", () => showEdges(editor.task?.sample));
editor.session.run();
