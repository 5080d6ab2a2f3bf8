// An annotator's sitting: ask, correct, submit, and ask again. The panel shows `state`, and calls the methods.

import * as api from "../../nextslice/static/common/api.js";
import { Drawing } from "../../nextslice/static/common/drawing.js";
import { toNrrd } from "../../nextslice/static/common/nrrd.js";
import { recall, remember } from "./preferences.js";
import { slicesInWords, waitInWords } from "../../nextslice/static/common/words.js";

export const MAX_BRUSH_SIZE = 100;
const POLL_MS = 3000;

const NO_SAMPLE = { sample: null, drawing: null, slice: null, seen: [], edited: [], confirmEdited: false };

export class Session {
  state = {
    ...NO_SAMPLE,
    ...recall(),
    busy: null, // what the annotator is waiting for, in words
    notice: null, // { kind: "info" | "success" | "warning" | "error", title, text }
    strategies: null,
    status: null,
    offline: null, // why the status is out of date
    tool: null,
    value: 1,
    channel: 0,
    maskVisible: true,
    keepWindow: false,
  };

  #viewer;
  #listeners = new Set();
  #unopened = null; // the id of a sample that is leased to us, but could not be shown yet
  #warned = false;

  constructor(viewer) {
    this.#viewer = viewer;
    viewer.addEventListener("slice", ({ detail: slice }) => {
      this.set({ slice, seen: [...new Set([...this.state.seen, slice])] });
    });
    viewer.addEventListener("failure", ({ detail }) => this.#tell("error", "The slice did not load", detail.message));
    window.addEventListener("beforeunload", (event) => this.#hasUnsavedWork() && event.preventDefault());
  }

  subscribe = (listener) => {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  };

  set(changes) {
    this.state = { ...this.state, ...changes };
    this.#listeners.forEach((listener) => listener());
  }

  get canEdit() {
    return Boolean(this.state.drawing) && !this.state.busy && this.#viewer.slice !== null;
  }

  /** The address names the open sample, so a reload returns to it and leases no other. */
  start() {
    this.#poll();
    if (this.#lacksWebGl()) return;
    const image = new URLSearchParams(location.search).get("image");
    if (image) this.#wait(() => this.#open(image));
  }

  choose(choices) {
    remember(choices);
    this.set(choices);
  }

  // Samples

  nextSample() {
    if (this.state.busy || this.#lacksWebGl()) return;
    if (this.#hasUnsavedWork() && !confirm("Your edits have not been submitted. Discard them?")) return;
    this.set({ notice: null });
    this.#wait(() => this.#advance());
  }

  submit() {
    if (this.state.busy || !this.state.drawing) return;
    this.endStroke();
    const { sample, drawing, edited, confirmEdited } = this.state;
    const slices = [...new Set([...sample.requested, ...(confirmEdited ? edited : [])])];
    if (this.#objects()) return;

    this.#wait(async () => {
      this.set({ busy: "Saving…", notice: null });
      try {
        const { message, flagged } = await api.submit(sample, await toNrrd(sample, drawing.mask), slices, "OHIF");
        this.#tell(flagged.length ? "warning" : "success", `Saved ${sample.name}`, message);
      } catch (error) {
        return this.#tell("error", "Not saved", `${error.message} Your work is still here.`);
      }
      this.set({ drawing: null, edited: [] });
      await this.#advance();
    });
  }

  async train() {
    try {
      await api.train();
      await this.#refresh();
    } catch (error) {
      this.#tell("error", "Training did not start", error.message);
    }
  }

  // Looking

  goTo(slice) {
    if (this.state.drawing && !this.state.busy) this.#viewer.goTo(slice);
  }

  /** To the next requested slice, or with -1 the one before, going round at the ends. */
  step(direction) {
    const { sample, slice } = this.state;
    if (!sample?.requested.length) return;
    const ahead = direction > 0 ? sample.requested : sample.requested.toReversed();
    this.goTo(ahead.find((index) => (index - slice) * direction > 0) ?? ahead[0]);
  }

  showChannel(channel) {
    if (!this.canEdit || channel === this.state.channel) return;
    const { sample, drawing, slice } = this.state;
    this.#wait(async () => {
      this.set({ busy: "Loading…" });
      try {
        await this.#viewer.show(sample, { channel, slice, keepView: true });
      } catch (error) {
        return this.#tell("error", "The channel did not load", error.message);
      }
      this.#viewer.overlay(drawing);
      this.set({ channel });
    });
  }

  showMask(maskVisible) {
    if (maskVisible === this.state.maskVisible) return;
    this.#viewer.showMask(maskVisible);
    this.set({ maskVisible });
  }

  // Editing

  resizeBrush(size) {
    this.choose({ size: Math.min(MAX_BRUSH_SIZE, Math.max(1, size)) });
  }

  beginStroke() {
    this.showMask(true);
    this.state.drawing.begin(this.#viewer.slice);
  }

  endStroke() {
    this.state.drawing?.end();
    this.set({ edited: this.state.drawing?.edited ?? [] });
  }

  undo() {
    this.#edit((drawing) => drawing.undo());
  }

  redo() {
    this.#edit((drawing) => drawing.redo());
  }

  clearSlice() {
    this.#edit((drawing) => drawing.clear(this.#viewer.slice));
  }

  /** No edit happens out of sight: `change` may return a slice to turn to. */
  #edit(change) {
    if (!this.canEdit) return;
    const slice = change(this.state.drawing);
    this.showMask(true);
    this.#viewer.repaint();
    if (slice !== undefined) this.goTo(slice);
    this.endStroke();
  }

  /** Without it OHIF shows nothing and says nothing, and a sample would be leased in vain. */
  #lacksWebGl() {
    const text = "OHIF needs WebGL 2. Turn on graphics acceleration in the browser's settings, or use another browser.";
    if (!this.#viewer.isSupported) this.#tell("error", "This browser cannot show images", text);
    return !this.#viewer.isSupported;
  }

  #hasUnsavedWork() {
    this.endStroke();
    return this.state.edited.length > 0;
  }

  /** The server confirms whichever slices we list, so it is here that an oversight must be caught. */
  #objects() {
    const { sample, seen, edited, confirmEdited } = this.state;
    const { requested } = sample;
    const unseen = requested.find((slice) => !seen.includes(slice));
    const elsewhere = edited.length > 0 && !edited.some((slice) => requested.includes(slice));
    if (unseen !== undefined) {
      this.goTo(unseen);
      this.#tell("warning", `Slice ${unseen} is requested too`, "Check it, then submit.");
    } else if (requested.length && elsewhere && !confirmEdited && !this.#warned) {
      this.#warned = true;
      this.goTo(requested[0]);
      const text = `The request is for ${slicesInWords(requested)}. If no change is needed there, submit again.`;
      this.#tell("warning", `You drew only on ${slicesInWords(edited)}`, text);
    } else if (!requested.length && !edited.length) {
      this.#tell("info", "Nothing to submit", "No slice has been edited.");
    } else {
      return false;
    }
    return true;
  }

