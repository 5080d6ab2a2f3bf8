// The controls of templates/editor.html, which each page lays out in its own way.

import { address } from "../common/api.js";
import { asTree } from "../common/classes.js";
import { element, find, list, say } from "../common/dom.js";
import { placeInWords } from "../common/words.js";
import { ACTIONS, canRun, runAction } from "./actions.js";
import { CT_PRESETS } from "./grey-window.js";
import { printed } from "./keys.js";
import { badgeOf, bannersOf, placeholderOf, progressOf, reasonOf, savingOf, troubleOf } from "./messages.js";

const OWN_WINDOW = "The image's own";
const SET_BY_HAND = "Set by hand";

export function wireControls(editor) {
  addEventListener("click", (event) => {
    const control = event.target.closest("button, [type=range], [type=checkbox]");
    // Left in focus after a click, it would take Enter and the arrows for itself.
    if (event.detail) control?.blur();
    const name = control?.dataset.action;
    if (name) runAction(editor, name, event);
  });
  find("#size").oninput = ({ target }) => editor.resizeBrush(target.valueAsNumber);
  find("#tolerance").oninput = ({ target }) => editor.change({ tolerance: target.valueAsNumber });
  for (const name of ["width", "level"]) {
    const field = find(`#${name}`);
    field.oninput = () => editor.task && editor.setWindow({ [name]: field.valueAsNumber });
    field.onkeydown = ({ key }) => key === "Enter" && field.blur();
    field.onblur = () => showWindow(editor);
  }
  find("#preset").onchange = ({ target }) => {
    editor.setWindow(CT_PRESETS[target.value] ?? null);
    target.blur();
  };
}

function showButtons(editor, state, keysOf) {
  // They would flicker with every stroke. The table still decides what a press does.
  if (state === "gesture") return;
  for (const button of document.querySelectorAll("[data-action]")) {
    const name = button.dataset.action;
    const { label, isOn } = ACTIONS[name];
    const keys = keysOf(name).map(printed);
    Object.assign(button, { disabled: !canRun(editor, name, state), ariaPressed: isOn?.(editor) ?? null });
    if (label) button.title = `${label} (${keys.join(" or ")})`;
    const hint = button.querySelector("kbd");
    if (hint && hint.textContent !== keys[0]) hint.textContent = keys[0];
  }
}

function showClasses(editor) {
  if (!editor.task) return;
  const tree = asTree(editor.task.labelMap.classes);
  const items = tree.map(({ id, name, colour, number, depth }) => ({
    name,
    colour,
    number,
    depth,
    isLocked: editor.locked.has(id),
  }));
  list(find("#class-list"), items, ({ name, colour, number, depth, isLocked }) =>
    element(
      "button",
      { title: name, style: `margin-left: ${depth}rem`, onclick: () => editor.task && editor.useClass(number) },
      element("i", { className: "swatch", style: `background: ${colour}` }),
      element("span", {}, name),
      isLocked && element("small", { className: "soft" }, "locked"),
      number <= 9 && element("kbd", { ariaHidden: true }, number),
    ),
  );
  [...find("#class-list").children].forEach((button, at) => (button.ariaPressed = tree[at].number === editor.value));
}

function showWindow(editor) {
  find("#window").disabled = !editor.task;
  if (!editor.task) return;
  const { width, level } = editor.window;
  const presets = editor.ownWindow.is_ct ? Object.keys(CT_PRESETS) : [];
  const preset = presets.find((name) => CT_PRESETS[name].width === width && CT_PRESETS[name].level === level);
  const chosen = editor.greyWindow.isOwn ? OWN_WINDOW : (preset ?? SET_BY_HAND);
  const option = (name) => element("option", { hidden: name === SET_BY_HAND }, name);
  list(find("#preset"), [OWN_WINDOW, ...presets, SET_BY_HAND], option);
  if (find("#preset").value !== chosen) find("#preset").value = chosen;
  for (const [name, value] of Object.entries({ width, level })) {
    const field = find(`#${name}`);
    if (field !== document.activeElement) field.value = width >= 50 ? Math.round(value) : Number(value.toPrecision(3));
  }
}

function showTexts(editor) {
  const { task, session, channel } = editor;
  const isOneOfMany = task && !session.wholeVolumes && task.sample.size[2] > 1;
  const title = task && placeInWords(task.sample.title, task.index, !isOneOfMany);
  say("#title", task && (task.sample.windows.length > 1 ? `${title} · channel ${channel}` : title));
  say("#reason", task && reasonOf(editor));
  find("#reason").title = find("#reason").textContent;
  const [kind, badge] = badgeOf(editor);
  say("#badge", badge);
  find("#badge").dataset.kind = kind;

  const [heading, text] = placeholderOf(session);
  find("#placeholder").hidden = Boolean(task);
  say("#placeholder h2", heading);
  say("#placeholder p", text);
  find("#placeholder button").hidden = Boolean(session.task) || !session.queue.end?.yours;

  const { queue, study } = session;
  Object.assign(find("#placeholder a"), {
    href: address("nextslice/cases/"),
    hidden: !(queue.end?.done || session.task?.problem) || !queue.isFinishing,
  });
  const leadsOn = study.status?.advice.stop && !queue.isFinishing;
  Object.assign(find("#to-cases"), { href: address("nextslice/finish/"), hidden: !leadsOn });

  const confirming = document.querySelector("[data-action=accept]")?.firstChild;
  if (confirming) {
    confirming.parentNode.dataset.text ??= confirming.textContent;
    const wording = editor.isPointing ? "Mark this end " : confirming.parentNode.dataset.text;
    if (confirming.textContent !== wording) confirming.textContent = wording;
  }

  say("#tally", study.status && progressOf(study.status));
  say("#saving", savingOf(session));
  find("#saving").classList.toggle("waiting", Boolean(session.trouble));
  say("#trouble", troubleOf(editor));
  say("#notice", session.notices.text ?? (session.task?.refusal && `Not saved. ${session.task.refusal}`));
  for (const [id, words] of Object.entries(bannersOf(editor))) {
    find(`#${id}`).hidden = !words;
    say(`#${id} span`, words);
  }
}

export function showControls(editor, keysOf) {
  const { state } = editor;
  document.body.dataset.state = state;
  document.body.toggleAttribute("data-fresh", editor.isFresh);
  showButtons(editor, state, keysOf);
  showClasses(editor);
  showWindow(editor);
  showTexts(editor);
  find("#size").value = editor.size ?? 1;
  say("#size-text", editor.size && `${editor.size} px`);
  find("#tolerance").parentNode.hidden = editor.tool !== "threshold";
  say("#tolerance-text", `± ${editor.tolerance}%`);
  find("#overlay").ariaBusy = (editor.isLoading && !editor.isIdle) || editor.isWaiting;
}
