// How long each mask has been on screen. A mask is known by its slice and the hash of its pixels, so one that changes
// is unseen again. All times are milliseconds.

/** How long a mask has to be on screen before it can be confirmed. */
export const GLANCE_MS = 400;

const keyOf = (index, hash) => `${index} ${hash}`;

export class Sight {
  #times = new Map();
  /** The mask on screen: its `index`, its `key`, and `since` when. */
  #shown = null;

  get isEmpty() {
    return this.#times.size === 0;
  }

  show(index, hash, now) {
    const key = keyOf(index, hash);
    if (key === this.#shown?.key) return;
    this.hide(now);
    this.#shown = { index, key, since: now };
    if (!this.#times.has(key)) this.#times.set(key, 0);
  }

  hide(now) {
    if (this.#shown) this.#times.set(this.#shown.key, this.#timeOf(this.#shown.key, now));
    this.#shown = null;
  }

  /** The person has changed the mask on screen in a way that they could watch, so its time counts for the new one. */
  follow(index, hash, now) {
    const earned = this.#shown?.index === index ? this.#timeOf(this.#shown.key, now) : 0;
    this.hide(now);
    this.credit(index, hash, earned);
  }

  /** Count a mask as seen for at least this long. */
  credit(index, hash, time) {
    const key = keyOf(index, hash);
    this.#times.set(key, Math.max(time, this.#times.get(key) ?? 0));
  }

  /** Whether it has been drawn at all, as when someone scrolls through a case. */
  hasShown(index, hash) {
    return this.#times.has(keyOf(index, hash));
  }

  /** How much longer it has to be on screen before it can be confirmed. */
  timeLeft(index, hash, now) {
    return Math.max(0, GLANCE_MS - this.#timeOf(keyOf(index, hash), now));
  }

  #timeOf(key, now) {
    const running = key === this.#shown?.key ? Math.max(0, now - this.#shown.since) : 0;
    return (this.#times.get(key) ?? 0) + running;
  }
}
