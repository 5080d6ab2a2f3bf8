// The lists of slices. Each card opens its slice in the annotator.

import { decide } from "../common/api.js";
import { authorName } from "../common/author.js";
import { element, find, list } from "../common/dom.js";
import { placeInWords } from "../common/words.js";
import { labelling, previewOf } from "./slices.js";

const DEAL_MAPS = { cam: "CAM", coarse: "Coarse", standard: "Standard", fine: "Fine" };

const note = (text) => element("p", { className: "soft" }, text);

function picture({ key, slice, model, version }, kind) {
  const image = element("img", { loading: "lazy", alt: "", src: previewOf(key, slice, kind, version ?? model ?? "") });
  image.onerror = () => (image.alt = "No picture");
  return image;
}

function card(item, kind, ...rest) {
  const title = element("strong", {}, placeInWords(item.volume, item.slice, item.is_frame));
  const link = element("a", { href: labelling(item.volume, item.slice) }, picture(item, kind), dealMaps(item), title);
  return element("article", { className: "card" }, link, ...rest);
}

function dealMaps(item) {
  const one = (kind) => element("figure", {}, picture(item, kind), element("figcaption", {}, DEAL_MAPS[kind]));
  return Boolean(item.maps?.length) && element("div", { className: "maps" }, ...item.maps.map(one));
}

function draft(item, refresh) {
  const failure = element("p", { role: "alert", hidden: true });
  const settle = (action) => async () => {
    const query = { image: item.volume, slice: item.slice, version: item.version };
    buttons.inert = true;
    try {
      await decide(`draft/${action}`, query, authorName());
      await refresh();
    } catch (error) {
      Object.assign(failure, { textContent: error.message, hidden: false });
    }
    buttons.inert = false;
  };
  const buttons = element(
    "p",
    { className: "buttons" },
    element("button", { onclick: settle("accept") }, "Accept"),
    element("button", { onclick: settle("discard") }, "Discard"),
  );
  const about = `By ${item.author}.${item.replaces ? " It would replace a confirmed label." : ""}`;
  return card(item, "draft", note(about), failure, buttons);
}

export function showCards(overview, refresh) {
  const { model, deal_maps: maps } = overview;
  const hasModel = model !== null;
  const pseudo = () => element("p", { className: "tag" }, "Holds a pseudo label");
  const sections = {
    queue: [
      { model, maps },
      (item) => card(item, hasModel ? "uncertainty" : "image", item.pseudo_label && pseudo(), note(item.reason)),
    ],
    drafts: [{}, (item) => draft(item, refresh)],
    suspects: [
      { model },
      (item) => card(item, "disagreement", note(`Dice ${item.dice.toFixed(2)}. By ${item.author}.`)),
    ],
    pseudo_labels: [{ model }, (item) => card(item, "standard")],
    skipped_slices: [{}, (item) => card(item, "image")],
  };
  for (const [name, [shared, build]] of Object.entries(sections)) {
    const { count, first } = overview[name];
    const items = first.map((item) => ({ ...item, ...shared }));
    find(`#${name}`).hidden = !count;
    find(`#${name} .count`).textContent = count > first.length ? `${first.length} of ${count}` : count;
    list(find(`#${name} .cards`), items, build);
  }
  find("#queue > p").hidden = !hasModel;
}
