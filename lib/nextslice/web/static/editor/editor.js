// The editor: it keeps a viewport on the session's task, and holds the tool, the class and the view.
//
// A page supplies the viewport, which shows images and knows nothing of labels:
//   element                       where the image is, or null
//   slice                         the slice on screen, or null
//   matrix                        a DOMMatrix from that slice's pixels to CSS pixels in `element`
//   show(task, slice, channel, range)    resolves once that slice is on screen
//   clear(), fit(), pan([x, y]), zoom(factor), setRange([black, white])
//   "drawn"                       an event, sent after each drawing
//   "failed"                      an event, whose detail is a slice that it moved to by itself and could not load

import { mayWrite } from "../common/account.js";
import { ServerError } from "../common/api.js";
import { numberOf } from "../common/classes.js";
import { isDialogOpen } from "../common/dialog.js";
import { unsettle } from "../common/settling.js";
import { Clicks } from "./clicks.js";
import { GreyWindow } from "./grey-window.js";
import { MaskLayer } from "./mask-layer.js";
import { recall, remember } from "./preferences.js";
import { cellOf, stateOf } from "./states.js";
import { TOOLS } from "./tools.js";

const MAX_BRUSH_SIZE = 100;
const BRUSHES_ACROSS = 32;
const BRUSH_GROWTH = 0.2;
/** Of the viewport, for the part of a slice that is asked for. */
const REGION_SHARE = 0.75;
const MASKS_AHEAD = 2;

const clamp = (value, low, high) => Math.min(high, Math.max(low, value));

/** Sends "change" whenever its state or the session's has. */
export class Editor extends EventTarget {
  /** The task on screen, or null. */
  task = null;
  tool = recall().tool;
  /** The brush's width in pixels. */
  size = recall().size;
  /** How far the threshold brush's shades may differ, in percent of the window's width. */
  tolerance = 10;
  channel = 0;
  hidesMask = false;
  showsOutlinesOnly = false;
  /** The ids of the classes that no tool changes. */
  locked = new Set();
  /** The line that a tool shows before it edits, or null. */
  sketch = null;
  /** The prompt that waits for its structure's ends, or null. */
  pointing = null;
  /** The grey values or colours of the slice on screen. */
  values = null;
  clicks = new Clicks(this);
  greyWindow = new GreyWindow();
  maskLayer = new MaskLayer(this);
  /** Why the slice or its mask did not load. */
  trouble = null;
  /** Whether a change to the whole case is on its way, which would drop any edit made meanwhile. */
  isWorking = false;
  #classId = null;
  #drag = null;
  /** The task that the viewport was last given. */
  #given = null;
  /** The slice and channel to move to, until they are on screen. */
  #wanted = null;
  /** Which of the two kinds of loading are under way. */
  #running = new Set();
  #lastSlice = null;
  /** Whether the server refused what `trouble` is about, so that asking again would not help. */
  #isRefused = false;
  #glanceTimer = 0;
  /** `isFresh`, as it was last announced. */
  #wasFresh = false;

