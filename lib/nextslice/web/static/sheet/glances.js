// How long each picture of a sheet can have been looked at. A person looks at one picture at a time, so the pictures
// on screen share the time, and a sheet takes a glance for each. All times are milliseconds.

import { GLANCE_MS } from "../editor/sight.js";

export class Glances {
  #times = new WeakMap();
  #shown = [];
  #since = 0;

  /** From `now` on, these pictures are on screen, and no others. */
  show(pictures, now) {
    this.#spend(now);
    this.#shown = pictures;
  }

  /** How much longer a picture has to be looked at. */
  timeLeft(picture, now) {
    this.#spend(now);
    return GLANCE_MS - (this.#times.get(picture) ?? 0);
  }

  #spend(now) {
    let spare = Math.max(0, now - this.#since);
    this.#since += spare;
    for (const picture of this.#shown) {
      const had = this.#times.get(picture) ?? 0;
      const has = Math.min(GLANCE_MS, had + spare);
      this.#times.set(picture, has);
      spare -= has - had;
    }
  }
}
