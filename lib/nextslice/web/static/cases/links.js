// Addresses of one case.

import { address } from "../common/api.js";

/** Without a slice, it opens on the most doubtful one. */
export const caseAddress = (name, slice) =>
  address("nextslice/case/", { case: name, ...(slice !== undefined && { slice }) });
