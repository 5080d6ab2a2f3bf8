// OHIF's viewport, showing one stack with its mask. A stack viewport never reslices, and takes a single slice too.

import { forget, imageStack } from "./images.js";
import { Overlay } from "./overlay.js";
import { prefetch, stopPrefetch } from "./prefetch.js";

export const VIEWPORT = "default";
export const TOOL_GROUP = "default";
export const STACK_HANDLER = "@ohif/extension-default.sopClassHandlerModule.stack";

/** Sends "slice" when another slice is on screen, and "failure" when one cannot be loaded. */
export class Viewer extends EventTarget {
  isSupported = Boolean(document.createElement("canvas").getContext("webgl2"));

  #services;
  #overlay = new Overlay();
  #shown = null;
  #maskIsVisible = true;

  constructor(services) {
    super();
    this.#services = services;
    const { Events } = cornerstone.Enums;
    // Cornerstone's events do not bubble, and OHIF replaces the element, so they are caught on the way down.
    document.addEventListener(Events.IMAGE_RENDERED, () => this.#rendered(), true);
    cornerstone.eventTarget.addEventListener(Events.IMAGE_LOAD_FAILED, ({ detail }) => {
      if (this.#shown?.ready && detail.imageId === this.viewport?.getCurrentImageId()) {
        this.dispatchEvent(new CustomEvent("failure", { detail: detail.error }));
      }
    });
  }

  get viewport() {
    return this.#services.cornerstoneViewportService.getCornerstoneViewport(VIEWPORT);
  }

  /** The slice on screen; null while the one scrolled to has not been drawn. */
  get slice() {
    const shown = this.#shown;
    return shown?.ready && shown.drawn === this.viewport?.getCurrentImageIdIndex() ? shown.drawn : null;
  }

  /** Replace the image, and wait until it is on screen. If its slice cannot be loaded, the old one stays. */
  async show(sample, { channel, slice, keepView = false, keepWindow = false }) {
    const { displaySetService, viewportGridService, cornerstoneViewportService } = this.#services;
    const imageIds = imageStack(sample, channel);
    await cornerstone.imageLoader.loadAndCacheImage(imageIds[slice]).catch((error) => {
      forget(imageIds);
      throw error;
    });

    const view = keepView ? this.viewport.getViewPresentation() : null;
    const previous = this.#takeDown();
    const { gain } = sample.windows[channel];
    const shown = { id: cornerstone.utilities.uuidv4(), sample, gain, imageIds, ready: false, drawn: null };
    this.#shown = shown;
    displaySetService.addDisplaySets({ displaySetInstanceUID: shown.id, SOPClassHandlerId: STACK_HANDLER, imageIds });
    const changed = next(cornerstoneViewportService, cornerstoneViewportService.EVENTS.VIEWPORT_DATA_CHANGED);
    viewportGridService.setDisplaySetsForViewport({
      viewportId: VIEWPORT,
      displaySetInstanceUIDs: [shown.id],
      viewportOptions: { viewportType: "stack", toolGroupId: TOOL_GROUP, initialImageOptions: { index: slice } },
    });
    await changed;
    this.#release(previous);
    if (view) this.viewport.setViewPresentation(view);
    if (keepWindow && previous?.window) {
      const [lower, upper] = previous.window.map((value) => value * gain);
      this.viewport.setProperties({ voiRange: { lower, upper } });
    }
    shown.ready = true;
    this.viewport.render();
    await new Promise((resolve) => this.addEventListener("slice", resolve, { once: true }));
  }

  /** Lay a drawing over the image. Only now are other slices fetched, so that they do not delay it. */
  overlay(drawing) {
    this.#shown.drawing = drawing;
    this.repaint();
    this.#prefetch();
  }

  /** Nothing of the last sample stays on screen, or in memory. */
  async clear() {
    const previous = this.#takeDown();
    this.#shown = null;
    await this.#services.viewportGridService.setDisplaySetsForViewports([
      { viewportId: VIEWPORT, displaySetInstanceUIDs: [] },
    ]);
    this.#release(previous);
  }

  goTo(slice) {
    return cornerstone.utilities.jumpToSlice(this.viewport.element, { imageIndex: slice });
  }

  /** Call when the drawing has changed. */
  repaint() {
    this.#overlay.invalidate();
    this.#drawMask();
  }

  showMask(visible) {
    this.#maskIsVisible = visible;
    this.#drawMask();
  }

  /** The [column, row] under a pointer event. Whole numbers are pixels' centres. */
  pixelAt({ clientX, clientY }) {
    const { left, top } = this.viewport.element.getBoundingClientRect();
    const world = this.viewport.canvasToWorld([clientX - left, clientY - top]);
    return Array.from(this.viewport.getImageData().imageData.worldToIndex(world)).slice(0, 2);
  }

  /** How large a millimetre is on screen, in CSS pixels. */
  get magnification() {
    return this.viewport.element.clientHeight / (2 * this.viewport.getCamera().parallelScale);
  }

  #rendered() {
    const shown = this.#shown;
    if (!shown?.ready) return;
    const before = shown.drawn;
    shown.drawn = shown.imageIds.indexOf(this.viewport.getCornerstoneImage().imageId);
    this.#drawMask();
    if (shown.drawn === before) return;
    this.#prefetch();
    this.dispatchEvent(new CustomEvent("slice", { detail: shown.drawn }));
  }

  /** Always that of the slice on screen, even when the viewport is waiting for another. */
  #drawMask() {
    const { ready, drawing, drawn } = this.#shown ?? {};
    if (!this.viewport) return;
    this.#overlay.draw(this.viewport, ready && drawing && this.#maskIsVisible ? drawing.plane(drawn) : null);
  }

  #prefetch() {
    const { drawing, imageIds, sample, drawn } = this.#shown;
    if (drawing) prefetch(imageIds, sample.requested, drawn);
  }

  #takeDown() {
    const shown = this.#shown;
    if (!shown) return null;
    shown.ready = false;
    const range = this.viewport?.getProperties().voiRange;
    shown.window = range && [range.lower / shown.gain, range.upper / shown.gain];
    stopPrefetch();
    this.#drawMask();
    return shown;
  }

  #release(shown) {
    if (!shown) return;
    forget(shown.imageIds);
    this.#services.displaySetService.deleteDisplaySet(shown.id);
    this.#services.cornerstoneCacheService.stackImageIds.delete(shown.id);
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
