// The dashboard. It asks the server how things stand, and changes only what has changed.

import { wireDownload } from "../cases/download.js";
import { hasRight, mayWrite } from "../common/account.js";
import { call, get } from "../common/api.js";
import { element, find, list, say } from "../common/dom.js";
import { keepUpdating, keepingPlace, report } from "../common/updating.js";
import { counted, durationInWords, timeInWords } from "../common/words.js";
import { Outbox } from "../editor/outbox.js";
import { showCards } from "./cards.js";
import { showClasses } from "./classes.js";
import { showCurve } from "./curve.js";
import { showEstimate } from "./estimate.js";
import { showMap } from "./map.js";

const SHOWN_FILES = 500;

function showTiles({ status, progress, proposals, signed_cases: signed, conflicts: { count } }) {
  const conflicts = count ? ` ${counted(count, "conflict")} to settle.` : "";
  const rough = status.rough_slices ? ` Rough labels: ${status.rough_slices.toLocaleString("en")}.` : "";
  say("#setup", `${status.strategy} · ${status.recipe} recipe on ${status.device}`);
  say("#state", hasRight("admin") && `Labels and models are kept in ${status.state_dir}.`);
  say("#confirmed", status.confirmed_slices.toLocaleString("en"));
  say(
    "#pool",
    `Of ${counted(status.total_slices, "slice")} in ${counted(status.volumes, "image")}.${rough}${conflicts}`,
  );
  const isLabelled = status.confirmed_slices + status.skipped_slices === status.total_slices;
  const isTimeToSign =
    (status.advice.stop || isLabelled || signed > 0 || proposals.length > 0) && signed < status.volumes;
  find("#finish").hidden = !(isTimeToSign && mayWrite);
  say("#worker", status.busy ? "At work" : status.worker_ready ? "Idle" : "Starting");
  say("#activity", status.activity !== status.error && status.activity);
  Object.assign(find("#progress"), {
    hidden: progress === null,
    value: progress ?? 0,
  });
  say("#error", status.error);
  find("#empty").hidden = status.volumes > 0;
}

function showSentences({ choices, proposals, questions }) {
  for (const [id, sentences] of Object.entries({ choices, proposals, questions })) {
    find(`#${id}`).hidden = !sentences.length;
    list(find(`#${id} div`), sentences, (sentence) => element("p", {}, sentence));
  }
}

function showAuthors({ authors, labelling_seconds: total }) {
  say("#time", total && `${durationInWords(total)} of labelling in all, as timed in the annotator and OHIF.`);
  const shares = authors.map((author) => ({
    ...author,
    share: author.slices / authors[0].slices,
  }));
  find("#no-authors").hidden = authors.length > 0;
  list(find("#authors"), shares, ({ name, slices, latest, share, seconds }) =>
    element(
      "li",
      {},
      element("span", {}, name),
      element("strong", {}, slices.toLocaleString("en")),
      element("i", { style: `width: ${100 * share}%` }),
      element(
        "small",
        { className: "soft" },
        seconds !== null && `Usually ${durationInWords(seconds)} a slice. `,
        `Last on ${timeInWords(latest)}`,
      ),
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
  const overview = await get("overview");
  find("main").hidden = false;
  const parts = [
    showTiles,
    showEstimate,
    showSentences,
    showAuthors,
    showFiles,
    showCards,
    showClasses,
    showCurve,
    showMap,
  ];
  await Promise.all(keepingPlace(() => parts.map((show) => show(overview, refresh))));
}

// It sends the answers that an editor in this browser could not, even if no editor is opened again.
const outbox = new Outbox(() => {});
const refresh = keepUpdating(update, () => outbox.send());
find("#colouring").onchange = refresh;
find("#draw-map").onclick = () =>
  call("POST", "scoring/entropy-umap").then(refresh, (error) => report("update", error.message));
wireDownload();
