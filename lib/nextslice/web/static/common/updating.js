// A page that asks the server how things stand, again and again, and says so when it cannot.

import { watchAccount } from "./account.js";
import { find, pause, say } from "./dom.js";

const POLL_MS = 1500;
const troubles = { connection: null, update: null };
/** Whether the server has refused the last update, so that asking again would not help. */
let isRefused = false;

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
  const isFinal = isRefused && !troubles.connection;
  keepingPlace(() => say("#offline", shown && (isFinal ? shown : `${shown} Trying again…`)));
}

/**
 * Call `update` for as long as the page is in sight and the server does not refuse it, and `tick` in any case.
 * Returns a function that updates now.
 */
export function keepUpdating(update, tick = () => {}) {
  let latest = Promise.resolve();
  let waiting = null;
  async function run() {
    waiting = null;
    try {
      await update();
      find("main").hidden = false;
      isRefused = false;
      report("update", null);
    } catch (error) {
      isRefused = error.isTemporary === false;
      report("update", error.message);
    }
  }
  // Updates take turns, so that an older reply never draws over a newer one. Those that pile up become one.
  const refresh = () => (waiting ??= latest = latest.then(run));
  watchAccount((trouble) => report("connection", trouble));
  (async () => {
    for (;;) {
      tick();
      if (!document.hidden && !isRefused) await refresh();
      await pause(POLL_MS);
    }
  })();
  return refresh;
}
