// Calls to the server. Every failure becomes a ServerError whose message an annotator can act on.

const ROOT = new URL("../../../", import.meta.url);
const TIMEOUT_MS = 90_000;
const TEMPORARY = [0, 401, 403, 408, 429];

export function address(path, query = {}) {
  const url = new URL(path, ROOT);
  url.search = new URLSearchParams(query);
  return url.href;
}

/** The type of a slice's pixels, by the sample's `encoding`. */
export const ARRAYS = { rgb: Uint8Array, int16: Int16Array, float32: Float32Array };

export class ServerError extends Error {
  /** `status` is 0 if there was no reply. */
  constructor(message, status) {
    super(message);
    this.status = status;
  }

  /** Whether the same call may succeed later, after a restart or a login for example. */
  get isTemporary() {
    return TEMPORARY.includes(this.status) || this.status >= 500;
  }
}

/**
 * Make one call, and return what `read` makes of the response. A `signal` stops it.
 * A 401 also sends "loggedout" to the window.
 */
export async function call(method, path, options = {}) {
  const { query, json, read = (reply) => reply.json(), timeout = TIMEOUT_MS, signal: stop, ...request } = options;
  if (json) Object.assign(request, { headers: { "content-type": "application/json" }, body: JSON.stringify(json) });
  const signal = stop ? AbortSignal.any([stop, AbortSignal.timeout(timeout)]) : AbortSignal.timeout(timeout);
  let response;
  try {
    // A redirect that was followed to a login page would look like success.
    response = await fetch(address(path, query), { method, redirect: "manual", signal, ...request });
    if (response.ok) return await read(response);
  } catch {
    throw new ServerError("The server does not answer.", 0);
  }
  if (response.status === 401 || response.type === "opaqueredirect") {
    dispatchEvent(new Event("loggedout"));
    throw new ServerError("You are logged out.", 401);
  }
  const detail = (await response.json().catch(() => null))?.detail;
  const message = typeof detail === "string" ? detail : `The server answered ${response.status}.`;
  throw new ServerError(message, response.status);
}

/** Read from one of the pages' own routes. */
export const get = (route, query, options) => call("GET", `nextslice/api/${route}`, { query, ...options });

/** Send JSON to one of the pages' own routes. */
export const post = (route, json, options) => call("POST", `nextslice/api/${route}`, { json, ...options });

/** One slice's grey values or colours, row by row. */
export async function picture({ key, encoding }, index, channel) {
  return new ARRAYS[encoding](await get("slice", { key, index, channel }, { read: (reply) => reply.arrayBuffer() }));
}

/** A mask from the route `mask`, `case-mask` or `version`, with what its headers say about it. */
export function mask(route, query) {
  const read = async (reply) => ({
    pixels: new Uint8Array(await reply.arrayBuffer()),
    base: Number(reply.headers.get("x-labels-version")),
    classesRevision: Number(reply.headers.get("x-classes-revision")),
    edition: reply.headers.get("x-edition"),
    hasModel: reply.headers.has("x-model-round"),
  });
  return get(route, query, { read });
}
