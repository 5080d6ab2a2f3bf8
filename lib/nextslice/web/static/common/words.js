// Phrases that several pages use.

const LISTED = 8;

export function slicesInWords(slices) {
  const more = slices.length > LISTED ? ` and ${slices.length - LISTED} more` : "";
  return `slice${slices.length === 1 ? "" : "s"} ${slices.slice(0, LISTED).join(", ")}${more}`;
}

/** All of some sorted slices, with each run as its ends. */
export function rangesInWords(slices) {
  const firsts = slices.filter((index, at) => slices[at - 1] !== index - 1);
  const lasts = slices.filter((index, at) => slices[at + 1] !== index + 1);
  const runs = firsts.map((first, at) => (first === lasts[at] ? first : `${first} to ${lasts[at]}`));
  return `slice${slices.length === 1 ? "" : "s"} ${runs.join(", ")}`;
}

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export function waitInWords(seconds) {
  const format = new Intl.RelativeTimeFormat("en");
  return seconds < 90 ? format.format(seconds, "second") : format.format(Math.ceil(seconds / 60), "minute");
}

export const placeInWords = (volume, slice, isFrame) => (isFrame ? volume : `${volume} · slice ${slice}`);

const TIME = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "short" });

export const timeInWords = (time) => TIME.format(new Date(time));

/** The size of a case's class at this place in the list: in millilitres, or in pixels if the image has no depth. */
export function sizeInWords({ ml, voxels }, at) {
  if (voxels?.[at] === undefined) return "–";
  if (!ml) return `${voxels[at].toLocaleString("en")} px`;
  const digits =
    ml[at] >= 1 || !ml[at] ? { minimumFractionDigits: 1, maximumFractionDigits: 1 } : { maximumSignificantDigits: 2 };
  return `${ml[at].toLocaleString("en", digits)} ml`;
}

export function durationInWords(seconds) {
  if (seconds < 90) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

/** Such as "liver, spleen or kidney". */
export const anyOf = (names) => new Intl.ListFormat("en-GB", { type: "disjunction" }).format(names);
