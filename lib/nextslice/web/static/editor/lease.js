// This page's hold on some slices or on a case, which keeps them from being handed to someone else.

import { authorName } from "../common/account.js";
import * as api from "../common/api.js";
import { PAGE_ID, tabRecords } from "./local-store.js";

const RENEW_MS = 30_000;

/** What the page before this one held, in this very tab. Its release may still be on its way. */
const inherited = tabRecords.get("tab", "leases") ?? [];
tabRecords.remove("tab", "leases");

/** Who asks for a lease. */
export const holder = () => ({ author: authorName(), tab: PAGE_ID });

/** Let the next page in this tab take over these leases without asking. */
export function bequeath(leases) {
  const held = leases.filter(({ heldBy }) => !heldBy);
  tabRecords.put(
    "tab",
    "leases",
    held.map(({ id, caseName }) => caseName ?? id),
  );
}

export class Lease {
  /** Who has the slices instead: a colleague, or this person in another tab. */
  heldBy = null;
  /** Whether the next renewal takes it over from this person's other tab. */
  takesOver;
  #renewAt = 0;

  /** `id` is the request's. A case that was opened by its link has none yet, and is held by its `caseName`. */
  constructor({ id = null, caseName = null, heldBy = null, takesOver = false }) {
    Object.assign(this, { id, caseName, heldBy });
    this.takesOver = takesOver || inherited.includes(caseName ?? id);
  }

  /** It calls the server only now and then, unless `isUrgent`. Resolves to whether `heldBy` has changed. */
  async renew({ isUrgent = false } = {}) {
    if (!isUrgent && Date.now() < this.#renewAt) return false;
    this.#renewAt = Date.now() + RENEW_MS;
    const body = { ...holder(), image: this.id ?? this.caseName, take: this.takesOver };
    const reply = await api.post(this.id ? "renew" : "hold-case", body).catch(() => null);
    if (!reply) {
      this.#renewAt = 0;
      return false;
    }
    const before = this.heldBy;
    this.id ??= reply.id;
    this.heldBy = reply.held_by ?? null;
    this.takesOver = false;
    if (!this.heldBy) this.#renewAt = Date.now() + Math.min(RENEW_MS, (1000 * reply.lease_seconds) / 3);
    return this.heldBy !== before;
  }

  /** Hand the slices back. The call outlives the page; if it fails, the lease runs out by itself. */
  async release() {
    if (!this.id) return;
    this.#renewAt = 0;
    await api.post("release", { ...holder(), image: this.id }, { keepalive: true }).catch(() => {});
  }
}
