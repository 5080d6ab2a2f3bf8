// Addresses of one slice.

import { address } from "../common/api.js";

export const labelling = (volume, slice) => address("nextslice/label/", { image: volume, slice });

/** `edition` is anything that changes with the picture, as a page reuses one that it has loaded before. */
export function previewOf(key, index, kind = "image", edition = "") {
  return address("nextslice/api/preview", { key, index, kind, edition });
}
