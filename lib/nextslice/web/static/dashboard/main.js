// The dashboard. It asks the server how things stand, and changes only what has changed.

import { call } from "../common/api.js";
import { element, find, list, pause, say } from "../common/dom.js";
import { counted } from "../common/words.js";
import { showCards } from "./cards.js";
import { showCurve } from "./curve.js";
import { showMap } from "./map.js";

const POLL_MS = 1500;
const SHOWN_FILES = 500;
const TIME = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "short" });

function showTiles({ status, progress }) {
  const { advice, flagged_slices: flagged } = status;
  const late = flagged ? ` ${counted(flagged, "late answer")} kept and flagged.` : "";
  say("#confirmed", status.confirmed_slices.toLocaleString("en"));
  say("#pool", `Of ${counted(status.total_slices, "slice")} in ${counted(status.volumes, "image")}.${late}`);
  say("#dice", advice.estimated_dice?.toFixed(2) ?? "–");
  say("#gain", advice.message);
  find("#advice").classList.toggle("stop", advice.stop);
  say("#worker", status.busy ? "At work" : status.worker_ready ? "Idle" : "Starting");
  say("#activity", status.activity !== status.error && status.activity);
  Object.assign(find("#progress"), { hidden: progress === null, value: progress ?? 0 });
  say("#error", status.error);
  find("#empty").hidden = status.volumes > 0;
}

function showAuthors({ authors }) {
  const shares = authors.map((author) => ({ ...author, share: author.slices / authors[0].slices }));
  find("#no-authors").hidden = authors.length > 0;
  list(find("#authors"), shares, ({ name, slices, latest, share }) =>
    element(
      "li",
      {},
      element("span", {}, name),
      element("strong", {}, slices.toLocaleString("en")),
      element("i", { style: `width: ${100 * share}%` }),
      element("small", { className: "soft" }, `Last on ${TIME.format(new Date(latest))}`),
    ),
  );
}

function showFiles({ status: { skipped, labelled_volumes_gone: gone } }) {
  find("#skipped").hidden = !skipped.length;
  say("#skipped .count", `${skipped.length > SHOWN_FILES ? `${SHOWN_FILES} of ` : ""}${skipped.length}`);
  list(find("#skipped tbody"), skipped.slice(0, SHOWN_FILES), ({ file, reason }) =>
    element("tr", {}, element("td", {}, file), element("td", {}, reason)),
  );
  find("#gone").hidden = !gone.length;
  say("#gone-names", gone.join(", "));
}

async function update() {
  try {
    const overview = await call("GET", "nextslice/api/overview");
    find("main").hidden = false;
    for (const show of [showTiles, showAuthors, showFiles]) show(overview);
    showCards(overview, refresh);
    await Promise.all([showCurve(overview), showMap(overview)]);
    say("#offline", null);
  } catch (error) {
    say("#offline", `${error.message} Trying again…`);
  }
}

let latest = Promise.resolve();

/** Updates take turns, so that an older reply never draws over a newer one. */
function refresh() {
  return (latest = latest.then(update));
}

find("#colouring").onchange = refresh;
find("#draw-map").onclick = () =>
  call("POST", "scoring/entropy-umap").then(refresh, (error) => say("#offline", error.message));

for (;;) {
  if (!document.hidden) await refresh();
  await pause(POLL_MS);
}