  async #advance() {
    this.set({ busy: "Choosing…" });
    if (this.#unopened) return this.#open(this.#unopened);
    let reply;
    try {
      reply = await api.nextSample(this.state.strategy, this.state.requestSize);
    } catch (error) {
      return this.#stop("error", "No next sample", error.message);
    }
    if (reply.id) return this.#open(reply.id);
    if (reply.all_handed_out) {
      const text = `${reply.reason} The first lease ends ${waitInWords(reply.retry_after_seconds)}.`;
      return this.#stop("info", "All handed out", text);
    }
    return this.#stop("success", "All done", "Every slice of the study is labelled.");
  }

  /** Say why there is no new sample. One that was not submitted stays open. */
  async #stop(kind, title, text) {
    const { notice, drawing } = this.state;
    if (!drawing) await this.#close();
    this.#tell(kind, title, notice ? `${text} ${notice.title}. ${notice.text}` : text);
  }

  async #open(id) {
    this.#unopened = id;
    this.#warned = false;
    this.set({ ...NO_SAMPLE, busy: "Loading…" });
    history.replaceState(history.state, "", `?${new URLSearchParams({ image: id })}`);
    const predicted = api.mask(id);
    predicted.catch(() => {}); // it is awaited below, unless the image fails first
    try {
      const sample = await api.sample(id);
      const channel = Math.min(this.state.channel, sample.windows.length - 1);
      const slice = sample.requested[0] ?? sample.drafts[0] ?? sample.confirmed[0] ?? Math.floor(sample.size[2] / 2);
      await this.#viewer.show(sample, { channel, slice, keepWindow: this.state.keepWindow });
      this.set({ sample, channel, value: Math.min(this.state.value, sample.classes.length), busy: "Predicting…" });
      const drawing = new Drawing(sample, await predicted);
      this.showMask(true);
      this.#viewer.overlay(drawing);
      // A slice that was scrolled past before its mask came has not been checked.
      this.set({ drawing, seen: [this.state.slice], confirmEdited: !sample.requested.length });
      this.#unopened = null;
    } catch (error) {
      if (!error.isPassing) this.#unopened = null;
      await this.#stop("error", "The sample did not open", error.message);
    }
  }

  async #close() {
    if (!this.#unopened) history.replaceState(history.state, "", location.pathname);
    this.set(NO_SAMPLE);
    await this.#viewer.clear();
  }

  async #wait(work) {
    try {
      await work();
    } finally {
      this.set({ busy: null });
      this.#refresh();
    }
  }

  #tell(kind, title, text) {
    this.set({ notice: { kind, title, text } });
  }

  async #poll() {
    if (!document.hidden || !this.state.status) await this.#refresh();
    setTimeout(() => this.#poll(), POLL_MS);
  }

  async #refresh() {
    try {
      if (!this.state.strategies || this.state.offline) {
        const { strategies } = await api.info();
        this.set({ strategies, strategy: this.state.strategy in strategies ? this.state.strategy : "default" });
      }
      this.set({ status: await api.status(), offline: null });
    } catch (error) {
      this.set({ offline: error.message });
    }
  }
}
