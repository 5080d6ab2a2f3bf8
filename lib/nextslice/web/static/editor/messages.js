// What the editor says about its state.

import { authorName } from "../common/account.js";
import { anyOf, counted, slicesInWords, timeInWords, waitInWords } from "../common/words.js";
import { hasRival } from "./conflicts.js";
import { missingClass } from "./hints.js";

const NO_ROOM =
  "This browser's storage is full. Your work goes to the server, but keep this page open until you have sent it.";
const NAMED_CLASSES = 3;

/** The heading and the text that stand in for a slice. */
export function placeholderOf({ task, queue: { end, isAsking, isFinishing }, study: { status }, wholeVolumes }) {
  if (task?.problem) {
    return [
      `This ${isFinishing ? "case" : "slice"} cannot be shown`,
      `${task.problem}${task.isEdited ? " You can still send your work." : ""}`,
    ];
  }
  if (!task && !end && !isAsking && status && wholeVolumes)
    return ["No sample is open", "Press Next Sample to get one."];
  if (task || !end) return ["", "Loading…"];
  if (end.refusal) return ["The server hands nothing out", end.refusal];
  if (end.done && isFinishing)
    return ["No case is left to check", "The others are signed, passed over, or with colleagues."];
  if (end.done)
    return ["Nothing is left to label", "Images that are copied into the studies folder are asked for too."];
  if (end.yours)
    return [`You left ${counted(end.yours, wholeVolumes ? "sample" : "slice")} unanswered`, "No other slice is free."];
  const wait =
    end.retry_after_seconds === null ? "when their leases end" : waitInWords(Math.ceil(end.retry_after_seconds));
  return ["The other slices are with annotators", `Unanswered ones return ${wait}.`];
}

const proposalInWords = ({ proposed }) =>
  `The mask of ${proposed.length > NAMED_CLASSES ? `${proposed.length} classes` : proposed.join(", ")} is a proposal from elsewhere.`;

function caseInWords(wholeCase, status) {
  const { signed, who, when, note, doubtful, round, confirmed_slices: confirmed, total_slices: total } = wholeCase;
  if (signed) return `Signed by ${who}, ${timeInWords(when)}. ${note ?? ""}`;
  if (!note && confirmed === total && doubtful.length) return "Check the rough labels' edges, and then sign the case.";
  if (note || confirmed === total) return note ?? "Every slice is confirmed. The case is ready to be signed.";
  const count = `${confirmed} of ${counted(total, "slice")} confirmed.`;
  if (wholeCase.proposed.length) return `${count} ${proposalInWords(wholeCase)}`;
  if (wholeCase.hides_prediction) return "This is a test case, so the model's mask is hidden. Draw it yourself.";
  if (!round && status?.round) return "A model has come since this case was opened. Reload the page to see its mask.";
  if (!round && total > 1 && !doubtful.length && !confirmed)
    return "There is no model yet. Begin with Box in 3D, on a slice that shows the structure well.";
  if (!round) return "There is no model yet. The other slices follow those that you confirm.";
  return `${count} ${doubtful.length ? "Correct a slice and confirm it, and its neighbours follow." : "None is doubtful."}`;
}

/** Why this slice is shown, and what an answer would do to it. */
export function reasonOf({ task, slice, session }) {
  const { sample, isChosen, clashes } = task;
  if (clashes.length && !task.isSigned)
    return `Someone has changed ${slicesInWords(clashes)}, which you have edited too. Enter shows both.`;
  if (session.signsFrames && task.case?.total_slices === 1 && !task.isSigned && !hasRival(sample, slice))
    return task.case.note ?? "Correct this frame. Enter signs it.";
  if (task.isFillingIn) return "The model is still going through this case. You can correct slices meanwhile.";
  if (task.case && !hasRival(sample, slice)) return caseInWords(task.case, session.study.status);
  if (task.isSigned && !task.case) return `${sample.signed_by} has signed this case. Reopen it to change it.`;
  const why = sample.reason;
  if (hasRival(sample, slice)) return "This slice has a second mask that nobody has settled. History shows both.";
  if (sample.confirmed.includes(slice)) {
    const effect = "This slice has a label. An answer replaces it, and History keeps the old one.";
    return !isChosen && sample.requested.includes(slice) ? `${why} ${effect}` : effect;
  }
  if (sample.skipped.includes(slice)) return "This slice was skipped. An answer brings it back.";
  if (sample.drafts.includes(slice)) return "This slice holds a draft.";
  return sample.proposed.length ? `${why ?? ""} ${proposalInWords(sample)}` : why;
}

/** What is wanted on a requested slice, where the study asks for boxes too. */
function questionOf({ task, slice, mask, session }) {
  if (!task.isRough(slice)) {
    const mayBeTakenForRough = task.sample.may_sort || session.study.status?.boxes.length;
    return mayBeTakenForRough ? "Outline this one exactly, and correct a box's edges." : null;
  }
  if (mask.isEdited || task.sample.confirmed.includes(slice)) return "A rough label. Enter stores it.";
  const named = (takesBox) =>
    task.labelMap.classes.filter(({ id }) => task.boxes.includes(id) === takesBox).map(({ name }) => name);
  const exact = named(false);
  const how = exact.length && task.boxes.length ? ` around ${anyOf(named(true))}, or outline ${anyOf(exact)}` : "";
  return `Right as it is? Enter. If not, drag a box${how}.`;
}

