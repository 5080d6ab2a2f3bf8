// Everything around the slice, brought into line with the state.

import { cssColourOf } from "../common/colours.js";
import { element, find, list, say } from "../common/dom.js";
import { counted, placeInWords, waitInWords } from "../common/words.js";
import { useClass } from "./actions.js";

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

function curtainOf({ task, end, isElsewhere, outbox }) {
  if (isElsewhere) return ["Labelling goes on in another tab", "Your work has moved there."];
  if (task?.problem) {
    return ["This slice cannot be shown", `${task.problem}${task.isEdited ? " Accept still sends your work." : ""}`];
  }
  if (task || !end || outbox.size) return ["", "Loading…"];
  if (!end.all_handed_out) return ["Nothing is left to label", "New images in the studies folder appear here."];
  return ["The other slices are with annotators", `Unanswered ones return ${waitInWords(end.retry_after_seconds)}.`];
}

function showClasses(editor) {
  if (!editor.task) return;
  const classes = editor.task.sample.classes.map((name, n) => ({ name, value: n + 1 }));
  list(find("#class-list"), classes, ({ name, value }) =>
    element(
      "button",
      { title: name, onclick: () => useClass(editor, value) },
      element("i", { style: `background: ${cssColourOf(value)}` }),
      element("span", {}, name),
      value <= 9 && element("kbd", {}, value),
    ),
  );
  [...find("#class-list").children].forEach((button, n) => (button.ariaPressed = n + 1 === editor.value));
}

function reasonOf({ sample, index, hasLabel }) {
  if (hasLabel) return "This slice has a label. Accepting replaces it, and the earlier one is kept.";
  if (sample.skipped.includes(index)) return "This slice was skipped. Accepting brings it back.";
  return sample.drafts.includes(index) ? "This slice holds a draft." : sample.reason;
}

export function showPanel(sitting, editor, actions) {
  const { task, offset } = editor;
  const { status, outbox, trouble } = sitting;
  const title = task ? placeInWords(task.sample.name, task.index, task.sample.size[2] === 1) : "nextslice";
  say("#title", title);
  say("#reason", task && reasonOf(task));
  find("#reason").title = find("#reason").textContent;
  say("#looking", task && offset && `Looking at slice ${task.index + offset}. Enter returns to slice ${task.index}.`);
  showEdges(task?.sample);
  showClasses(editor);
  find("#neighbours").hidden = task?.sample.size[2] === 1;
  for (const name of ["size", "level", "width"]) find(`#${name}`).value = editor[name] ?? 1;
  for (const button of document.querySelectorAll("[data-action]")) {
    const { can, isOn } = actions[button.dataset.action];
    Object.assign(button, { disabled: !can(), ariaPressed: isOn?.() ?? null });
  }

  const [heading, text] = curtainOf(sitting);
  find("#curtain").hidden = Boolean(task);
  say("#curtain h2", heading);
  say("#curtain p", text);
  find("#resume").hidden = !sitting.isElsewhere;

  const dice = status?.advice.estimated_dice;
  const advice = dice ? ` · Dice about ${dice.toFixed(2)}${status.advice.stop ? ", a good place to stop" : ""}` : "";
  say("#tally", status && `${counted(status.confirmed_slices, "slice")} labelled${advice}`);
  say("#saving", outbox.size ? `${counted(outbox.size, "answer")} to send` : "All answers saved");
  find("#saving").classList.toggle("waiting", Boolean(outbox.trouble));
  const assurance = sitting.isSafeToLeave ? " Your work is kept in this browser until it can be sent." : "";
  say("#trouble", trouble && !sitting.isElsewhere && trouble + assurance);
  say("#remark", sitting.remark ?? task?.remark);
}
