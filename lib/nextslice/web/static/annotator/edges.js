// The letters for the patient's sides, at the edges of a slice.

import { find } from "../common/dom.js";

const SIDES = ["RL", "AP", "IS"];
const SLANT = 0.25;

/** The patient's side that a direction in LPS points to, and the next most where it is oblique. */
export function sideOf(direction) {
  return [0, 1, 2]
    .filter((axis) => Math.abs(direction[axis]) > SLANT * Math.hypot(...direction))
    .sort((a, b) => Math.abs(direction[b]) - Math.abs(direction[a]))
    .map((axis) => SIDES[axis][Number(direction[axis] > 0)])
    .join("");
}

export function showEdges(sample) {
  const directions = (sample?.steps ?? []).slice(0, 2).flatMap((step) => [step.map((mm) => -mm), step]);
  [...find("#edges").children].forEach((edge, n) => {
    edge.textContent = sample && !sample.photograph ? sideOf(directions[n]) : "";
  });
}