/** The badge on the image, as its kind and its text. Where only one slice can be edited, that one needs none. */
export function badgeOf({ task, slice, mask, session, isWaiting, pointing }) {
  if (slice === null) return [];
  const { requested, sample } = task;
  if (!mask) return ["info", `Slice ${slice}: loading its mask…`];
  if (isWaiting) return ["info", "Waiting for the answer to your click…"];
  if (pointing) {
    const which = pointing.ends.length ? "the other end" : "one end";
    return ["warning", `Slice ${slice} · scroll to ${which} of the ${pointing.of.name}, and press Enter`];
  }
  if (!session.wholeVolumes) {
    if (!requested.includes(slice))
      return ["warning", `Looking at slice ${slice}. Enter returns to slice ${task.index}.`];
    const isAsked = mask.region === mask.asked && !sample.confirmed.includes(slice);
    if (mask.region) return ["info", `Only the box is ${isAsked ? "asked for" : "answered"}`];
    const question = questionOf({ task, slice, mask, session });
    return question ? [task.isRough(slice) || !session.study.status?.boxes.length ? "info" : "warning", question] : [];
  }
  if (task.case) {
    const { origins, doubtful } = task.case;
    if (mask.isEdited) return ["warning", `Slice ${slice} · edited, not confirmed yet`];
    if (sample.rough.includes(slice) && slice in origins)
      return ["warning", `Slice ${slice} · rough, so check its edge`];
    if (slice in origins)
      return ["success", `Slice ${slice} · ${origins[slice]}${mask.region ? " · only the box" : ""}`];
    const rank = doubtful.indexOf(slice);
    const unpredicted = task.case.areas[slice] ? "suggested" : "unlabelled";
    const suggested = task.proposed.length ? "proposal" : task.case.round ? "predicted" : unpredicted;
    const words = sample.drafts.includes(slice) ? "draft" : suggested;
    return ["info", `Slice ${slice} · ${words}${rank === 0 && sample.size[2] > 1 ? " · the most doubtful" : ""}`];
  }
  const lists = { requested, confirmed: sample.confirmed, draft: sample.drafts, skipped: sample.skipped };
  const standing = Object.keys(lists).find((name) => lists[name].includes(slice));
  const kind = standing === "requested" ? "success" : requested.length ? "warning" : "info";
  const words = standing ?? (requested.length ? "not requested" : "unlabelled");
  const question = standing === "requested" && questionOf({ task, slice, mask, session });
  const more = mask.region ? "only the box" : question;
  return [kind, `Slice ${slice} · ${words}${more ? ` · ${more}` : ""}`];
}

export function progressOf({ confirmed_slices: confirmed, advice: { low, high, stop } }) {
  const estimate = high ? ` · Dice ${low.toFixed(2)} to ${high.toFixed(2)}${stop ? ", a good place to stop" : ""}` : "";
  return `${counted(confirmed, "slice")} labelled${estimate}`;
}

export function savingOf({ outbox, trouble }) {
  if (outbox.size) return `${counted(outbox.size, "answer")} to send`;
  return trouble ? "No connection" : "All answers saved";
}

export function troubleOf({ session, trouble }) {
  if (!session.isSafeToLeave) return [session.trouble, NO_ROOM].filter(Boolean).join(" ");
  if (!session.trouble) return trouble;
  const hasWork = session.outbox.size > 0 || session.task?.isEdited;
  return hasWork ? `${session.trouble} Your work is kept in this browser until it can be sent.` : session.trouble;
}

const workInWords = ({ name, index, slices = [{ index }] }) =>
  `${slicesInWords(slices.map((slice) => slice.index))} of ${name}`;

function holderInWords(task) {
  const holder = task?.lease?.heldBy;
  if (!holder || task.case?.signed) return null;
  const what = task.case ? "case" : "slice";
  if (holder === authorName()) return `You have this ${what} open in another tab, or left it in one.`;
  return `${holder} has this ${what} now. If you both answer, one of you has to choose.`;
}

/** The texts of the banners over the image, by their ids. */
export function bannersOf(editor) {
  const { task, outbox, work } = editor.session;
  const missing = editor.tool !== "volume" && missingClass(editor);
  const [write] = outbox.setAside;
  const [offer] = work.offers;
  return {
    holder: holderInWords(task),
    missing: missing && `Nearly every scan has ${missing.name}, and this mask has none. Where is it?`,
    "set-aside": write && `Not saved yet: ${workInWords(write)}. ${write.cause} It is kept, and tried again.`,
    offer: offer && `You left unsent strokes on ${workInWords(offer)}, in another browser or at another address.`,
  };
}
