// What the editor has to tell. A trouble lasts as long as its cause. A notice is about the last action, and goes with
// the next one, or after a while.

const NOTICE_MS = 20_000;

export class Notices {
  /** The notice, or null. */
  text = null;
  /** By source. */
  troubles = {};
  #onChange;
  #timer = 0;

  constructor(onChange) {
    this.#onChange = onChange;
  }

  tell(text) {
    clearTimeout(this.#timer);
    if (text) this.#timer = setTimeout(() => this.tell(null), NOTICE_MS);
    if (text === this.text) return;
    this.text = text;
    this.#onChange();
  }

  /** Null says that the source is well again. */
  report(source, trouble) {
    if ((this.troubles[source] ?? null) === trouble) return;
    this.troubles[source] = trouble;
    this.#onChange();
  }
}

/** Why a call failed, in words that stay true once the server is back. */
export const causeOf = (error) => (error.status === 0 ? "The server could not be reached." : error.message);
