// Addresses of one slice.

import { address } from "../common/api.js";

export const labelling = (volume, slice) => address("nextslice/label/", { image: volume, slice });

/** `more` may hold a `kind`, a `version`, and an `edition`: anything that changes with the picture, as pages cache. */
export const previewOf = (key, index, more = {}) => address("nextslice/api/preview", { key, index, ...more });
