// The dialogs that add, edit, merge and part classes. Each says beforehand what it will do to labels and signatures.

import { requireName } from "../common/account.js";
import * as api from "../common/api.js";
import { asTree } from "../common/classes.js";
import { askInDialog } from "../common/dialog.js";
import { element, uniqueId } from "../common/dom.js";
import { counted } from "../common/words.js";

const NO_EFFECT = { slices_unknown: 0, signatures_ended: 0 };
const MAY_BE_EMPTIED = ["parent", "code"];

const field = (label, control) => element("label", {}, label, control);
const hint = (text) => element("p", { className: "soft" }, text);

/** A list of the classes other than `self`. The first entry stands for none. */
function choiceOf(classes, self, none, properties) {
  const others = asTree(classes).filter(({ id }) => id !== self?.id);
  const options = [{ id: "", name: none }, ...others].map(({ id, name }) => element("option", { value: id }, name));
  return Object.assign(element("select", {}, ...options), properties);
}

/** `unknown` names what labelled slices would say nothing about. */
function effectInWords({ slices_unknown: slices, signatures_ended: ended, signatures_back: back }, unknown) {
  const sentences = [
    slices ? `${unknown} will be unknown on ${counted(slices, "labelled slice")}.` : "Every label stands.",
    ended ? `${counted(ended, "signed case")} will have to be signed again.` : "No signature ends.",
  ];
  if (back) sentences.push(`${counted(back, "earlier signature")} will count again.`);
  return sentences.join(" ");
}

/** One more labelled slice is no news in a busy study. A loss that was not announced is. */
function isWorse(effect, told) {
  const losesLabels = effect.slices_unknown > 0 && told.slices_unknown === 0;
  return losesLabels || effect.signatures_ended > told.signatures_ended;
}

/**
 * Ask for one change, to the list as it was when the dialog opened. If someone has changed that, the server says so.
 *
 * `change()` makes it from the fields. `trial()` gives a change with the same effect, or null until the fields say
 * enough. `study` has the classes' `list`, and `refresh()` to fetch it again.
 */
function askForChange({ title, verb, fields, change, trial = change, unknown = () => "A class" }, study) {
  const forecast = element("p", { className: "notice", role: "status", hidden: true });
  let { revision } = study.list;
  let told = NO_EFFECT;
  let asked;

  const effectOf = (proposed) => api.post("class-effect", { change: proposed });

  function tell(effect) {
    told = effect;
    Object.assign(forecast, { textContent: effectInWords(effect, unknown()), hidden: false });
    forecast.classList.toggle("warning", isWorse(effect, NO_EFFECT));
  }

  async function lookAhead() {
    const proposed = trial();
    const text = JSON.stringify(proposed);
    if (text === asked) return;
    asked = text;
    told = NO_EFFECT;
    Object.assign(forecast, { textContent: "Looking at the labels…", className: "notice", hidden: !proposed });
    if (!proposed) return;
    try {
      const effect = await effectOf(proposed);
      if (text === asked) tell(effect);
    } catch (error) {
      if (text === asked) forecast.textContent = error.message;
    }
  }

  async function apply() {
    const toldAtPress = told;
    const effect = await effectOf(change());
    tell(effect);
    if (isWorse(effect, toldAtPress))
      throw new Error(`Nothing was changed yet. Read the above, and press ${verb} again.`);
    await api.post("classes", { revision, author: await requireName(), change: change() });
  }

  askInDialog(title, verb, [...fields, forecast], async () => {
    try {
      await apply();
    } catch (error) {
      // The person has now been told of the colleague's change, so their next try is for the new list.
      if (error.status === 409) {
        await study.refresh();
        revision = study.list.revision;
      }
      throw error;
    }
    await study.refresh();
  });
  forecast.closest("form").addEventListener("change", lookAhead);
  lookAhead();
}

/** The fields of a class, or of a new one. `changed()` gives those that the person has changed. */
function fieldsOf(item, list) {
  const range = { type: "number", min: 1, max: 255 };
  const controls = {
    name: element("input", { value: item?.name ?? "", required: true, maxLength: 100, autofocus: true }),
    colour: element("input", { type: "color", value: item?.colour ?? list.next_colour }),
    value: element("input", { ...range, value: item?.value ?? "", placeholder: "The next free" }),
    parent: choiceOf(list.classes, item, "No other class", { value: item?.parent ?? "" }),
    code: element("input", { value: item?.code ?? "", placeholder: "Such as SCT:10200004:Liver" }),
  };
  const before = Object.fromEntries(Object.entries(controls).map(([name, { value }]) => [name, value]));
  function changed() {
    const entries = Object.entries(controls)
      .filter(([name, { value }]) => value !== before[name] && (value || MAY_BE_EMPTIED.includes(name)))
      .map(([name, { value }]) => [name, name === "value" ? Number(value) : value]);
    return Object.fromEntries(entries);
  }
  const pair = [field("Colour", controls.colour), field("Value in mask files", controls.value)];
  const fields = [
    field("Name", controls.name),
    element("div", { className: "fields" }, ...pair),
    field("Lies inside", controls.parent),
    field("Code in DICOM exports", controls.code),
  ];
  return { fields, changed };
}

export function askToAdd(study) {
  const { fields, changed } = fieldsOf(null, study.list);
  const anyNewClass = { action: "add", name: uniqueId() };
  const dialog = {
    title: "Add a class",
    verb: "Add",
    fields,
    change: () => ({ action: "add", ...changed() }),
    trial: () => anyNewClass,
    unknown: () => "The new class",
  };
  askForChange(dialog, study);
}

export function askToEdit(item, study) {
  const { fields, changed } = fieldsOf(item, study.list);
  const dialog = {
    title: `Edit ${item.name}`,
    verb: "Save",
    fields,
    change: () => ({ action: "edit", id: item.id, ...changed() }),
    trial: () => ({ action: "edit", id: item.id }),
  };
  askForChange(dialog, study);
}

export function askToMerge(item, study) {
  const into = choiceOf(study.list.classes, item, "Choose a class", { required: true });
  const [same, different] = [0, 1].map(() => element("input", { type: "radio", name: "sameness", required: true }));
  const answer = (input, title, text) =>
    element(
      "label",
      { className: "choice" },
      input,
      element("strong", {}, title),
      element("span", { className: "soft" }, text),
    );
  const question = element(
    "fieldset",
    {},
    element("legend", {}, "Are the two the same structure?"),
    answer(same, "Yes, under two names", "A label for either counts for both."),
    answer(different, "No, two structures to be joined", "A label has to answer for both."),
  );
  const change = () => ({ action: "merge", id: item.id, into: into.value, is_same_structure: same.checked });
  const dialog = {
    title: `Merge ${item.name}`,
    verb: "Merge",
    fields: [field("Into", into), question, hint(`Every pixel of ${item.name} becomes that class. You can undo this.`)],
    change,
    trial: () => (into.value && (same.checked || different.checked) ? change() : null),
    unknown: () => "The merged class",
  };
  askForChange(dialog, study);
}

/** Undo the merge of the class `id`, which was called `name`, into `holder`. */
export function askToUnmerge(id, name, holder, study) {
  const dialog = {
    title: `Undo the merge of ${name}`,
    verb: "Undo the merge",
    fields: [hint(`What was drawn as ${name} becomes that again. What was drawn as ${holder.name} stays.`)],
    change: () => ({ action: "unmerge", id }),
    unknown: () => `${name} or ${holder.name}`,
  };
  askForChange(dialog, study);
}
