// Second readings: how well the readers agree, and the slices that a reviewer has to settle.

import { requireName } from "../common/account.js";
import * as api from "../common/api.js";
import { askInDialog } from "../common/dialog.js";
import { element, find, list, say, uniqueId } from "../common/dom.js";
import { deliberate } from "../common/settling.js";
import { keepUpdating } from "../common/updating.js";
import { counted, placeInWords, timeInWords } from "../common/words.js";
import { previewOf } from "../dashboard/slices.js";
import { caseAddress } from "./links.js";

const mayReview = document.body.dataset.rights.includes("review");
const placeOf = (item) => placeInWords(item.title, item.slice, item.is_frame);
const linkTo = (item, ...children) => element("a", { href: caseAddress(item.volume, item.slice) }, ...children);
const row = (...cells) => element("tr", {}, ...cells.map((cell) => element("td", {}, cell)));

function settle(item, choice) {
  const [comment, id] = [element("input", { maxLength: 1000, autofocus: true }), uniqueId()];
  const effect = {
    first: "The label stays as it is.",
    second: `The mask by ${item.second_reader} becomes the label. If the case is signed, it has to be signed again.`,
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

function card(item) {
  const figure = (caption, more) =>
    element(
      "figure",
      {},
      element("img", { loading: "lazy", alt: "", src: previewOf(item.key, item.slice, { kind: "label", ...more }) }),
      element("figcaption", {}, caption),
    );
  const label = figure(`Label, first read by ${item.first_reader}`, { edition: item.base });
  const reading = figure(`Second reading by ${item.second_reader}`, { version: item.version });
  const button = (text, choice) => element("button", { onclick: deliberate(() => settle(item, choice)) }, text);
  return element(
    "article",
    { className: "card" },
    linkTo(item, element("div", { className: "beside" }, label, reading), element("strong", {}, placeOf(item))),
    element("p", { className: "soft" }, `Dice ${item.dice.toFixed(2)}`),
    mayReview &&
      element("div", { className: "buttons" }, button("Keep the label", "first"), button("Use the second", "second")),
  );
}

function show({
  share,
  of,
  read_slices: read,
  waiting_slices: waiting,
  agreement,
  differences,
  open,
  settled,
  ...more
}) {
  const plan = share ? `${Number((100 * share).toPrecision(3))}% of ${of} are read twice` : "Second reading is off";
  say("#plan", `${plan} · ${counted(read, "slice")} read${share ? ` · ${waiting.toLocaleString("en")} waiting` : ""}`);
  find("#off").hidden = Boolean(share || read);
  find("#nothing").hidden = !share || read > 0;
  find("#agreement").hidden = !agreement.length;
  list(find("#agreement tbody"), agreement, (item) => {
    const readers = item.first_reader ? [item.first_reader, item.second_reader] : ["All readers", ""];
    const line = row(item.first_reader ? "" : item.class_name, ...readers, `${item.slices}`, item.dice.toFixed(2));
    return Object.assign(line, { className: item.first_reader ? "" : "total" });
  });
  find("#differences").hidden = !read;
  say("#differences .count", differences > open.length ? `${open.length} of ${differences}` : `${differences}`);
  const rule = `Readings differ if a class has a Dice below ${more.agreed_dice}.`;
  say("#differences > p", `${rule} ${differences ? "The first counts until a reviewer chooses." : "None is open."}`);
  if (!find(".cards:hover") || !differences || document.documentElement.hasAttribute("data-settling"))
    list(find("#differences .cards"), open, card);
  find("#settled").hidden = !settled.length;
  list(find("#settled tbody"), settled, (item) => {
    const chosen = item.choice === "first" ? `First, by ${item.first_reader}` : `Second, by ${item.second_reader}`;
    return row(linkTo(item, placeOf(item)), chosen, item.comment, `${item.reviewer}, ${timeInWords(item.settled)}`);
  });
}

const refresh = keepUpdating(async () => show(await api.call("GET", "nextslice/agreement")));
