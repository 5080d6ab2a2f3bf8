// One thing to label: a request for some slices, or a whole volume, with its pictures and its label map.

import { mayWrite } from "../common/account.js";
import * as api from "../common/api.js";
import { classesAt } from "../common/classes.js";
import { pause, uniqueId } from "../common/dom.js";
import { LabelMap } from "./label-map.js";
import { Lease, holder } from "./lease.js";
import { fromRuns, toRuns } from "./runs.js";
import { GLANCE_MS, Sight } from "./sight.js";

const CACHED_PICTURES = 12;
/** A case with more slices opens before the model has been through all of it, if that takes longer than this. */
const QUICK_SLICES = 64;
const CASE_PATIENCE_MS = 300;

/** The slices whose mask differs between two views of a case. */
export const changedSlices = (before, after) =>
  after.hashes.flatMap((hash, index) => (hash === before.hashes[index] ? [] : [index]));

export class Task {
  /** The name of its record in local storage. */
  id = uniqueId();
  /** Both are null until it is loaded. */
  sample = null;
  labelMap = null;
  /** Null until it is known what there is to hold. */
  lease = null;
  /** Why it cannot be shown, and how often the server has said so. */
  problem = null;
  refusals = 0;
  sight = new Sight();
  /** The time spent on each slice, by its number. */
  seconds = {};
  /** Whether an answer confirms the edited slices that were not requested. Otherwise they become drafts. */
  confirmsEdited = false;
  /** The study's round when it was loaded, which its prediction is at least as new as. */
  round = null;
  /** For a whole case, how it stands. Its mask then comes from the same round for as long as it is open. */
  case = null;
  /** Whether it is a whole case. A long one can be edited slice by slice while `case` is still null. */
  isCase = false;
  /** The last removal from that case in this page: its `version`, and the number of `edits` before it. */
  removal = null;
  /** The ids of the classes for which a box is enough. They stay as they were when it was loaded. */
  boxes = [];
  /** By a slice's number, whether its answer is rough, once that is settled. */
  roughness = {};
  #outbox;
  #saved;
  #leaseEnds = Infinity;
  #refreshing = Promise.resolve();
  #loadingCase = null;
  #pictures = new Map();

  /**
   * `image` is the id of a request or of a volume. A slice of one's own choice has a volume's `name` and an `index`
   * instead, and gets its request on loading. A saved `record` also has `slices`, and the `classes` they refer to.
   * It `isNew` if the server has handed it out to this very page, a case with its `leaseId`.
   */
  constructor(outbox, fields) {
    const { image, name, index, isChosen = !image, isNew = false, order = Date.now(), refusal } = fields;
    Object.assign(this, { image, name, index, isChosen, isNew, order, refusal });
    this.#outbox = outbox;
    this.#saved = fields.slices && { classes: fields.classes, slices: fields.slices };
    if (isNew) this.lease = new Lease(fields.leaseId ? { id: fields.leaseId, caseName: image } : { id: image });
  }

