// Second readings: how well the readers agree, and the slices that a reviewer has to settle.

import { hasRight, requireName } from "../common/account.js";
import * as api from "../common/api.js";
import { askInDialog } from "../common/dialog.js";
import { element, find, list, say, uniqueId } from "../common/dom.js";
import { deliberate } from "../common/settling.js";
import { keepUpdating } from "../common/updating.js";
import { counted, placeInWords, timeInWords } from "../common/words.js";
import { previewOf } from "../dashboard/slices.js";
import { caseAddress } from "./links.js";

const placeOf = (item) => placeInWords(item.title, item.slice, item.is_frame);
const linkTo = (item, ...children) => element("a", { href: caseAddress(item.volume, item.slice) }, ...children);
const row = (...cells) => element("tr", {}, ...cells.map((cell) => element("td", {}, cell)));

function settle(item, choice) {
  const comment = element("input", { maxLength: 1000, autofocus: true });
  const id = uniqueId();
  const effect = {
    first: "The label stays as it is.",
    second: `The mask by ${item.second_reader} becomes the label, within its box if it has one. If the case is signed, it has to be signed again.`,
  };
  const fields = [
    element("label", {}, "Comment (optional)", comment),
    element("p", { className: "soft" }, `${effect[choice]} Both stay in the slice's history.`),
  ];
  askInDialog(`Settle ${placeOf(item)}`, "Settle", fields, async () => {
    const { volume: image, slice: index, base } = item;
    await api.post("settle", { id, image, index, base, choice, comment: comment.value, author: await requireName() });
    refresh();
  });
}

/** The two masks that a row's Dice compares. Where the second reading has a box, both are cut to it. */
function beside(item) {
  function figure(caption, version) {
    const src = previewOf(item.key, item.slice, { kind: "label", version, within: item.version });
    return element("figure", {}, element("img", { loading: "lazy", alt: "", src }), element("figcaption", {}, caption));
  }
  const label = figure(`Label by ${item.first_reader}`, item.base);
  const reading = figure(`Second reading by ${item.second_reader}`, item.version);
  return element("div", { className: "beside" }, label, reading);
}

function card(item) {
  const button = (text, choice) => element("button", { onclick: deliberate(() => settle(item, choice)) }, text);
  return element(
    "article",
    { className: "card" },
    linkTo(item, beside(item), element("strong", {}, placeOf(item))),
    element("p", { className: "soft" }, `Dice ${item.dice.toFixed(2)}`),
    hasRight("review") &&
      element("div", { className: "buttons" }, button("Keep the label", "first"), button("Use the second", "second")),
  );
}

function settledCard(item) {
  const chosen = item.choice === "first" ? "kept the label" : "took the second reading";
  return element(
    "article",
    { className: "card" },
    linkTo(item, beside(item), element("strong", {}, placeOf(item))),
    element(
      "p",
      { className: "soft" },
      `Dice ${item.dice.toFixed(2)}. ${item.reviewer} ${chosen}, ${timeInWords(item.settled)}.`,
    ),
    Boolean(item.comment) && element("p", {}, item.comment),
  );
}

function showPlan({ share, of, read_slices: read, waiting_slices: waiting }) {
  const parts = ["Second reading is off", `${counted(read, "slice")} read`];
  if (share) {
    parts[0] = `${Number((100 * share).toPrecision(3))}% of ${of} are read twice`;
    parts.push(`${waiting.toLocaleString("en")} waiting`);
  }
  say("#plan", parts.join(" · "));
  find("#off").hidden = Boolean(share || read);
  find("#nothing").hidden = !share || read > 0;
}

function showAgreement({ agreement }) {
  find("#agreement").hidden = !agreement.length;
  list(find("#agreement tbody"), agreement, (item) => {
    const figures = [`${item.slices}`, item.dice.toFixed(2)];
    if (item.first_reader) return row("", item.first_reader, item.second_reader, ...figures);
    return Object.assign(row(item.class_name, "All readers", "", ...figures), { className: "total" });
  });
}

function showDifferences({ read_slices: read, agreed_dice: agreed, differences, open, settled }) {
  find("#differences").hidden = !read;
  say("#differences .count", differences > open.length ? `${open.length} of ${differences}` : `${differences}`);
  const rule = `Readings differ if a class has a Dice below ${agreed}. A reading of a box counts within that box.`;
  say("#differences > p", `${rule} ${differences ? "The first counts until a reviewer chooses." : "None is open."}`);
  // No card moves under the pointer, except just after a dialog has closed, when clicks are ignored.
  const mayMove = !find("#differences .cards:hover") || document.documentElement.hasAttribute("data-settling");
  if (mayMove || !differences) list(find("#differences .cards"), open, card);
  find("#settled").hidden = !settled.length;
  list(find("#settled .cards"), settled, settledCard);
}

function show(readings) {
  showPlan(readings);
  showAgreement(readings);
  showDifferences(readings);
}

const refresh = keepUpdating(async () => show(await api.call("GET", "nextslice/agreement")));
