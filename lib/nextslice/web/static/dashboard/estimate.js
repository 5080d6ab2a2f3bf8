// The tile with the estimated Dice, each class's own, and the advice.

import { element, find, list, say } from "../common/dom.js";

const rangeOf = ({ low, high }) => `${low.toFixed(2)} to ${high.toFixed(2)}`;

function row(each) {
  const figures = each.estimated_dice === null ? ["–", "–"] : [each.estimated_dice.toFixed(2), rangeOf(each)];
  return element("tr", {}, ...[each.name, ...figures, each.checked].map((text) => element("td", {}, String(text))));
}

export function showEstimate({ status: { advice } }) {
  const target = advice.target_dice ? ` The target is ${advice.target_dice}.` : "";
  say("#dice", advice.estimated_dice?.toFixed(2) ?? "–");
  say("#range", advice.estimated_dice !== null && `Probably ${rangeOf(advice)} (80% range).${target}`);
  say("#gain", advice.message);
  find("#advice").classList.toggle("stop", advice.stop);
  find("#by-class").hidden = advice.classes.length < 2;
  list(find("#by-class tbody"), advice.classes, row);
}
