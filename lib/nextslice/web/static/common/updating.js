// A page that asks the server how things stand, again and again, and says so when it cannot.

import { watchAccount } from "./account.js";
import { find, pause, say } from "./dom.js";

const POLL_MS = 1500;
const troubles = { connection: null, update: null };

/** Run `change`, and scroll so that a card under the pointer stays where it is. */
export function keepingPlace(change) {
  const card = find(".card:hover");
  const top = card?.getBoundingClientRect().top;
  const result = change();
  if (card) scrollBy(0, card.getBoundingClientRect().top - top);
  return result;
}

export function report(source, trouble) {
  troubles[source] = trouble;
  const shown = troubles.connection ?? troubles.update;
  keepingPlace(() => say("#offline", shown && `${shown} Trying again…`));
}

/** Call `update` for as long as the page is in sight, and `tick` in any case. Returns a function that updates now. */
export function keepUpdating(update, tick = () => {}) {
  let [latest, waiting] = [Promise.resolve(), null];
  async function run() {
    waiting = null;
    try {
      await update();
      find("main").hidden = false;
      report("update", null);
    } catch (error) {
      report("update", error.message);
    }
  }
  // Updates take turns, so that an older reply never draws over a newer one. Those that pile up become one.
  const refresh = () => (waiting ??= latest = latest.then(run));
  watchAccount((trouble) => report("connection", trouble));
  (async () => {
    for (;;) {
      tick();
      if (!document.hidden) await refresh();
      await pause(POLL_MS);
    }
  })();
  return refresh;
}
