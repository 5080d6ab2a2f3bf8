// What the editor says about its state.

import { counted, timeInWords, waitInWords } from "../common/words.js";
import { hasRival } from "./versions.js";

/** The heading and the text that stand in for a slice. */
export function placeholderOf({ task, end, isAsking, status, wholeVolumes, isFinishing }) {
  if (task?.problem) {
    return [
      `This ${isFinishing ? "case" : "slice"} cannot be shown`,
      `${task.problem}${task.isEdited ? " You can still send your work." : ""}`,
    ];
  }
  if (!task && !end && !isAsking && status && wholeVolumes)
    return ["No sample is open", "Press Next Sample to get one."];
  if (task || !end) return ["", "Loading…"];
  if (end.done && isFinishing)
    return ["No case is left to check", "The others are signed, passed over, or with colleagues."];
  if (end.done) return ["Nothing is left to label", "Copy more images into the studies folder to go on."];
  if (end.yours)
    return [`You left ${counted(end.yours, wholeVolumes ? "sample" : "slice")} unanswered`, "No other slice is free."];
  const wait =
    end.retry_after_seconds === null ? "when their leases end" : waitInWords(Math.ceil(end.retry_after_seconds));
  return ["The other slices are with annotators", `Unanswered ones return ${wait}.`];
}

function caseInWords({ signed, who, when, note, doubtful, round, confirmed_slices: confirmed, total_slices: total }) {
  if (signed) return `Signed by ${who}, ${timeInWords(when)}. ${note ?? ""}`;
  if (note || confirmed === total) return note ?? "Every slice is confirmed. The case is ready to be signed.";
  if (round === null) return "There is no model yet. The slices between those that you confirm are interpolated.";
  const count = `${confirmed} of ${counted(total, "slice")} confirmed.`;
  return `${count} ${doubtful.length ? "Correct a slice and confirm it, and its neighbours follow." : "None is doubtful."}`;
}

/** Why this slice is shown, and what an answer would do to it. */
export function reasonOf({ task, slice }) {
  const { sample, isChosen } = task;
  if (task.case && !hasRival(sample, slice)) return caseInWords(task.case);
  if (task.isSigned && !task.case) return `${sample.signed_by} has signed this case. Reopen it to change it.`;
  const why = sample.reason;
  if (hasRival(sample, slice)) return "This slice has a second mask that nobody has settled. History shows both.";
  if (sample.confirmed.includes(slice)) {
    const effect = "This slice has a label. An answer replaces it, and History keeps the old one.";
    return !isChosen && sample.requested.includes(slice) ? `${why} ${effect}` : effect;
  }
  if (sample.skipped.includes(slice)) return "This slice was skipped. An answer brings it back.";
  return sample.drafts.includes(slice) ? "This slice holds a draft." : why;
}

/** The badge on the image, as its kind and its text. Where only one slice can be edited, that one needs none. */
export function badgeOf({ task, slice, mask, session }) {
  if (slice === null) return [];
  const { requested, sample } = task;
  if (!mask) return ["info", `Slice ${slice}: loading its mask…`];
  if (!session.wholeVolumes) {
    if (!requested.includes(slice))
      return ["warning", `Looking at slice ${slice}. Enter returns to slice ${task.index}.`];
    return mask.region ? ["info", `Only the box is ${mask.region === mask.asked ? "asked for" : "answered"}`] : [];
  }
  if (task.case) {
    const { origins, doubtful } = task.case;
    if (mask.isEdited) return ["warning", `Slice ${slice} · edited, not confirmed yet`];
    if (slice in origins) return ["success", `Slice ${slice} · ${origins[slice]}`];
    const rank = doubtful.indexOf(slice);
    const words = sample.drafts.includes(slice) ? "draft" : task.case.round === null ? "unlabelled" : "predicted";
    return ["info", `Slice ${slice} · ${words}${rank === 0 ? " · the most doubtful" : ""}`];
  }
  const lists = { requested, confirmed: sample.confirmed, draft: sample.drafts, skipped: sample.skipped };
  const standing = Object.keys(lists).find((name) => lists[name].includes(slice));
  const kind = standing === "requested" ? "success" : requested.length ? "warning" : "info";
  const words = standing ?? (requested.length ? "not requested" : "unlabelled");
  return [kind, `Slice ${slice} · ${words}${mask.region ? " · only the box" : ""}`];
}

export function progressOf({ confirmed_slices: confirmed, advice: { low, high, stop } }) {
  const estimate = high ? ` · Dice ${low.toFixed(2)} to ${high.toFixed(2)}${stop ? ", a good place to stop" : ""}` : "";
  return `${counted(confirmed, "slice")} labelled${estimate}`;
}

export function troubleOf({ session, trouble }) {
  if (!session.trouble) return trouble;
  return `${session.trouble}${session.isSafeToLeave ? " Your work is kept in this browser until it can be sent." : ""}`;
}
