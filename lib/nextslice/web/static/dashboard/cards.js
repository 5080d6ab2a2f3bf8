// The lists of slices. Each card opens its slice in the annotator.

import { mayWrite, requireName } from "../common/account.js";
import * as api from "../common/api.js";
import { element, find, list, uniqueId } from "../common/dom.js";
import { deliberate } from "../common/settling.js";
import { placeInWords } from "../common/words.js";
import { labelling, previewOf } from "./slices.js";

const FIRST_RETRY_MS = 2000;
const LONGEST_RETRY_MS = 60_000;
const NAMED_CLASSES = 5;

const note = (text) => element("p", { className: "soft" }, text);

/** A picture that fails to load is asked for again, ever more rarely. */
function picture({ key, slice, edition }, kind, more = {}) {
  const src = previewOf(key, slice, { kind, edition, ...more });
  const image = element("img", { loading: "lazy", alt: "", src });
  let wait = FIRST_RETRY_MS;
  image.onerror = () => {
    image.alt = "No picture yet";
    setTimeout(() => image.isConnected && (image.src = src), wait);
    wait = Math.min(LONGEST_RETRY_MS, 2 * wait);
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
  return [main, overlays.length > 0 && element("div", { className: "overlays" }, ...overlays)];
}

function queued(item) {
  const pictures = withOverlays(item, picture(item, "shown", item.hasModel ? { under: "uncertainty" } : {}));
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
  const own = picture(item, "label", { version: item.version });
  const about = note(`By ${item.author}.${item.replaces ? " It would replace the label." : ""}`);
  return card(item, [item.replaces ? beside(item, own, "Draft") : own], about, mayWrite && buttons, outcome);
}

function conflict(item) {
  const pictures = [beside(item, picture(item, "label", { version: item.version }), "Later answer")];
  return card(item, pictures, note(`The later answer is by ${item.author}.`));
}

/** One picture, since the newest model may have learnt the slip, and would then look just like the label. */
function suspect(item) {
  return card(item, [picture(item, "label", { under: "prediction" })], note(`${item.reason} By ${item.author}.`));
}

function incomplete(item) {
  const names = item.missing.slice(0, NAMED_CLASSES).join(", ");
  const more = item.missing.length - NAMED_CLASSES;
  return card(item, [picture(item, "label")], note(more > 0 ? `Lacks ${names} and ${more} more.` : `Lacks ${names}.`));
}

/** While the pointer is on a list, no card comes, goes or moves. */
export function showCards(overview, refresh) {
  if (find(".cards:hover")) return;
  const { model, overlays, labels_version: base, classes_revision: revision } = overview;
  const builders = {
    conflicts: conflict,
    queue: queued,
    drafts: (item) => draft(item, base, refresh),
    incomplete,
    suspects: suspect,
    pseudo_labels: (item) => card(item, withOverlays(item, picture(item, "image"))),
    skipped_slices: (item) => card(item, [picture(item, "image")]),
  };
  const withStudy = (item) => ({
    ...item,
    overlays,
    hasModel: model !== null,
    edition: `${revision} ${model} ${item.volume_version}`,
  });
  for (const [name, build] of Object.entries(builders)) {
    const { count, first } = overview[name];
    find(`#${name}`).hidden = !count;
    find(`#${name} .count`).textContent = count > first.length ? `${first.length} of ${count}` : count;
    list(find(`#${name} .cards`), first.map(withStudy), build);
  }
  find("#queue > p").hidden = model === null;
}
