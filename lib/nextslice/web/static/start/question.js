// Asks which class each value of the masks means, where nothing says so. Each value is shown on a picture.

import * as api from "../common/api.js";
import { element, find, list, say } from "../common/dom.js";
import { counted } from "../common/words.js";

const MANY_VALUES = 3;
const capital = (text) => text[0].toUpperCase() + text.slice(1);

function card({ value, name, called, masks, meaning, example }, { classes, background, unknown }) {
  const choices = [...classes.map((each) => [each, each]), [background, "Background"], [unknown, "Not known"]];
  const options = choices.map(([key, text]) => element("option", { value: key, selected: key === meaning }, text));
  const src = api.address("nextslice/api/import-picture", { value });
  return element(
    "label",
    {},
    element("img", { alt: "", loading: "lazy", src }),
    element("span", {}, capital(name), called && ` (${called})`, " is"),
    element("select", { name: value }, ...options),
    element("span", { className: "soft", title: example }, `In ${counted(masks, "mask")}, such as ${example}`),
  );
}

/** Show the question, or the answer that can be changed, or nothing. */
export async function showQuestion(mayAnswer) {
  const question = await api.get("import-question");
  find("#question").hidden = !question;
  if (!question) return;
  const { folder, is_open: isOpen, classes, values } = question;
  const ask = mayAnswer ? "Check the guess below." : "An admin must say what it is.";
  say(
    "#question-state",
    isOpen
      ? `Nothing says what the masks in the folder “${folder}” show, so none of them is imported yet. ${ask}`
      : `The masks in the folder “${folder}” are imported as below. Another answer replaces only what the import wrote.`,
  );
  find("#question-state").classList.toggle("warning", isOpen);
  list(
    find("#values"),
    values.map((each) => ({ ...each, classes })),
    (each) => card(each, question),
  );
  find("#question fieldset").disabled = !mayAnswer;
  say("#import", isOpen ? "Import the masks" : "Import again");
  find("#import").classList.toggle("primary", isOpen);
  say("#all-one-class", classes.length === 1 && values.length >= MANY_VALUES && `All are ${classes[0]}`);
}

find("#all-one-class").onclick = () => {
  for (const select of document.querySelectorAll("#values select")) select.selectedIndex = 0;
};

find("#import").onclick = async () => {
  const selects = [...document.querySelectorAll("#values select")];
  const meanings = Object.fromEntries(selects.map((select) => [select.name, select.value]));
  find("#question fieldset").disabled = true;
  say("#import-problem", null);
  say("#import", "Importing…");
  try {
    await api.post("import-answer", { meanings }, { timeout: 3_600_000 });
  } catch (error) {
    say("#import-problem", error.message);
  }
  await showQuestion(true).catch(() => (find("#question fieldset").disabled = false));
};
