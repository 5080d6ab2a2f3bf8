// What the sheet and its editor leave for each other in one tab. Frames go by their names.

import { tabRecords } from "../editor/local-store.js";

const BACK_STEPS = 20;

const read = (name) => tabRecords.get("sheet", name) ?? [];
const write = (name, list) => tabRecords.put("sheet", name, list);

export const memory = {
  /** The marked frames that the editor has yet to show. */
  get toCorrect() {
    return read("to correct");
  },
  set toCorrect(names) {
    write("to correct", names);
  },

  /** The frames that were marked, or could not be shown. They come on no other sheet unless the person asks. */
  get passedOver() {
    return read("passed over");
  },
  set passedOver(names) {
    write("passed over", [...new Set(names)]);
  },

  /** The frames that were signed on each of the last sheets, the latest last. */
  get signedSheets() {
    return read("signed");
  },
  set signedSheets(sheets) {
    write("signed", sheets.slice(-BACK_STEPS));
  },
};