  constructor(session, viewport) {
    super();
    Object.assign(this, { session, viewport });
    session.addEventListener("change", () => this.#update());
    session.addEventListener("poll", () => this.#isRefused || this.#catchUp());
    document.addEventListener("visibilitychange", () => this.maskLayer.draw());
    viewport.addEventListener("drawn", () => {
      this.maskLayer.draw();
      this.clicks.prepareSoon();
      if (this.slice !== this.#lastSlice) this.#update();
    });
    viewport.addEventListener("failed", ({ detail }) => this.goTo(detail));
  }

  /** The slice on screen, or null. */
  get slice() {
    return this.task ? this.viewport.slice : null;
  }

  /** That slice in the label map, once its mask has come. */
  get mask() {
    return this.task?.labelMap.get(this.slice);
  }

  /** One of the states in states.js, which follows from the facts below. */
  get state() {
    return stateOf(this);
  }

  get isInDialog() {
    return isDialogOpen();
  }

  get isDragging() {
    return Boolean(this.#drag);
  }

  get hasOpenPolygon() {
    return Boolean(this.sketch?.hasCorners);
  }

  get isWaiting() {
    return this.clicks.waiting.length > 0;
  }

  get isPointing() {
    return Boolean(this.pointing);
  }

  get isIdle() {
    const { task, queue, study } = this.session;
    if (task) return Boolean(task.problem);
    return Boolean(queue.end) || (!queue.isAsking && Boolean(study.status));
  }

  get isLoading() {
    return !this.mask || this.isWorking || Boolean(this.#wanted);
  }

  get isReadOnly() {
    const { task, session, slice } = this;
    if (!mayWrite || task.isSigned) return true;
    return !task.requested.includes(slice) && (!session.wholeVolumes || task.sample.is_blind);
  }

  get isInConflict() {
    return this.task.clashes.length > 0 || this.task.sample.conflicts.includes(this.slice);
  }

  /** Whether an edit has begun, and is not in the label map yet. */
  get isMidEdit() {
    return this.isDragging || this.hasOpenPolygon || this.isWaiting;
  }

  get canEdit() {
    return !this.isLoading && !this.isReadOnly;
  }

  /** Whether the mask on screen is too new to be confirmed. */
  get isFresh() {
    return this.#showsMask && !this.task.hasSeen(this.slice);
  }

  get #showsMask() {
    return Boolean(this.mask) && !this.hidesMask && !document.hidden && !this.isInDialog;
  }

  /** The pixel value of the class to paint with. */
  get value() {
    return numberOf(this.task.labelMap.classes, this.#classId) || 1;
  }

  get currentClass() {
    return this.task?.labelMap.classes[this.value - 1];
  }

  /** The image's own window, as the server gives it. */
  get ownWindow() {
    return this.task.sample.windows[this.channel];
  }

  get window() {
    return this.greyWindow.get(this.ownWindow);
  }

  change(settings) {
    Object.assign(this, settings);
    this.#update();
  }

  useClass(value) {
    this.#classId = this.task.labelMap.classes[value - 1].id;
    this.useTool(TOOLS[this.tool].usesClass ? this.tool : recall().tool);
  }

  /** The browser remembers whether this person clicks or paints. */
  useTool(tool) {
    if (tool === "add" || tool === "brush") remember({ tool });
    this.change({ tool, sketch: tool === this.tool ? this.sketch : null });
  }

  toggleLock({ id }) {
    if (!this.locked.delete(id)) this.locked.add(id);
    this.#update();
  }

  resizeBrush(size) {
    this.change({ size: clamp(size, 1, MAX_BRUSH_SIZE) });
    remember({ size: this.size });
    this.maskLayer.showSize();
  }

  /** By about a fifth: larger for the sign 1, and smaller for -1. */
  growBrush(sign) {
    this.resizeBrush(this.size + sign * Math.max(1, Math.floor(this.size * BRUSH_GROWTH)));
  }

  // The view

  goTo(slice, channel = this.#wanted?.channel ?? this.channel) {
    if (!this.task) return;
    this.endDrag();
    this.#isRefused = false;
    this.#wanted = { slice: clamp(slice, 0, this.task.sample.size[2] - 1), channel };
    this.change({ trouble: null });
  }

  /** Go to a slice, and show a hidden mask only there, so that the slice that is left does not count as seen. */
  showMaskOf(slice) {
    this.goTo(slice);
    if (this.#wanted) this.#wanted.showsMask = true;
  }

  step(by) {
    this.goTo((this.#wanted?.slice ?? this.slice) + by);
  }

  /** The [column, row] under a point of the viewport, whole at a pixel's centre. */
  pixelAt([x, y]) {
    const pixel = this.viewport.matrix.inverse().transformPoint({ x, y });
    return [pixel.x - 0.5, pixel.y - 0.5];
  }

  /** What is under `point` stays there. It defaults to the middle. */
  zoom(factor, point = [this.viewport.element.clientWidth / 2, this.viewport.element.clientHeight / 2]) {
    const [column, row] = this.pixelAt(point);
    this.viewport.zoom(factor);
    const { x, y } = this.viewport.matrix.transformPoint({ x: column + 0.5, y: row + 0.5 });
    this.viewport.pan([point[0] - x, point[1] - y]);
  }

  /** Change the window's `width` or `level`. Null returns to each image's own. */
  setWindow(change) {
    this.greyWindow.set(this.ownWindow, change);
    this.viewport.setRange(this.greyWindow.range(this.ownWindow));
    this.#update();
  }

  resetView() {
    this.viewport.fit();
    this.setWindow(null);
  }

  /** The mask layer calls this after each drawing. */
  noteSight() {
    const { task, slice } = this;
    const now = performance.now();
    clearTimeout(this.#glanceTimer);
    if (!this.#showsMask) return task?.sight.hide(now);
    if (this.#drag?.edits) return;
    task.sight.show(slice, task.hashOf(slice), now);
    const left = task.sight.timeLeft(slice, task.hashOf(slice), now);
    if (left) this.#glanceTimer = setTimeout(() => this.#update(), Math.ceil(left));
    else if (this.#wasFresh) this.#update();
  }

  // Editing

  startDrag(name, point, keys) {
    const { edits, sketches, usesClass, hasRing, start } = TOOLS[name];
    if (edits || sketches) {
      if (!cellOf("paint", this.state) || !this.canEdit) return;
      if (usesClass && this.locked.has(this.currentClass.id))
        return this.session.tell(`${this.currentClass.name} is locked.`);
      this.session.tell(null);
      this.session.renew();
      this.hidesMask = false;
    }
    if (edits) this.task.labelMap.begin(this.slice);
    this.#drag = { edits, sketches, isWatched: hasRing, slice: this.slice, ...start(this, point, keys) };
    this.#update();
  }

  moveDrag(point) {
    this.#drag?.move?.(point);
    if (this.#drag?.edits || this.#drag?.sketches) this.maskLayer.drawSoon();
  }

  endDrag() {
    const drag = this.#drag;
    if (!drag) return;
    this.#drag = null;
    drag.end?.();
    if (drag.edits) this.edit((labelMap) => labelMap.end(), drag);
    else this.#update();
  }

  /** Drop the gesture under way. An open polygon keeps its corners. */
  cancelDrag() {
    this.#drag = null;
    if (!this.hasOpenPolygon) this.sketch = null;
    this.task?.labelMap.cancel();
    this.#update();
  }

  /** Call one of painting.js's functions on the slice on screen, as one step to undo. */
  paintOnce(painter, options) {
    this.edit((labelMap) => {
      labelMap.begin(this.slice);
      labelMap.paint(painter);
      labelMap.end();
    }, options);
  }

  /**
   * Change the label map, and save the work. `change` may return a slice to turn to, so that no edit goes unseen.
   * A change `isWatched` if the person saw it come about, and needs no further look at the result.
   */
  edit(change, { isWatched = false } = {}) {
    this.endDrag();
    const { task } = this;
    const slice = change(task.labelMap);
    if (isWatched && this.mask) task.sight.follow(this.slice, task.hashOf(this.slice), performance.now());
    this.session.work.save(task);
    this.session.renew();
    if (slice !== undefined && slice !== this.slice) this.goTo(slice);
    this.change({ hidesMask: false });
  }

  // Following the session

  get #next() {
    const { task } = this.session;
    return task?.labelMap ? task : null;
  }

  #update() {
    if (this.task && this.task !== this.#next) this.#putDown();
    if (this.slice !== this.#lastSlice) this.#turnedTo(this.slice);
    // A stroke ends when its slice leaves the screen.
    if (this.#drag?.edits && this.#drag.slice !== this.slice) return this.endDrag();
    if (!this.isMidEdit && this.task?.dropOutdated()) this.session.work.save(this.task);
    if (!this.trouble) this.#catchUp();
    this.maskLayer.drawSoon();
    this.clicks.prepareSoon();
    this.#wasFresh = this.isFresh;
    this.dispatchEvent(new Event("change"));
  }

  #putDown() {
    this.task.labelMap?.end();
    this.task.sight.hide(performance.now());
    this.clicks.dropAll();
    this.pointing = null;
    this.task = null;
    this.trouble = null;
    this.#drag = null;
    this.#wanted = null;
    this.#isRefused = false;
  }

  #turnedTo(slice) {
    this.#lastSlice = slice;
    this.sketch = null;
    if (this.task?.case) this.session.renew();
    if (this.#drag?.sketches) this.#drag = null;
    this.#loadValues();
  }

  async #loadValues() {
    const { task, slice, channel } = this;
    this.values = null;
    const values = slice === null ? null : await task.picture(slice, channel).catch(() => null);
    if (task === this.task && slice === this.slice && channel === this.channel) this.values = values;
  }

  /** The next step that brings the screen in line with what is wanted, or null if there is none. */
  #nextViewStep() {
    const next = this.#next;
    if (next && next !== this.task) return () => this.#open(next);
    if (this.#wanted) return () => this.#move(this.#wanted);
    // Between two tasks the old image stays under the placeholder, as OHIF is slow to set up a viewport.
    return !next && this.#given && this.isIdle ? () => this.#close() : null;
  }

  #nextMaskStep() {
    return this.slice !== null && !this.mask ? () => this.task.loadMask(this.slice, MASKS_AHEAD) : null;
  }

  /** Images and masks load side by side, so that scrolling never waits for a prediction. */
  #catchUp() {
    this.#runSteps("view", () => this.#nextViewStep());
    this.#runSteps("mask", () => this.#nextMaskStep());
  }

  /** After a failure it stops. The session's next poll starts it again, unless the server has refused. */
  async #runSteps(kind, nextStep) {
    if (this.#running.has(kind)) return;
    this.#running.add(kind);
    try {
      for (let step; (step = nextStep());) {
        await step();
        this.change({ trouble: null });
      }
    } catch (error) {
      if (!(error instanceof ServerError)) throw error;
      this.#isRefused = !error.isTemporary;
      this.change({ trouble: `The slice did not load. ${error.message}` });
    } finally {
      this.#running.delete(kind);
    }
  }

  #show(task, slice, channel) {
    return this.viewport.show(task, slice, channel, this.greyWindow.range(task.sample.windows[channel]));
  }

  async #open(task) {
    const { windows, size } = task.sample;
    const channel = Math.min(this.channel, windows.length - 1);
    this.#given = task;
    await this.#show(task, task.index, channel);
    if (task !== this.#next) return;
    this.size ??= clamp(Math.round(Math.max(size[0], size[1]) / BRUSHES_ACROSS), 2, 40);
    Object.assign(this, { task, channel, hidesMask: false });
    if (["island", "volume"].includes(this.tool)) this.tool = recall().tool;
    task.labelMap.locked = this.locked;
    const { region } = this.mask ?? {};
    if (region) this.#frame(region);
    this.maskLayer.draw();
    unsettle();
  }

  /** Zoom in on a box of pixels. */
  #frame([left, top, right, bottom]) {
    const { clientWidth, clientHeight } = this.viewport.element;
    const onScreen = (x, y) => this.viewport.matrix.transformPoint({ x, y });
    const [first, last] = [onScreen(left, top), onScreen(right, bottom)];
    this.viewport.zoom(
      REGION_SHARE * Math.min(clientWidth / Math.abs(last.x - first.x), clientHeight / Math.abs(last.y - first.y)),
    );
    const { x, y } = onScreen((left + right) / 2, (top + bottom) / 2);
    this.viewport.pan([clientWidth / 2 - x, clientHeight / 2 - y]);
  }

  async #move(wanted) {
    await this.#show(this.task, wanted.slice, wanted.channel);
    this.channel = wanted.channel;
    if (wanted.showsMask) this.hidesMask = false;
    this.#loadValues();
    if (this.#wanted === wanted) this.#wanted = null;
  }

  #close() {
    this.#given = null;
    return this.viewport.clear();
  }
}
