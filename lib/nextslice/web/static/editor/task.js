// One thing to label: a request for some slices, or a whole volume, with its pictures and its label map.

import { authorName } from "../common/account.js";
import * as api from "../common/api.js";
import { classesAt } from "../common/classes.js";
import { uniqueId } from "../common/dom.js";
import { LabelMap } from "./label-map.js";
import { fromRuns, toRuns } from "./local-store.js";

const CACHED_PICTURES = 12;
const RENEW_MS = 30_000;

/** The slices whose mask differs between two views of a case. */
export const changedSlices = (before, after) =>
  after.hashes.flatMap((hash, index) => (hash === before.hashes[index] ? [] : [index]));

export class Task {
  /** The name of its record in local storage. */
  id = uniqueId();
  /** Both are null until it is loaded. */
  sample = null;
  labelMap = null;
  /** Whether the server has handed it out to this very page. */
  isNew = false;
  /** Why it cannot be shown. */
  problem = null;
  /** The slices that have been on screen with their mask. */
  seen = new Set();
  /** The time spent on each slice, by its number. */
  seconds = {};
  /** Whether an answer confirms the edited slices that were not requested. Otherwise they become drafts. */
  confirmsEdited = false;
  /** The study's round when it was loaded, which its prediction is at least as new as. */
  round = null;
  /** For a whole case, how it stands. Its mask then comes from the same round for as long as it is open. */
  case = null;
  #outbox;
  #saved;
  #leaseEnds = Infinity;
  #renewAt = 0;
  #refreshing = Promise.resolve();
  #pictures = new Map();

  /**
   * `image` is the id of a request or of a volume. A slice of one's own choice has a volume's `name` and an `index`
   * instead, and gets its request on loading. A saved `record` also has `slices`, and the `classes` they refer to.
   */
  constructor(outbox, { image, name, index, isChosen = !image, order = Date.now(), classes, slices, refusal }) {
    Object.assign(this, { image, name, index, isChosen, order, refusal });
    this.#outbox = outbox;
    this.#saved = slices && { classes, slices };
  }

  get isEdited() {
    return Boolean(this.#saved || this.labelMap?.edited.length);
  }

  get isSigned() {
    return this.case ? this.case.signed : Boolean(this.sample.signed_by);
  }

  get caseQuery() {
    return { image: this.name, ...(this.case?.round && { round: this.case.round }) };
  }

  /** The slices that an answer confirms. */
  get requested() {
    const { requested, skipped } = this.sample;
    return this.isChosen ? requested : requested.filter((index) => !skipped.includes(index));
  }

  /** The edited slices that were not requested. */
  get extra() {
    return this.labelMap.edited.filter((index) => !this.requested.includes(index));
  }

  /** Whether it is a request that needs no answer any more, and holds no work. */
  get isSettled() {
    const isAnswered = (index) => this.sample.confirmed.includes(index);
    return Boolean(
      !this.isChosen && !this.isEdited && this.sample?.requested.length && this.requested.every(isAnswered),
    );
  }

  get hasExpired() {
    return this.#leaseEnds < Date.now();
  }

  /** What local storage keeps of it. */
  get record() {
    return this.#recordOf(this.labelMap?.edited);
  }

  /** What the outbox sends for it. */
  get answer() {
    return this.#recordOf(this.labelMap && [...this.requested, ...this.extra]);
  }

  /** What the outbox sends for some slices of a case. */
  answerFor(indices) {
    return this.#recordOf(indices);
  }

  #recordOf(indices) {
    const { id, image, name, index, isChosen, order, labelMap } = this;
    const describe = (at) => {
      const { pixels, byHand, base, region } = labelMap.get(at);
      const draft = !this.confirmsEdited && !this.requested.includes(at);
      const about = { index: at, base, draft, region, origin: labelMap.originOf(at), seconds: this.seconds[at] };
      return { ...about, runs: toRuns(pixels), handRuns: toRuns(byHand) };
    };
    const mask = labelMap ? { classes: labelMap.classes, slices: indices.map(describe) } : this.#saved;
    return { id, image, name, index, isChosen, order, ...mask };
  }

