// The table of classes, and the dialogs that add, edit and merge them.

import { requireName } from "../common/account.js";
import * as api from "../common/api.js";
import { asTree, fetchClasses } from "../common/classes.js";
import { askInDialog } from "../common/dialog.js";
import { element, find, list } from "../common/dom.js";
import { counted } from "../common/words.js";

const isAdmin = document.body.dataset.rights.includes("admin");
const held = { list: null, edition: null };

const field = (label, control) => element("label", {}, label, control);
const hint = (text) => element("p", { className: "soft" }, text);

/** A list of the classes other than `self`. The first entry stands for none. */
function choiceOf(self, none, properties) {
  const others = asTree(held.list.classes).filter(({ id }) => id !== self?.id);
  const options = [{ id: "", name: none }, ...others].map(({ id, name }) => element("option", { value: id }, name));
  return Object.assign(element("select", {}, ...options), properties);
}

/** The change is for the list as it was when the dialog opened. If someone has changed that, the server says so. */
function askForChange(title, verb, fields, changeOf, refresh) {
  let { revision } = held.list;
  askInDialog(title, verb, fields, async () => {
    try {
      await api.post("classes", { revision, author: await requireName(), change: changeOf() });
    } finally {
      await refresh();
      ({ revision } = held.list);
    }
  });
}

/** Edit a class, or without one add a class. Only the fields that the person changes are sent. */
function edit(item, refresh) {
  const controls = {
    name: element("input", { value: item?.name ?? "", required: true, maxLength: 100, autofocus: true }),
    colour: element("input", { type: "color", value: item?.colour ?? held.list.next_colour }),
    value: element("input", {
      type: "number",
      min: 1,
      max: 255,
      value: item?.value ?? "",
      placeholder: "The next free",
    }),
    parent: choiceOf(item, "No other class", { value: item?.parent ?? "" }),
    code: element("input", { value: item?.code ?? "", placeholder: "Such as SCT:10200004:Liver" }),
  };
  const before = Object.fromEntries(Object.entries(controls).map(([name, { value }]) => [name, value]));
  function changeOf() {
    const changed = Object.entries(controls)
      .filter(([name, { value }]) => value !== before[name] && (value || ["parent", "code"].includes(name)))
      .map(([name, { value }]) => [name, name === "value" ? Number(value) : value]);
    return { action: item ? "edit" : "add", id: item?.id, ...Object.fromEntries(changed) };
  }
  const fields = [
    field("Name", controls.name),
    element(
      "div",
      { className: "fields" },
      field("Colour", controls.colour),
      field("Value in mask files", controls.value),
    ),
    field("Lies inside", controls.parent),
    field("Code in DICOM exports", controls.code),
    hint(item ? "Labels and the model keep this class." : "On slices that are labelled already, it starts as unknown."),
  ];
  askForChange(item ? `Edit ${item.name}` : "Add a class", item ? "Save" : "Add", fields, changeOf, refresh);
}

function merge(item, refresh) {
  const into = choiceOf(item, "Choose a class", { required: true });
  const fields = [field("Into", into), hint(`Every pixel of ${item.name} becomes that class. This cannot be undone.`)];
  const changeOf = () => ({ action: "merge", id: item.id, into: into.value });
  askForChange(`Merge ${item.name}`, "Merge", fields, changeOf, refresh);
}

function row(item, refresh) {
  const { name, colour, value, depth, has_example: hasExample, missing_slices: missing, isAlone } = item;
  const swatch = element("i", { className: "swatch", style: `background: ${colour}; margin-left: ${depth * 1.25}rem` });
  const gaps = [!hasExample && "No example yet", missing > 0 && `Unknown on ${counted(missing, "labelled slice")}`];
  const button = (text, open) =>
    element("button", { ariaLabel: `${text} ${name}`, onclick: () => open(item, refresh) }, text);
  return element(
    "tr",
    {},
    element("td", {}, swatch, name),
    element("td", {}, value),
    element("td", { className: "soft" }, gaps.filter(Boolean).join(". ")),
    element("td", {}, isAdmin && button("Edit", edit), isAdmin && !isAlone && button("Merge", merge)),
  );
}

export async function showClasses({ classes_revision: revision, labels_version: version }, refresh) {
  const edition = `${revision} ${version}`;
  if (edition !== held.edition) Object.assign(held, { list: await fetchClasses(), edition });
  const { classes, max_classes: limit } = held.list;
  const items = asTree(classes).map((item) => ({ ...item, isAlone: classes.length === 1 }));
  list(find("#classes tbody"), items, (item) => row(item, refresh));
  Object.assign(find("#add-class"), {
    hidden: !isAdmin || classes.length >= limit,
    onclick: () => edit(null, refresh),
  });
}
