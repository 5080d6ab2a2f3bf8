// Loading slices before they are scrolled to.

const NEIGHBOURS = 12;

/**
 * Cornerstone's own prefetch fetches a whole volume while the first slice still waits for its mask. It also leaves
 * more listeners behind for every stack, so that a long session would get slower and slower.
 */
export function replacePrefetch() {
  cornerstoneTools.utilities.stackContextPrefetch.enable = () => {};
}

export function stopPrefetch() {
  cornerstone.imageLoadPoolManager.clearRequestStack(cornerstone.Enums.RequestType.Prefetch);
}

/** The requested slices, then the neighbours of the one on show, nearest first. */
export function prefetch(imageIds, requested, slice) {
  stopPrefetch();
  const near = Array.from({ length: NEIGHBOURS }, (_, at) => [slice + at + 1, slice - at - 1]).flat();
  for (const imageId of new Set([...requested, ...near].map((index) => imageIds[index]))) {
    if (!imageId || cornerstone.cache.getImageLoadObject(imageId)) continue;
    const load = () => cornerstone.imageLoader.loadAndCacheImage(imageId).catch(() => {});
    cornerstone.imageLoadPoolManager.addRequest(load, cornerstone.Enums.RequestType.Prefetch, { imageId });
  }
}
