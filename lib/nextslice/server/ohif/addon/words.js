// Phrases that the session and the panel share.

const LISTED = 8;

export function slicesInWords(slices) {
  const more = slices.length > LISTED ? ` and ${slices.length - LISTED} more` : "";
  return `slice${slices.length === 1 ? "" : "s"} ${slices.slice(0, LISTED).join(", ")}${more}`;
}

export function waitInWords(seconds) {
  const format = new Intl.RelativeTimeFormat("en");
  return seconds < 90 ? format.format(seconds, "second") : format.format(Math.ceil(seconds / 60), "minute");
}
