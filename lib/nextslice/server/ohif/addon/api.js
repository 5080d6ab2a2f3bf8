// The server. Every failure becomes a ServerError whose message an annotator can act on.

const ROOT = new URL("../../", import.meta.url);
const PATIENCE_MS = 10 * 60 * 1000;

export const STATUS_PAGE = new URL("nextslice/", ROOT).href;

export class ServerError extends Error {
  /** `status` is 0 if there was no reply. */
  constructor(message, status) {
    super(message);
    this.status = status;
  }

  /** Whether the call never got through, and so is worth making again. */
  get isPassing() {
    return this.status === 0 || this.status === 401;
  }
}

async function call(method, path, { query = {}, read = "json", ...request } = {}) {
  const url = new URL(path, ROOT);
  url.search = new URLSearchParams(query);
  let response;
  try {
    // A redirect that was followed to a login page would look like success.
    response = await fetch(url, { method, redirect: "manual", signal: AbortSignal.timeout(PATIENCE_MS), ...request });
    if (response.ok) return await response[read]();
  } catch {
    throw new ServerError("The server does not answer.", 0);
  }
  if (response.status === 401 || response.type === "opaqueredirect") {
    throw new ServerError("You are not signed in. Open the status page in another tab, and sign in there.", 401);
  }
  const detail = (await response.json().catch(() => null))?.detail;
  const message = typeof detail === "string" ? detail : `The server answered ${response.status}.`;
  throw new ServerError(message, response.status);
}

export const info = () => call("GET", "info/");
export const status = () => call("GET", "nextslice/status");
export const train = () => call("POST", "train/");
export const sample = (image) => call("GET", "ohif/api/sample", { query: { image } });
export const slice = (query) => call("GET", "ohif/api/slice", { query, read: "arrayBuffer" });

export async function mask(image) {
  return new Uint8Array(await call("POST", "ohif/api/mask", { query: { image }, read: "arrayBuffer" }));
}

/** A `size` of null leaves it to the server. */
export function nextSample(strategy, size) {
  return call("POST", `activelearning/${encodeURIComponent(strategy)}`, {
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ request_size: size }),
  });
}

/** The classes are named, so their values mean the same even if the server has restarted with others. */
export function submit({ id, classes }, nrrd, slices) {
  const body = new FormData();
  body.set("label", nrrd, "label.nrrd");
  body.set("params", JSON.stringify({ slices, label_info: classes.map((name) => ({ name })), client_id: "OHIF" }));
  return call("PUT", "datastore/label", { query: { image: id }, body });
}
