// The table of classes.

import { hasRight } from "../common/account.js";
import { asTree, fetchClasses } from "../common/classes.js";
import { element, find, list } from "../common/dom.js";
import { deliberate } from "../common/settling.js";
import { counted } from "../common/words.js";
import { askToAdd, askToEdit, askToMerge, askToUnmerge } from "./class-dialogs.js";

const INDENT_REM = 1.25;
const isAdmin = hasRight("admin");
const study = { list: null, refresh: null };
let fetchedEdition = null;

/** Only an admin gets one. */
const button = (text, ariaLabel, open) => isAdmin && element("button", { ariaLabel, onclick: deliberate(open) }, text);

function notesOn(item) {
  const gaps = [];
  if (!item.has_example) gaps.push("No example yet");
  if (item.missing_slices) gaps.push(`Unknown on ${counted(item.missing_slices, "labelled slice")}`);
  const merges = Object.entries(item.merged_names).map(([id, name]) => {
    const undo = button("Undo", `Undo the merge of ${name}`, () => askToUnmerge(id, name, item, study));
    return element("div", {}, `Includes ${name}`, undo);
  });
  return [gaps.length > 0 && gaps.join(". "), ...merges];
}

function row(item) {
  const style = `background: ${item.colour}; margin-left: ${item.depth * INDENT_REM}rem`;
  const edit = button("Edit", `Edit ${item.name}`, () => askToEdit(item, study));
  const merge = !item.isAlone && button("Merge", `Merge ${item.name}`, () => askToMerge(item, study));
  return element(
    "tr",
    {},
    element("td", { className: "name" }, element("i", { className: "swatch", style }), item.name),
    element("td", { className: "value" }, item.value),
    element("td", { className: "notes soft" }, ...notesOn(item)),
    element("td", { className: "actions" }, edit, merge),
  );
}

export async function showClasses(overview, refresh) {
  find("#unnamed").hidden = overview.has_classes;
  find("#classes").hidden = !overview.has_classes;
  study.refresh = refresh;
  const edition = `${overview.classes_revision} ${overview.labels_version}`;
  if (edition !== fetchedEdition) {
    study.list = await fetchClasses();
    fetchedEdition = edition;
  }
  const { classes, max_classes: limit } = study.list;
  const items = asTree(classes).map((item) => ({ ...item, isAlone: classes.length === 1 }));
  list(find("#classes tbody"), items, row);
  find("#add-class").hidden = !isAdmin || classes.length >= limit;
}

find("#add-class").onclick = deliberate(() => askToAdd(study));
