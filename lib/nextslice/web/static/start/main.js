// The first page. It shows what was found, asks for the classes and a name, and leads to the first case or slice.
// Until the classes are named, it is also served in place of the pages that need them, and then leads to those.

import { authorName, hasRight, setAuthorName } from "../common/account.js";
import * as api from "../common/api.js";
import { element, find, list, say } from "../common/dom.js";
import { keepUpdating } from "../common/updating.js";
import { counted } from "../common/words.js";
import { previewOf } from "../dashboard/slices.js";
import { goalAddress, showGoal } from "./goal.js";
import { showQuestion } from "./question.js";

/** What the question about the masks was last shown for. */
let shownFor = null;

function foundInWords({ frames, volumes, slices, unread_images: unread }) {
  const kinds = Object.entries(volumes).map(([plane, count]) => `${counted(count, "scan")} in ${plane} slices`);
  const rest = unread ? ` ${counted(unread, "more image")} to read; you need not wait.` : "";
  if (!kinds.length && !frames) return rest || "No image yet. Copy some into the folder, and they appear here.";
  if (frames) kinds.push(counted(frames, "picture"));
  return `${new Intl.ListFormat("en").format(kinds)}${slices > frames ? `: ${counted(slices, "slice")} in all` : ""}.${rest}`;
}

const example = ({ key, slice, title }) =>
  element(
    "figure",
    {},
    element("img", { alt: "", src: previewOf(key, slice, {}) }),
    element("figcaption", { className: "soft", title }, title),
  );

async function update() {
  const look = await api.get("first-look");
  showGoal(look);
  const channels = look.channels.length > 1 ? ` Each has the channels ${look.channels.join(", ")}.` : "";
  say("#found", foundInWords(look) + channels);
  list(find("#undecided"), look.undecided, ({ file, reason }) =>
    element("p", { className: "notice warning" }, `${file === "." ? "" : `${file}: `}${reason}.`),
  );
  const state = JSON.stringify([look.is_asking, look.classes]);
  if (look.has_classes && state !== shownFor) {
    await showQuestion(hasRight("admin"));
    shownFor = state;
  }
  list(find("#examples"), look.examples, example);
  const advice = "To learn from them, start again with --conf import_labels and their folder.";
  say(
    "#masks",
    look.like_masks.length && `These look like masks, and are left alone: ${look.like_masks.join(", ")}. ${advice}`,
  );
  find("#skipped").hidden = !look.skipped;
  say("#skipped summary", `${counted(look.skipped, "file")} left out. The dashboard lists all.`);
  list(find("#skipped ul"), look.first_skipped, ({ file, reason }) => element("li", {}, `${file}: ${reason}`));
  // A colleague, or another tab, may have named them meanwhile.
  if (look.has_classes) Object.assign(find("#labels"), { value: look.classes.join(", "), disabled: true });
  if (!hasRight("admin")) {
    find("#waiting").hidden = look.has_classes;
    find("form").hidden = !look.has_classes;
  }
}

find("form").onsubmit = async (event) => {
  event.preventDefault();
  const button = find("form button");
  const labels = find("#labels");
  button.disabled = true;
  if (find("#name")) setAuthorName(find("#name").value);
  try {
    if (!labels.disabled) {
      await api.post("first-classes", { author: authorName(), labels: labels.value }, { timeout: 3_600_000 });
      await refresh();
      if (!find("#question").hidden) return find("#question").scrollIntoView();
    }
    if ("standIn" in find("form").dataset) location.reload();
    else location.assign(goalAddress());
  } catch (error) {
    say("#problem", error.message);
  } finally {
    button.disabled = false;
  }
};

if (find("#name")) find("#name").value = authorName();
const refresh = keepUpdating(update);
refresh().then(() => find("#labels").focus());
