// The server. Every failure becomes a ServerError whose message an annotator can act on.

const ROOT = new URL("../../../", import.meta.url);
const PATIENCE_MS = 10 * 60 * 1000;

export function address(path, query = {}) {
  const url = new URL(path, ROOT);
  url.search = new URLSearchParams(query);
  return url.href;
}

export const DASHBOARD = address("nextslice/");

/** What a slice's bytes are, by the sample's `encoding`. */
export const ARRAYS = { rgb: Uint8Array, int16: Int16Array, float32: Float32Array };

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

export async function call(method, path, { query = {}, read = "json", ...request } = {}) {
  const url = address(path, query);
  let response;
  try {
    // A redirect that was followed to a login page would look like success.
    response = await fetch(url, { method, redirect: "manual", signal: AbortSignal.timeout(PATIENCE_MS), ...request });
    if (response.ok) return await response[read]();
  } catch {
    throw new ServerError("The server does not answer.", 0);
  }
  if (response.status === 401 || response.type === "opaqueredirect") {
    throw new ServerError("You are not signed in. Open the dashboard in another tab, and sign in there.", 401);
  }
  const detail = (await response.json().catch(() => null))?.detail;
  const message = typeof detail === "string" ? detail : `The server answered ${response.status}.`;
  throw new ServerError(message, response.status);
}

const asJson = (body) => ({ headers: { "content-type": "application/json" }, body: JSON.stringify(body) });

export const info = () => call("GET", "info/");
export const status = () => call("GET", "nextslice/status");
export const train = () => call("POST", "train/");
export const sample = (image) => call("GET", "nextslice/api/sample", { query: { image } });
export const slice = (query) => call("GET", "nextslice/api/slice", { query, read: "arrayBuffer" });

/** `range` may hold the `first` slice, and the one to `stop` before. */
export async function mask(image, range = {}) {
  return new Uint8Array(await call("POST", "nextslice/api/mask", { query: { image, ...range }, read: "arrayBuffer" }));
}

/** A `size` of null leaves it to the server. */
export function nextSample(strategy, size) {
  return call("POST", `activelearning/${encodeURIComponent(strategy)}`, asJson({ request_size: size }));
}

/** A skip, or a draft's fate. A login overrules `author`, here and in a submit. */
export function decide(path, query, author) {
  return call("POST", `datastore/label/${path}`, { query, ...asJson({ client_id: author }) });
}

/** The classes are named, so their values mean the same even if the server has restarted with others. */
export function submit({ id, classes }, nrrd, slices, author) {
  const body = new FormData();
  body.set("label", nrrd, "label.nrrd");
  body.set("params", JSON.stringify({ slices, label_info: classes.map((name) => ({ name })), client_id: author }));
  return call("PUT", "datastore/label", { query: { image: id }, body });
}
