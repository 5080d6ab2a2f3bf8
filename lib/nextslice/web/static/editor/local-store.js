// Records that outlive the page: unfinished work, and writes that the server does not have yet.
//
// They are in localStorage, whose writes are done when they return, so even an immediate reload loses nothing.
// Each study and account has its own. All tabs share them, and a record's `owner` is the page that made it.

import { uniqueId } from "../common/dom.js";
import { Records } from "./records.js";

const { store, storeWithoutAccounts } = document.body.dataset;

/** This page, from loading to closing. */
export const PAGE_ID = uniqueId();

export const records = new Records(localStorage, `nextslice ${store} `);

/** What this browser stored before the study had accounts. */
export const recordsWithoutAccounts = new Records(localStorage, `nextslice ${storeWithoutAccounts} `);

/** What one page leaves for the next in the same tab. A tab that is duplicated starts with a copy. */
export const tabRecords = new Records(sessionStorage, `nextslice ${store} `);

// A reload has surely ended the page before, whether or not that page's last write has arrived.
const isReload = performance.getEntriesByType("navigation")[0]?.type === "reload";
const pageBefore = tabRecords.get("tab", isReload ? "opened" : "page");
tabRecords.put("tab", "opened", PAGE_ID);
tabRecords.put("tab", "page", null);
addEventListener("pagehide", () => tabRecords.put("tab", "page", PAGE_ID));
// The browser frees the lock when the page ends, even by a crash. There are no locks on plain HTTP to another machine.
navigator.locks?.request(PAGE_ID, () => new Promise(() => {}));

/** The records of one kind whose page has closed. Where the browser cannot tell, those of every other page. */
export async function abandoned(kind) {
  const isForeign = ({ owner }) => owner !== PAGE_ID;
  if (!records.all(kind).some(isForeign)) return [];
  const open = (await navigator.locks?.query())?.held.map(({ name }) => name) ?? [];
  // The lock of the page before this one may outlast it for a moment.
  const isClosed = ({ owner }) => owner === pageBefore || !open.includes(owner);
  return records.all(kind).filter((record) => isForeign(record) && isClosed(record));
}
