// OHIF's viewport, for the editor. A stack viewport never reslices, and takes a single slice too.
// editor/editor.js lists its members.

import { forget, imageStack } from "./images.js";
import { prefetch, stopPrefetch } from "./prefetch.js";

export const VIEWPORT = "default";
export const TOOL_GROUP = "default";
export const STACK_HANDLER = "@ohif/extension-default.sopClassHandlerModule.stack";

export class Viewport extends EventTarget {
  #services;
  /** The stack on show: its `task`, `channel` and `imageIds`, whether it `isReady`, and the slice last `drawn`. */
  #stack = null;

  constructor(services) {
    super();
    this.#services = services;
    const { Events } = cornerstone.Enums;
    // Cornerstone's events do not bubble, and OHIF replaces the element, so they are caught on the way down.
    document.addEventListener(Events.IMAGE_RENDERED, () => this.#rendered(), true);
    cornerstone.eventTarget.addEventListener(Events.IMAGE_LOAD_FAILED, ({ detail }) => {
      const stack = this.#stack;
      if (!stack?.isReady || stack.hasFailed || detail.imageId !== this.#view?.getCurrentImageId()) return;
      stack.hasFailed = true; // Cornerstone does not load its current slice again, so `show` makes a new stack
      this.dispatchEvent(new CustomEvent("failed", { detail: stack.imageIds.indexOf(detail.imageId) }));
    });
  }

  get #view() {
    return this.#services.cornerstoneViewportService.getCornerstoneViewport(VIEWPORT);
  }

  get element() {
    return this.#view?.element ?? null;
  }

  get slice() {
    return this.#stack?.isReady ? this.#stack.drawn : null;
  }

  get matrix() {
    const { imageData } = this.#view.getImageData();
    const [columns, rows] = imageData.getDimensions();
    const corner = (x, y) => this.#view.worldToCanvas(imageData.indexToWorld([x - 0.5, y - 0.5, 0]));
    const origin = corner(0, 0);
    const step = (end, count) => end.map((value, axis) => (value - origin[axis]) / count);
    return new DOMMatrix([...step(corner(columns, 0), columns), ...step(corner(0, rows), rows), ...origin]);
  }

  /** If the slice cannot be loaded, the old one stays. */
  async show(task, slice, channel, range) {
    const stack = this.#stack;
    if (stack?.task === task && stack.channel === channel && !stack.hasFailed) {
      await cornerstone.imageLoader.loadAndCacheImage(stack.imageIds[slice]);
      await cornerstone.utilities.jumpToSlice(this.element, { imageIndex: slice });
    } else await this.#replaceStack(task, slice, channel);
    this.setRange(range);
    await new Promise((resolve) => this.addEventListener("drawn", resolve, { once: true }));
  }

  /** Nothing of the last sample stays on screen, or in memory. */
  async clear() {
    const previous = this.#takeDown();
    this.#stack = null;
    await this.#services.viewportGridService.setDisplaySetsForViewports([
      { viewportId: VIEWPORT, displaySetInstanceUIDs: [] },
    ]);
    this.#release(previous);
  }

  fit() {
    this.#view.resetCamera();
    this.#view.render();
  }

  pan(by) {
    this.#view.setPan(this.#view.getPan().map((shift, axis) => shift + by[axis]));
    this.#view.render();
  }

  zoom(factor) {
    this.#view.setZoom(Math.min(40, Math.max(0.5, this.#view.getZoom() * factor)));
    this.#view.render();
  }

  setRange([lower, upper]) {
    this.#view.setProperties({ voiRange: { lower, upper } });
    this.#view.render();
  }

  async #replaceStack(task, slice, channel) {
    const { displaySetService, viewportGridService, cornerstoneViewportService } = this.#services;
    const imageIds = imageStack(task, channel);
    await cornerstone.imageLoader.loadAndCacheImage(imageIds[slice]).catch((error) => {
      forget(imageIds);
      throw error;
    });
    const camera = this.#stack?.task === task ? this.#view.getViewPresentation() : null;
    const previous = this.#takeDown();
    const stack = { id: cornerstone.utilities.uuidv4(), task, channel, imageIds, isReady: false, drawn: null };
    this.#stack = stack;
    displaySetService.addDisplaySets({ displaySetInstanceUID: stack.id, SOPClassHandlerId: STACK_HANDLER, imageIds });
    const changed = next(cornerstoneViewportService, cornerstoneViewportService.EVENTS.VIEWPORT_DATA_CHANGED);
    viewportGridService.setDisplaySetsForViewport({
      viewportId: VIEWPORT,
      displaySetInstanceUIDs: [stack.id],
      viewportOptions: { viewportType: "stack", toolGroupId: TOOL_GROUP, initialImageOptions: { index: slice } },
    });
    await changed;
    this.#release(previous);
    if (camera) this.#view.setViewPresentation(camera);
    stack.isReady = true;
  }

  #rendered() {
    const stack = this.#stack;
    if (!stack?.isReady) return;
    const before = stack.drawn;
    stack.drawn = stack.imageIds.indexOf(this.#view.getCornerstoneImage().imageId);
    if (stack.drawn !== before) prefetch(stack.imageIds, stack.task.sample.requested, stack.drawn);
    this.dispatchEvent(new Event("drawn"));
  }

  #takeDown() {
    if (this.#stack) this.#stack.isReady = false;
    stopPrefetch();
    return this.#stack;
  }

  #release(stack) {
    if (!stack) return;
    forget(stack.imageIds);
    this.#services.displaySetService.deleteDisplaySet(stack.id);
    this.#services.cornerstoneCacheService.stackImageIds.delete(stack.id);
  }
}

function next(service, event) {
  return new Promise((resolve) => {
    const { unsubscribe } = service.subscribe(event, () => {
      unsubscribe();
      resolve();
    });
  });
}
