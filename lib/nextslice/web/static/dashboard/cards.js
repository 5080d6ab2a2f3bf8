// The lists of slices. Each card opens its slice in the annotator.

import { requireName } from "../common/account.js";
import * as api from "../common/api.js";
import { element, find, list, uniqueId } from "../common/dom.js";
import { deliberate } from "../common/settling.js";
import { placeInWords } from "../common/words.js";
import { labelling, previewOf } from "./slices.js";

const RETRY_MS = [2000, 60_000];

const note = (text) => element("p", { className: "soft" }, text);

/** A picture that fails to load is asked for again, ever more rarely. */
function picture({ key, slice, edition }, kind, version) {
  const src = previewOf(key, slice, { kind, edition, ...(version && { version }) });
  const image = element("img", { loading: "lazy", alt: "", src });
  let wait = RETRY_MS[0];
  image.onerror = () => {
    image.alt = "No picture yet";
    setTimeout(() => image.isConnected && (image.src = src), wait);
    wait = Math.min(RETRY_MS[1], 2 * wait);
  };
  image.onload = () => (image.alt = "");
  return image;
}

const captioned = (image, caption) => element("figure", {}, image, element("figcaption", {}, caption));

function card(item, pictures, ...rest) {
  const title = element("strong", {}, placeInWords(item.title, item.slice, item.is_frame));
  const link = element("a", { href: labelling(item.volume, item.slice) }, ...pictures, title);
  return element("article", { className: "card" }, link, ...rest);
}

/** The current label beside a mask that would replace it. */
function beside(item, other, caption) {
  const figures = [captioned(picture(item, "label"), "Current label"), captioned(other, caption)];
  return element("div", { className: "beside" }, ...figures);
}

/** A picture, and below it the maps that the study's method offers. */
function withOverlays(item, main) {
  const overlays = item.overlays.map(({ kind, title }) => captioned(picture(item, kind), title));
  return [picture(item, main), overlays.length > 0 && element("div", { className: "overlays" }, ...overlays)];
}

function queued(item) {
  const pictures = withOverlays(item, item.hasModel ? "uncertainty" : "image");
  const tag = Boolean(item.pseudo_label) && element("p", { className: "tag" }, "Holds a pseudo label");
  return card(item, pictures, tag, note(item.reason));
}

/** `base` is the labels' version when the card was made. A later change to the slice is a conflict, not overwritten. */
function draft(item, base, refresh) {
  const outcome = element("p", { role: "status", className: "outcome", hidden: true });
  const settle = (route, done) => {
    const id = uniqueId();
    return deliberate(async () => {
      buttons.disabled = true;
      const { volume: image, slice: index, version } = item;
      try {
        const { conflicts } = await api.post(route, { id, image, index, version, base, author: await requireName() });
        outcome.textContent = conflicts.length ? "The slice has changed. See Conflicts." : done;
        buttons.hidden = true;
      } catch (error) {
        outcome.textContent = error.message;
        buttons.disabled = false;
      }
      outcome.hidden = false;
      refresh();
    });
  };
  const buttons = element(
    "fieldset",
    { className: "buttons" },
    element("button", { onclick: settle("restore", "Accepted") }, "Accept"),
    element("button", { onclick: settle("discard", "Discarded") }, "Discard"),
  );
  const own = picture(item, "label", item.version);
  const about = note(`By ${item.author}.${item.replaces ? " It would replace the label." : ""}`);
  return card(item, [item.replaces ? beside(item, own, "Draft") : own], about, buttons, outcome);
}

function conflict(item) {
  const pictures = [beside(item, picture(item, "label", item.version), "Later answer")];
  return card(item, pictures, note(`The later answer is by ${item.author}.`));
}

function suspect(item) {
  const pictures = [beside(item, picture(item, "prediction"), "The model now")];
  return card(item, pictures, note(`${item.reason} By ${item.author}.`));
}

/** While the pointer is on a list, no card comes, goes or moves. */
export function showCards(overview, refresh) {
  if (find(".cards:hover")) return;
  const { model, overlays, labels_version: base, classes_revision: revision } = overview;
  const plain = (kind, describe) => (item) => card(item, [picture(item, kind)], describe ? note(describe(item)) : null);
  const sections = {
    conflicts: [{ edition: `${revision} ${base}` }, conflict],
    queue: [{ edition: `${revision} ${model}`, hasModel: model !== null, overlays }, queued],
    drafts: [{ edition: revision }, (item) => draft(item, base, refresh)],
    incomplete: [{ edition: revision }, plain("label", ({ missing }) => `Lacks ${missing.join(", ")}.`)],
    suspects: [{ edition: `${revision} ${model}` }, suspect],
    pseudo_labels: [{ edition: model, overlays }, (item) => card(item, withOverlays(item, "image"))],
    skipped_slices: [{ edition: "" }, plain("image")],
  };
  for (const [name, [shared, build]] of Object.entries(sections)) {
    const { count, first } = overview[name];
    const items = first.map((item) => ({ ...item, ...shared }));
    find(`#${name}`).hidden = !count;
    find(`#${name} .count`).textContent = count > first.length ? `${first.length} of ${count}` : count;
    list(find(`#${name} .cards`), items, build);
  }
  find("#queue > p").hidden = model === null;
}
