// Strokes that are not yet an answer. Each edit is saved in the browser at once, and a copy goes to the server soon
// after. The copy is no label. It is there for when the browser's storage is out of reach: on another port or machine.

import { authorName } from "../common/account.js";
import * as api from "../common/api.js";
import { uniqueId } from "../common/dom.js";
import { PAGE_ID, abandoned, records } from "./local-store.js";

/** Names this browser's storage, at this address. */
function storageId() {
  if (!records.get("storage", "id")) records.put("storage", "id", uniqueId());
  return records.get("storage", "id");
}

export class SavedWork {
  /** The server's copies of this person's work that this browser lacks. */
  offers = [];
  #page;
  /** What the server has yet to hear: by id a copy, or null for one to delete. */
  #news = new Map();
  #copied = new Set();
  #hasAsked = false;
  #isSyncing = false;

  /** `page` names the kind of page, which resumes only its own kind's work. */
  constructor(page) {
    this.#page = page;
  }

  /** The records whose page has closed. */
  async abandoned() {
    return (await abandoned("work")).filter(({ page }) => page === this.#page);
  }

  /** The masks that the server refused. They have no owner, whichever page sent them. */
  refused() {
    return records.all("work").filter(({ owner, page }) => !owner && page === this.#page);
  }

  save(task) {
    if (!task.isEdited) return this.forget(task);
    const record = { ...task.record, page: this.#page, owner: PAGE_ID };
    const isStored = records.put("work", task.id, record);
    this.#news.set(task.id, { record, storage: isStored ? storageId() : PAGE_ID });
    this.#copied.add(task.id);
  }

  forget({ id }) {
    records.remove("work", id);
    if (this.#copied.delete(id)) this.#news.set(id, null);
  }

  /** Remove a record that another page saved, and its copy. */
  takeAway({ id }) {
    this.offers = this.offers.filter((offer) => offer.id !== id);
    this.#copied.add(id);
    this.forget({ id });
  }

  /** Bring the server's copies up to date. What fails is tried again by the next call. */
  async sync() {
    if (this.#isSyncing) return;
    this.#isSyncing = true;
    try {
      if (!this.#hasAsked) await this.#askForCopies();
      for (const [id, copy] of [...this.#news]) {
        await sendNews(id, copy).catch(ignoreRefusal);
        if (this.#news.get(id) === copy) this.#news.delete(id);
      }
    } catch (error) {
      if (!(error instanceof api.ServerError)) throw error;
    } finally {
      this.#isSyncing = false;
    }
  }

  async #askForCopies() {
    const copies = (await api.get("unsent", { author: authorName() }).catch(ignoreRefusal)) ?? [];
    this.#hasAsked = true;
    for (const { id, storage, record } of copies) {
      if (records.get("work", id) || this.#news.has(id)) continue;
      // This browser has sent or dropped that work, and its page closed before it could tell the server.
      if (storage === storageId()) this.#news.set(id, null);
      else if (record.page === this.#page) this.offers.push({ ...record, id });
    }
  }
}

function sendNews(id, copy) {
  const author = authorName();
  if (!copy) return api.post("delete-unsent", { author, id });
  const body = new FormData();
  body.set("record", new Blob([JSON.stringify(copy.record)]));
  body.set("params", JSON.stringify({ author, id, storage: copy.storage }));
  return api.post("keep-unsent", null, { body });
}

/** Asking again would not help, and the browser still has the work. */
function ignoreRefusal(error) {
  if (error.isTemporary && error.status !== 403) throw error;
}
