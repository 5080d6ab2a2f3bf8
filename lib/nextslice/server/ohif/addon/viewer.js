// OHIF's viewport, showing one stack with its mask. A stack viewport never reslices, and takes a single slice too.

import { colourOf } from "./colours.js";
import { forget, imageStack, maskStack } from "./images.js";
import { prefetch, stopPrefetch } from "./prefetch.js";

export const VIEWPORT = "default";
export const TOOL_GROUP = "default";
export const STACK_HANDLER = "@ohif/extension-default.sopClassHandlerModule.stack";

const LABELMAP = "Labelmap";
const VISIBLE = { fillAlpha: 0.25, renderOutline: true, outlineWidth: 2 };
const HIDDEN = { fillAlpha: 0, renderOutline: false };

/** Sends "slice" when another slice is on screen, and "failure" when one cannot be loaded. */
export class Viewer extends EventTarget {
  isSupported = Boolean(document.createElement("canvas").getContext("webgl2"));

  #services;
  #shown = null;
  #maskIsVisible = true;
  #colours = 0;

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

  /** The slice on screen; null while the one scrolled to has not arrived. */
  get slice() {
    const imageId = this.viewport?.getCornerstoneImage()?.imageId;
    const index = this.viewport?.getCurrentImageIdIndex();
    return this.#shown?.ready && imageId === this.#shown.imageIds[index] ? index : null;
  }

  /** Replace the image. If its slice cannot be loaded, this fails and the old one stays. */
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
    const shown = { id: cornerstone.utilities.uuidv4(), sample, gain, imageIds, maskIds: [], ready: false };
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
  }

  /** Lay a drawing over the image. When this returns, both are on screen. */
  async overlay(drawing) {
    const { segmentationService } = this.#services;
    const shown = this.#shown;
    const { classes } = shown.sample;
    shown.maskIds = maskStack(shown.sample, drawing);
    segmentationService.addOrUpdateSegmentation({
      segmentationId: shown.id,
      representation: { type: LABELMAP, data: { imageIds: shown.maskIds } },
      config: { segments: Object.fromEntries(classes.map((label, at) => [at + 1, { label }])) },
    });
    this.#colour(classes.length);
    this.showMask(this.#maskIsVisible);
    await segmentationService.addSegmentationRepresentation(VIEWPORT, { segmentationId: shown.id, type: LABELMAP });
    const { SEGMENTATION_RENDERED } = cornerstoneTools.Enums.Events;
    const { eventTarget } = cornerstone;
    await new Promise((resolve) => {
      const check = ({ detail }) => {
        if (detail.segmentationId !== shown.id || this.viewport.getActors().length < 2) return;
        eventTarget.removeEventListener(SEGMENTATION_RENDERED, check);
        resolve();
      };
      eventTarget.addEventListener(SEGMENTATION_RENDERED, check);
    });
    shown.complete = true;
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
    cornerstoneTools.segmentation.triggerSegmentationEvents.triggerSegmentationDataModified(this.#shown.id);
  }

  showMask(visible) {
    this.#maskIsVisible = visible;
    this.#services.segmentationService.setStyle({ type: LABELMAP }, visible ? VISIBLE : HIDDEN);
    if (this.#shown?.maskIds.length) this.repaint();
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

  /** This Cornerstone gives every mask its first colour table, whichever is asked for. */
  #colour(count) {
    if (count === this.#colours) return;
    this.#colours = count;
    const colours = Array.from({ length: count }, (_, at) => [...colourOf(at + 1), 255]);
    cornerstoneTools.segmentation.state.addColorLUT([[0, 0, 0, 0], ...colours], 0);
  }

  #rendered() {
    const { slice } = this;
    if (slice === null || slice === this.#shown.announced) return;
    this.#shown.announced = slice;
    this.#prefetch();
    this.dispatchEvent(new CustomEvent("slice", { detail: slice }));
  }

  /** Not before the mask is on screen, which is what the annotator waits for. */
  #prefetch() {
    const { complete, imageIds, sample } = this.#shown;
    if (complete) prefetch(imageIds, sample.requested, this.viewport.getCurrentImageIdIndex());
  }

  #takeDown() {
    const shown = this.#shown;
    if (!shown) return null;
    shown.ready = false;
    const range = this.viewport?.getProperties().voiRange;
    shown.window = range && [range.lower / shown.gain, range.upper / shown.gain];
    stopPrefetch();
    if (shown.maskIds.length) {
      this.#services.segmentationService.clearSegmentationRepresentations(VIEWPORT);
      this.#services.segmentationService.remove(shown.id);
    }
    return shown;
  }

  #release(shown) {
    if (!shown) return;
    forget([...shown.imageIds, ...shown.maskIds]);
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
