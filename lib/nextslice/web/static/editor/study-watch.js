// How the study stands, as last heard.

import * as api from "../common/api.js";
import { fetchClasses } from "../common/classes.js";

export class StudyWatch {
  status = null;
  classes = null;
  /** Whether this page has given an answer, which the status may not count yet. */
  hasAnswered = false;

  /**
   * A name for the study's round, the quick model's outlines in it, and what is asked for. The first label changes it
   * too, as that shows whether slices are too crowded to label whole.
   */
  get round() {
    if (!this.status) return null;
    const { round, suggestions, boxes, confirmed_slices: confirmed } = this.status;
    return `${round} ${suggestions} ${boxes} ${Boolean(round || confirmed || this.hasAnswered)}`;
  }

  /** After a failure all stays as it was. The check of the login tells the person. */
  async update() {
    try {
      this.status = await api.call("GET", "nextslice/status", { query: { brief: true } });
      if (this.status.classes_revision !== this.classes?.revision) this.classes = await fetchClasses();
    } catch (error) {
      if (!(error instanceof api.ServerError)) throw error;
    }
  }
}
