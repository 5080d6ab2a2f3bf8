// The dialog that downloads an export.

import { call } from "../common/api.js";
import { askInDialog, openDialog } from "../common/dialog.js";
import { element, find } from "../common/dom.js";
import { counted } from "../common/words.js";

const TIMEOUT_MS = 6 * 3600_000;
const MASKS = {
  signed: ["Signed cases", "Only the cases that someone has checked as a whole."],
  complete: ["Every case", "The newest prediction, with people's work over it."],
  confirmed: ["Confirmed slices alone", "All other slices are unknown, though most programs show them as empty."],
};
const FORMATS = {
  nifti: "NIfTI",
  "seg-nrrd": "3D Slicer (.seg.nrrd)",
  "dicom-seg": "DICOM-SEG",
  rtstruct: "DICOM RTSTRUCT",
  png: "PNG, for frames",
  nnunet: "nnU-Net data set",
  coco: "COCO data set",
};

async function save(reply) {
  const href = URL.createObjectURL(await reply.blob());
  element("a", { href, download: reply.headers.get("content-disposition").split('"')[1] }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  return Number(reply.headers.get("x-left-out"));
}

function tellLeftOut(count) {
  const text = element("p", {}, `${counted(count, "case")} could not be written. README.txt in the zip file says why.`);
  const close = element("p", { className: "buttons" }, element("button", {}, "Close"));
  openDialog("Some cases are missing", "form", element("form", { method: "dialog" }, text, close));
}

function ask() {
  const choices = Object.entries(MASKS).map(([value, [title, text]]) =>
    element(
      "label",
      { className: "choice" },
      element("input", { type: "radio", name: "masks", value, required: true }),
      element("strong", {}, title),
      element("span", { className: "soft" }, text),
    ),
  );
  const options = Object.entries(FORMATS).map(([value, title]) => element("option", { value }, title));
  const format = element("select", {}, ...options);
  const note = element(
    "p",
    { className: "soft" },
    "The zip file also has volumes.csv. Predicting many cases takes a while.",
  );
  const fields = [...choices, element("label", {}, "Format", format), note];
  async function download(form, signal) {
    const query = { masks: form.elements.masks.value, format: format.value };
    const leftOut = await call("GET", "nextslice/export", { query, read: save, timeout: TIMEOUT_MS, signal });
    if (leftOut) tellLeftOut(leftOut);
  }
  askInDialog("Download masks", "Download", fields, download, { canStop: true });
}

/** The button is on the page only for those who may export. */
export function wireDownload() {
  find("#download")?.addEventListener("click", ask);
}
