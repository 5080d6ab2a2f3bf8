// The slices and cases that Back returns to. They outlive the page.

const BACK_STEPS = 50;

export class Trail {
  #records;
  #page;

  constructor(records, page) {
    this.#records = records;
    this.#page = page;
  }

  get isEmpty() {
    return this.#places.length === 0;
  }

  add({ name, index, sample, case: wholeCase }) {
    // Back would show a second reader the first answer, and let them replace it.
    if (!sample || sample.is_blind) return;
    const places = wholeCase ? [{ image: name, name, index }] : sample.requested.map((at) => ({ name, index: at }));
    this.#places = [...this.#places, ...places];
  }

  /** Remove the last place, and return it as a task's fields. */
  pop() {
    const places = this.#places;
    this.#places = places.slice(0, -1);
    return places.at(-1);
  }

  get #places() {
    return this.#records.get("visited", this.#page) ?? [];
  }

  set #places(places) {
    this.#records.put("visited", this.#page, places.slice(-BACK_STEPS));
  }
}
