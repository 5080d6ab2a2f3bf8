// The server's slices as Cornerstone images.

import * as api from "../common/api.js";

const SCHEME = "nextslice";

/** By image id. Only the stack on show is here. */
const known = new Map();

/** A slice whose stack has been taken down. */
class Unwanted extends Error {}

const dot = (a, b) => a.reduce((sum, value, axis) => sum + value * b[axis], 0);
const unit = (vector) => vector.map((value) => value / Math.hypot(...vector));

export function registerImages() {
  cornerstone.imageLoader.registerImageLoader(SCHEME, (imageId) => ({ promise: load(imageId) }));
  cornerstone.metaData.addProvider((type, imageId) => known.get(imageId)?.modules[type], 10_000);
  // Cornerstone leaves a failed load unhandled, and OHIF would cover the buttons with a crash report for it.
  window.addEventListener("unhandledrejection", (event) => {
    if (!(event.reason instanceof api.ServerError || event.reason instanceof Unwanted)) return;
    event.preventDefault();
    event.stopImmediatePropagation();
  });
}

/** Ids for one channel's slices, in the file's order. They load when they are shown. */
export function imageStack(task, channel) {
  const { sample } = task;
  const stack = cornerstone.utilities.uuidv4();
  const imagePixelModule = pixelFormat(sample.encoding);
  return Array.from({ length: sample.size[2] }, (_, index) => {
    const imageId = `${SCHEME}:${stack}/${index}`;
    const modules = { imagePixelModule, imagePlaneModule: plane(sample, index), generalSeriesModule: {} };
    known.set(imageId, { task, sample, channel, index, modules });
    return imageId;
  });
}

export function forget(imageIds) {
  for (const imageId of imageIds) {
    known.delete(imageId);
    if (cornerstone.cache.isLoaded(imageId)) cornerstone.cache.removeImageLoadObject(imageId, { force: true });
  }
}

function pixelFormat(encoding) {
  const colour = encoding === "rgb";
  const bits = 8 * api.ARRAYS[encoding].BYTES_PER_ELEMENT;
  return {
    samplesPerPixel: colour ? 3 : 1,
    photometricInterpretation: colour ? "RGB" : "MONOCHROME2",
    bitsAllocated: bits,
    bitsStored: bits,
    highBit: bits - 1,
    pixelRepresentation: colour ? 0 : 1,
  };
}

function plane({ key, size, steps: [across, down, through], origin, photograph }, index) {
  // Cornerstone's camera needs right angles, which a sheared header lacks.
  const rowCosines = unit(across);
  const columnCosines = unit(down.map((value, axis) => value - dot(down, rowCosines) * rowCosines[axis]));
  return {
    frameOfReferenceUID: key,
    columns: size[0],
    rows: size[1],
    rowCosines,
    columnCosines,
    imageOrientationPatient: [...rowCosines, ...columnCosines],
    imagePositionPatient: origin.map((value, axis) => value + index * through[axis]),
    columnPixelSpacing: Math.hypot(...across),
    rowPixelSpacing: Math.hypot(...down),
    isDefaultValueSetForColumnCosine: photograph, // hides the letters for left and right
  };
}

async function load(imageId) {
  if (!known.has(imageId)) throw new Unwanted();
  const { task, sample, channel, index, modules } = known.get(imageId);
  const scalarData = await task.picture(index, channel);
  if (!known.has(imageId)) throw new Unwanted();

  const { low, high } = sample.windows[channel];
  const { min, max } = cornerstone.utilities.getMinMax(scalarData);
  const { columns, rows, columnPixelSpacing, rowPixelSpacing } = modules.imagePlaneModule;
  const numberOfComponents = modules.imagePixelModule.samplesPerPixel;
  const shape = { width: columns, height: rows, numberOfComponents };
  return {
    ...shape,
    imageId,
    columns,
    rows,
    columnPixelSpacing,
    rowPixelSpacing,
    minPixelValue: min,
    maxPixelValue: max,
    windowWidth: high - low + 1,
    windowCenter: (low + high + 1) / 2,
    slope: 1,
    intercept: 0,
    color: numberOfComponents === 3,
    dataType: scalarData.constructor.name,
    sizeInBytes: scalarData.byteLength,
    getPixelData: () => scalarData,
    voxelManager: cornerstone.utilities.VoxelManager.createImageVoxelManager({ ...shape, scalarData }),
  };
}