  get isEdited() {
    return Boolean(this.#saved || this.labelMap?.edited.length);
  }

  /** Whether it is a loaded request that has never been on screen. */
  get isUntouched() {
    return Boolean(this.labelMap) && !this.isCase && !this.isChosen && !this.isEdited && this.sight.isEmpty;
  }

  get isFillingIn() {
    return this.isCase && !this.case;
  }

  get isSigned() {
    return this.case ? this.case.signed : Boolean(this.sample.signed_by);
  }

  /** The names of the classes that come from a proposal. */
  get proposed() {
    return (this.case ?? this.sample).proposed;
  }

  /** The round 0 keeps a case without a prediction when the first model comes. */
  get caseQuery() {
    return this.case ? { image: this.name, round: this.case.round } : { image: this.name };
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

  /** In a case, the edited slices whose label someone has changed since they were loaded. */
  get clashes() {
    if (!this.case) return [];
    return this.labelMap.edited.filter((index) => this.sample.changed[index] > this.labelMap.get(index).base);
  }

  /** Whether it is a request that needs no answer any more, and holds no work. */
  get isSettled() {
    if (this.isChosen || this.isEdited || !this.sample?.requested.length) return false;
    return this.requested.every((index) => this.sample.confirmed.includes(index));
  }

  get hasExpired() {
    return this.#leaseEnds < Date.now();
  }

  /** Whether a slice's answer would be a rough label. A labelled slice stays as it was, and a case's are exact. */
  isRough(index) {
    const { confirmed, drafts, rough } = this.sample;
    if (this.isCase) return false;
    const hasWork = confirmed.includes(index) || drafts.includes(index);
    return this.roughness[index] ?? (hasWork ? rough.includes(index) : this.boxes.length > 0);
  }

  /** Of the pixels that the page holds for a slice. For one that it does not hold, the hash that the case came with. */
  hashOf(index) {
    return this.labelMap.get(index) ? this.labelMap.hashOf(index) : this.case?.hashes[index];
  }

  /** Whether a slice's present mask has been on screen for long enough to be confirmed. */
  hasSeen(index, now = performance.now()) {
    return this.sight.timeLeft(index, this.hashOf(index), now) === 0;
  }

  /** What local storage keeps of it. */
  get record() {
    return this.recordOf(this.labelMap?.edited);
  }

  /** What the outbox sends for it. */
  get answer() {
    return this.recordOf(this.labelMap && [...this.requested, ...this.extra]);
  }

  recordOf(indices) {
    const { id, image, name, index, isChosen, order, labelMap } = this;
    const describe = (at) => {
      const { pixels, byHand, base, region } = labelMap.get(at);
      const draft = !this.confirmsEdited && !this.requested.includes(at);
      const about = { index: at, base, draft, region, origin: labelMap.originOf(at), seconds: this.seconds[at] };
      return {
        ...about,
        rough: this.isRough(at),
        isSeen: this.hasSeen(at),
        runs: toRuns(pixels),
        handRuns: toRuns(byHand),
      };
    };
    const mask = labelMap ? { classes: labelMap.classes, slices: indices.map(describe) } : this.#saved;
    return { id, image, name, index, isChosen, order, ...mask };
  }

  /** Fetch all that its first slice needs. With `needsRequest`, a volume's id stands for one slice of that volume. */
  async load({ needsRequest }) {
    if (!this.image) {
      const { id, held_by: heldBy } = await api.post("open", { ...holder(), image: this.name, index: this.index });
      this.image = id;
      this.lease = new Lease({ id, heldBy });
    }
    await this.loadSample();
    const { requested, drafts, confirmed, size, lease_seconds: leaseSeconds } = this.sample;
    const saved = this.#saved?.slices ?? [];
    this.isCase = !needsRequest && !requested.length;
    if (this.isCase)
      await Promise.race([this.loadCase(), ...(size[2] > QUICK_SLICES ? [pause(CASE_PATIENCE_MS)] : [])]);
    this.index ??= this.requested[0] ?? drafts[0] ?? confirmed[0] ?? Math.floor(size[2] / 2);
    if (needsRequest && !requested.length) {
      Object.assign(this, { image: undefined, isChosen: true });
      return this.load({ needsRequest });
    }
    // Saved work comes from a page that has closed, whose lease may still run.
    const held = this.isCase ? { caseName: this.name } : { id: this.image };
    this.lease ??= new Lease({ ...held, takesOver: saved.length > 0 });
    const labelMap = new LabelMap(this.sample);
    const indices = new Set([this.index, ...requested, ...saved.map(({ index }) => index)]);
    const loadMasks = async () => {
      for (const index of indices) await this.#loadMasks(labelMap, index, index + 1);
    };
    await Promise.all([loadMasks(), this.picture(this.index, 0)]);
    for (const slice of saved) this.#restore(labelMap, slice);
    this.boxes = this.sample.boxes;
    for (const index of requested) this.roughness[index] = this.isRough(index);
    this.confirmsEdited = !requested.length;
    this.#leaseEnds = requested.length ? Date.now() + 1000 * leaseSeconds : Infinity;
    this.labelMap = labelMap;
    this.#saved = null;
    this.problem = null;
  }

  async loadSample() {
    this.sample = await api.get("sample", { image: this.image });
    this.name = this.sample.name;
  }

  /** Have it loaded again, with the newest prediction. */
  unload() {
    this.sample = null;
    this.labelMap = null;
    this.roughness = {};
  }

  /** Give the open slice an outline that has come since it was loaded, if it has had none and nobody has drawn on it. */
  async takeFirstOutline() {
    const { labelMap, index } = this;
    const before = labelMap?.get(index);
    const isBare = () => {
      const isSame = this.labelMap === labelMap && labelMap.get(index) === before;
      return isSame && !this.isEdited && !before.isPrediction && !before.prompts.length && !before.pixels.some(Boolean);
    };
    if (!before || this.case || !this.requested.includes(index) || !isBare()) return;
    const { pixels, ...about } = await this.served(index);
    if (isBare() && about.isPrediction && pixels.some(Boolean)) labelMap.load(index, pixels, about);
  }

  /** Fetch how the case stands. Resolves to the slices whose mask has changed on the server. */
  refreshCase() {
    const refresh = async () => {
      await this.#outbox.flush(this.name);
      const [now] = await Promise.all([api.get("case", this.caseQuery), this.loadSample()]);
      this.labelMap?.setClasses(await classesAt(this.sample.classes_revision));
      const changed = changedSlices(this.case, now);
      this.case = now;
      return changed;
    };
    this.#refreshing = this.#refreshing.then(refresh, refresh);
    return this.#refreshing;
  }

  /**
   * Forget the slices of a case that the server has another mask or label for, unless they hold work that it lacks.
   * Returns whether any work has gone, because the server has it.
   */
  dropOutdated() {
    if (!this.case) return false;
    const { labelMap, sample } = this;
    const arrived = this.clashes.filter((index) => labelMap.hashOf(index) === this.case.hashes[index]);
    for (const index of labelMap.loaded) {
      const { isEdited, base, servedHash } = labelMap.get(index);
      // A merge of classes that was undone has changed the page's pixels, and left the server's as they were.
      const isOther = [servedHash, labelMap.hashOf(index)].some((hash) => hash !== this.case.hashes[index]);
      const isOutdated = isOther || sample.changed[index] > base;
      if ((isOutdated && !isEdited) || arrived.includes(index)) labelMap.unload(index);
    }
    return arrived.length > 0;
  }

  /** Load a slice's mask, and those of up to `ahead` slices on each side that are missing too. */
  async loadMask(index, ahead = 0) {
    const { labelMap } = this;
    const isMissing = (at) => at >= 0 && at < this.sample.size[2] && Math.abs(at - index) <= ahead && !labelMap.get(at);
    if (!isMissing(index)) return;
    let first = index;
    let stop = index + 1;
    while (isMissing(first - 1)) first--;
    while (isMissing(stop)) stop++;
    await this.#loadMasks(labelMap, first, stop);
  }

  /** The server's mask for a slice, whatever the page has made of it: its `pixels`, and what `LabelMap.load` takes. */
  async served(index) {
    const [slice] = await this.#fetchMasks(this.labelMap, index, index + 1);
    return slice;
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

  /** Resolves to whether it has changed hands. */
  async renew(options) {
    if (!this.lease || !mayWrite || this.case?.signed) return false;
    return this.lease.renew(options);
  }

  async release() {
    await this.lease?.release();
  }

  /** Fetch the case for the first time. Callers at the same time share one call. */
  loadCase() {
    this.#loadingCase ??= this.#fetchCase().finally(() => (this.#loadingCase = null));
    return this.#loadingCase;
  }

  async #fetchCase() {
    await this.#outbox.flush(this.name);
    this.case = await api.get("case", this.caseQuery);
    const { doubtful, areas } = this.case;
    const largest = Math.max(...areas);
    if (!(this.index in areas)) this.index = doubtful[0] ?? (largest ? areas.indexOf(largest) : undefined);
  }

  #restore(labelMap, slice) {
    const work = { pixels: fromRuns(slice.runs), byHand: slice.handRuns && fromRuns(slice.handRuns) };
    labelMap.restore(slice.index, { ...slice, ...work }, this.#saved.classes);
    this.seconds[slice.index] = slice.seconds;
    this.roughness[slice.index] = slice.rough ?? false;
    if (slice.isSeen) this.sight.credit(slice.index, labelMap.hashOf(slice.index), GLANCE_MS);
  }

  async #loadMasks(labelMap, first, stop) {
    for (const { index, pixels, ...about } of await this.#fetchMasks(labelMap, first, stop)) {
      if (!labelMap.get(index)) labelMap.load(index, pixels, about);
    }
  }

  async #fetchMasks(labelMap, first, stop) {
    const indices = Array.from({ length: stop - first }, (_, offset) => first + offset);
    await this.#outbox.flush(this.name, this.case ? undefined : indices);
    const route = this.case ? "case-mask" : "mask";
    const query = { ...(this.case ? this.caseQuery : { image: this.image }), first, stop };
    const { pixels, base, classesRevision, hasModel, edition } = await api.mask(route, query);
    // Which slices have labels may have changed since the sample was read.
    if (base !== this.sample.labels_version) await this.loadSample();
    labelMap.setClasses(await classesAt(classesRevision));
    // All of a case's slices come from one edition.
    if (this.case && edition !== this.case.edition) {
      await this.refreshCase();
      return this.#fetchMasks(labelMap, first, stop);
    }
    const area = labelMap.columns * labelMap.rows;
    const { confirmed, drafts, regions } = this.sample;
    const isSuggested = hasModel || this.proposed.length > 0;
    return indices.map((index, at) => ({
      index,
      pixels: pixels.slice(at * area, (at + 1) * area),
      base,
      isPrediction: isSuggested && !confirmed.includes(index) && !drafts.includes(index),
      region: regions[index] ?? null,
      servedHash: this.case?.hashes[index],
    }));
  }
}