  /** Fetch all that its first slice needs. With `needsRequest`, a volume's id stands for one slice of that volume. */
  async load({ needsRequest }) {
    this.image ??= (await api.post("open", { author: authorName(), image: this.name, index: this.index })).id;
    await this.#loadSample();
    const { requested, drafts, confirmed, size, lease_seconds: lease } = this.sample;
    const saved = this.#saved?.slices ?? [];
    if (!needsRequest && !requested.length) {
      await this.#outbox.flush(this.name);
      const { doubtful, areas } = (this.case = await api.get("case", this.caseQuery));
      const largest = Math.max(...areas);
      if (!(this.index in areas)) this.index = doubtful[0] ?? (largest ? areas.indexOf(largest) : undefined);
    }
    this.index ??= this.requested[0] ?? drafts[0] ?? confirmed[0] ?? Math.floor(size[2] / 2);
    if (needsRequest && !requested.length) {
      Object.assign(this, { image: undefined, isChosen: true });
      return this.load({ needsRequest });
    }
    const labelMap = new LabelMap(this.sample);
    const indices = new Set([this.index, ...requested, ...saved.map(({ index }) => index)]);
    const loadMasks = async () => {
      for (const index of indices) await this.#loadMasks(labelMap, index, index + 1);
    };
    await Promise.all([loadMasks(), this.picture(this.index, 0)]);
    for (const slice of saved) {
      const work = { pixels: fromRuns(slice.runs), byHand: slice.handRuns && fromRuns(slice.handRuns) };
      labelMap.restore(slice.index, { ...slice, ...work }, this.#saved.classes);
      this.seconds[slice.index] = slice.seconds;
    }
    this.confirmsEdited = !requested.length;
    this.#leaseEnds = requested.length ? Date.now() + 1000 * lease : Infinity;
    [this.labelMap, this.#saved, this.problem] = [labelMap, null, null];
  }

  /** Fetch how the case stands, and forget the unedited slices whose mask has changed. Resolves to those slices. */
  refreshCase() {
    const refresh = async () => {
      await this.#outbox.flush(this.name);
      const [now] = await Promise.all([api.get("case", this.caseQuery), this.#loadSample()]);
      const changed = changedSlices(this.case, now);
      const newlyConfirmed = Object.keys(now.origins).filter((index) => !(index in this.case.origins));
      this.case = now;
      for (const index of changed) this.seen.delete(index);
      for (const index of [...changed, ...newlyConfirmed.map(Number)]) {
        if (this.labelMap?.get(index)?.isEdited === false) this.labelMap.unload(index);
      }
      return changed;
    };
    return (this.#refreshing = this.#refreshing.then(refresh, refresh));
  }

  /** Have it loaded again, with the newest prediction. */
  unload() {
    [this.sample, this.labelMap] = [null, null];
  }

  /** Load a slice's mask, and those of up to `ahead` slices on each side that are missing too. */
  async loadMask(index, ahead = 0) {
    const { labelMap } = this;
    const isMissing = (at) => at >= 0 && at < this.sample.size[2] && Math.abs(at - index) <= ahead && !labelMap.get(at);
    if (!isMissing(index)) return;
    let [first, stop] = [index, index + 1];
    while (isMissing(first - 1)) first--;
    while (isMissing(stop)) stop++;
    await this.#loadMasks(labelMap, first, stop);
  }

  /** A promise of a slice's grey values or colours. The latest few are kept. */
  picture(index, channel) {
    const key = `${index} ${channel}`;
    if (!this.#pictures.has(key)) {
      this.#pictures.set(key, api.picture(this.sample, index, channel));
      this.#pictures.get(key).catch(() => this.#pictures.delete(key));
      if (this.#pictures.size > CACHED_PICTURES) this.#pictures.delete(this.#pictures.keys().next().value);
    }
    return this.#pictures.get(key);
  }

  /** Keep the slices from going to someone else. It calls the server only now and then. */
  async renew() {
    if (!this.sample?.requested.length || Date.now() < this.#renewAt) return;
    this.#renewAt = Date.now() + RENEW_MS;
    const reply = await api.post("renew", { image: this.image }).catch(() => null);
    this.#renewAt = reply ? Date.now() + Math.min(RENEW_MS, (1000 * reply.lease_seconds) / 3) : 0;
  }

  /** Hand the slices back. The call outlives the page; if it fails, the lease runs out by itself. */
  async release() {
    if (!this.image || this.sample?.requested.length === 0) return;
    this.#renewAt = 0;
    await api.post("release", { image: this.image }, { keepalive: true }).catch(() => {});
  }

  async #loadSample() {
    this.sample = await api.get("sample", { image: this.image });
    this.name = this.sample.name;
  }

  async #loadMasks(labelMap, first, stop) {
    const indices = Array.from({ length: stop - first }, (_, offset) => first + offset);
    await this.#outbox.flush(this.name, this.case ? undefined : indices);
    const [route, query] = this.case ? ["case-mask", this.caseQuery] : ["mask", { image: this.image }];
    const { pixels, base, classesRevision, hasModel, edition } = await api.mask(route, { ...query, first, stop });
    // All of a case's slices come from one edition, so that what is signed is what was on screen.
    if (this.case && edition !== this.case.edition) {
      await this.refreshCase();
      return this.#loadMasks(labelMap, first, stop);
    }
    // Which slices have labels may have changed since the sample was read.
    if (base !== this.sample.labels_version) await this.#loadSample();
    labelMap.setClasses(await classesAt(classesRevision));
    const [area, { confirmed, drafts }] = [labelMap.columns * labelMap.rows, this.sample];
    if (this.case && edition !== this.case.edition) return this.#loadMasks(labelMap, first, stop);
    indices.forEach((index, at) => {
      const isPrediction = hasModel && !confirmed.includes(index) && !drafts.includes(index);
      const about = { base, isPrediction, region: this.sample.regions[index] ?? null };
      if (!labelMap.get(index)) labelMap.load(index, pixels.slice(at * area, (at + 1) * area), about);
    });
  }
}
