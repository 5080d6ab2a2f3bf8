/* global document, window, HTMLCanvasElement, CanvasRenderingContext2D, COLOURS */
// Runs before a page's own scripts. It logs what is drawn, stored and fetched, and it disturbs the calls.
// Masks are read back from the canvas, as a person would see them. The editor is asked only which task is in hand.

(() => {
  const OFF_SCREEN = 255;
  const COVERED = 254;
  /** The opacity of a class's tint, of the shade outside a box, and of both together. */
  const TINT = 60;
  const SHADE = 153;
  const BOTH = 177;
  const POLL_MS = 2000;

  let log = [];
  const note = (kind, fields) =>
    log.push({
      kind,
      time: performance.timeOrigin + performance.now(),
      ...fields,
    });
  const text = (selector) => document.querySelector(selector)?.textContent ?? "";
  const encoded = (bytes) => btoa(String.fromCharCode(...bytes));

  // The screen

  let image = null;
  /** Where the mask has been drawn, or null if it has not. */
  let maskMatrix = null;
  let isReadDue = false;
  let lastFrame = null;

  const { drawImage } = CanvasRenderingContext2D.prototype;
  CanvasRenderingContext2D.prototype.drawImage = function (bitmap, ...rest) {
    const { canvas } = this;
    if (canvas.matches(".ns-mask")) maskMatrix = this.getTransform();
    else if (canvas.matches("#viewport canvas")) image = { bitmap, canvas, matrix: this.getTransform() };
    return drawImage.call(this, bitmap, ...rest);
  };

  // Each drawing begins by setting the canvas's width, which wipes it.
  const width = Object.getOwnPropertyDescriptor(HTMLCanvasElement.prototype, "width");
  Object.defineProperty(HTMLCanvasElement.prototype, "width", {
    ...width,
    set(value) {
      width.set.call(this, value);
      if (!this.matches("#viewport canvas")) return;
      if (this.matches(".ns-mask")) maskMatrix = null;
      else image = null;
      if (!isReadDue) queueMicrotask(readScreen);
      isReadDue = true;
    },
  });

  /** The class's place in COLOURS, from 1. `gain` undoes the shade outside a box. */
  function classOf(bytes, gain) {
    const isNear = (colour) => colour.every((part, at) => Math.abs(part - bytes[at] * gain) < 25);
    return COLOURS.findIndex(isNear) + 1 || COVERED;
  }

  function valueOf(bytes) {
    const isAbout = (opacity) => Math.abs(bytes[3] - opacity) <= 2;
    // A sketch's shadow over a tint can be as opaque as the shade, but is not black.
    if (isAbout(0) || (isAbout(SHADE) && Math.max(...bytes.subarray(0, 3)) < 5)) return 0;
    if (isAbout(TINT)) return classOf(bytes, 1);
    return isAbout(BOTH) ? classOf(bytes, BOTH / (BOTH - SHADE)) : COVERED;
  }

  function readMask() {
    const canvas = document.querySelector(".ns-mask");
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    const { bitmap } = image;
    // After a change of the layout, the image follows the mask before the browser shows either.
    const isResizing = canvas.width !== image.canvas.width || canvas.height !== image.canvas.height;
    const matrix = isResizing ? maskMatrix : image.matrix;
    const pixels = [];
    const shaded = [];
    for (let row = 0; row < bitmap.height; row++) {
      for (let column = 0; column < bitmap.width; column++) {
        const x = Math.floor(matrix.a * (column + 0.5) + matrix.e);
        const y = Math.floor(matrix.d * (row + 0.5) + matrix.f);
        const isOnScreen = x >= 0 && x < canvas.width && y >= 0 && y < canvas.height;
        const bytes = data.subarray(4 * (y * canvas.width + x)).subarray(0, 4);
        pixels.push(isOnScreen ? valueOf(bytes) : OFF_SCREEN);
        shaded.push(Number(isOnScreen && bytes[3] > SHADE - 3));
      }
    }
    const shades = bitmap
      .getContext("2d")
      .getImageData(0, 0, bitmap.width, 2)
      .data.filter((_, at) => at % 4 === 0);
    return {
      pixels: encoded(pixels),
      shaded: encoded(shaded),
      shades: encoded(shades),
    };
  }

  function readScreen() {
    isReadDue = false;
    const mask = image && maskMatrix ? readMask() : null;
    if (JSON.stringify(mask) !== lastFrame) note("frame", { mask });
    lastFrame = JSON.stringify(mask);
  }

  // A tab in the background draws once a second. The walk cannot wait for that, so it has what is due drawn at once.
  const drawings = new Map();
  const { requestAnimationFrame } = window;
  window.cancelAnimationFrame = (id) => drawings.delete(id);
  window.requestAnimationFrame = (draw) => {
    const id = requestAnimationFrame((time) => drawings.delete(id) && draw(time));
    drawings.set(id, draw);
    return id;
  };

  function drawNow() {
    for (const [id, draw] of drawings) if (drawings.delete(id)) draw(performance.now());
    if (isReadDue) readScreen();
  }

  // The browser's storage

  const workKey = (id) => Object.keys(localStorage).find((key) => key.endsWith(` work ${id}`));

  for (const method of ["setItem", "removeItem"]) {
    const original = Storage.prototype[method];
    Storage.prototype[method] = function (key, value) {
      const kind = key.split(" ").at(-2);
      if (kind === "work" || kind === "write") {
        const before = JSON.parse(this.getItem(key));
        note("storage", {
          isWrite: kind === "write",
          before,
          after: JSON.parse(value ?? null),
        });
      }
      return original.call(this, key, value);
    };
  }

  // The calls

  let faults = [];
  let held = [];
  let running = 0;
  let isFrozen = false;
  const { fetch } = window;

  /** Resolves once the walk lets it go. */
  async function hold(signal) {
    running--;
    try {
      await new Promise((resolve, reject) => {
        held.push(resolve);
        signal?.addEventListener("abort", () => reject(signal.reason));
      });
    } finally {
      running++;
    }
  }

  const bytesOf = async (source) => encoded(new Uint8Array(await source.arrayBuffer()));

  async function contentOf(route, reply) {
    if (!reply.ok) return {};
    if (route === "case") return { hashes: (await reply.clone().json()).hashes };
    if (route !== "mask" && route !== "case-mask") return {};
    return {
      bytes: await bytesOf(reply.clone()),
      revision: reply.headers.get("x-classes-revision"),
    };
  }

  function faultFor(route) {
    const fault = faults.find(({ routes, count }) => count > 0 && routes.includes(route));
    if (fault) fault.count--;
    return fault?.kind;
  }

  async function call(address, options) {
    const { body, signal } = options;
    const url = new URL(address);
    const route = url.pathname.split("/").at(-1);
    const params = JSON.parse((body instanceof FormData ? body.get("params") : body) ?? "{}");
    if (route === "sign") {
      note("signature", {
        params,
        unseen: dialogNow().unseen,
        pixels: await bytesOf(body.get("pixels")),
      });
    }
    const fault = faultFor(route);
    if (fault === "lose request") throw new TypeError("Failed to fetch");
    if (fault === "delay request" || isFrozen) await hold(signal);
    const reply = await fetch(address, options);
    const content = await contentOf(route, reply);
    if (fault === "lose reply") throw new TypeError("Failed to fetch");
    if (fault === "delay reply" || isFrozen) await hold(signal);
    const query = Object.fromEntries(url.searchParams);
    note("reply", {
      route,
      query,
      params: { id: params.id },
      status: reply.status,
      ...content,
    });
    return reply;
  }

  window.fetch = async (address, options = {}) => {
    if (options.keepalive) return fetch(address, options);
    running++;
    try {
      return await call(address, options);
    } finally {
      running--;
    }
  };

  // The pauses between a page's polls can be cut short, so that catching up takes no seconds.
  const pauses = new Set();
  const { setTimeout } = window;
  window.setTimeout = (action, delay) => {
    if (delay !== POLL_MS) return setTimeout(action, delay);
    const end = () => pauses.delete(end) && action();
    pauses.add(end);
    return setTimeout(end, delay);
  };

  // How the page stands

  let editor = null;
  const { dispatchEvent } = EventTarget.prototype;
  EventTarget.prototype.dispatchEvent = function (event) {
    if (this?.constructor.name === "Editor") editor = this;
    return dispatchEvent.call(this ?? window, event);
  };

  const texts = (root, selector) => [...(root?.querySelectorAll(selector) ?? [])].map((each) => each.textContent);

  function dialogNow() {
    const dialog = document.querySelector("dialog[open]");
    if (!dialog) return null;
    const warning = [...dialog.querySelectorAll(".notice")].find((each) => each.textContent.includes("not seen"));
    return {
      title: dialog.ariaLabel,
      buttons: texts(dialog, ".buttons button:enabled, footer button"),
      unseen: texts(warning, "button").map(Number),
    };
  }

  function viewNow() {
    const { left, top, right, bottom } = document.querySelector("#viewport").getBoundingClientRect();
    const { a, d, e, f } = maskMatrix ?? image?.matrix ?? {};
    const { task } = editor;
    return {
      time: performance.timeOrigin + performance.now(),
      state: document.body.dataset.state,
      name: task?.name ?? null,
      image: task?.image ?? null,
      round: task?.case?.round ?? null,
      hashes: running || held.length ? null : (task?.case?.hashes ?? null),
      work: JSON.parse(localStorage.getItem(workKey(task?.id))),
      notice: text("#notice") + text("#trouble"),
      saving: text("#saving"),
      colour: document.querySelector("#class-list [aria-pressed=true] .swatch")?.style.backgroundColor ?? null,
      classes: texts(document, "#class-list span"),
      banners: texts(document, "#overlay :not([hidden]) > button:enabled:not([hidden])"),
      hidesMask: document.querySelector("[data-action=hide]").ariaPressed === "true",
      dialog: dialogNow(),
      viewport: [left, top, right, bottom],
      scale: [a, d],
      origin: [left + e, top + f],
      held: held.length,
    };
  }

  const pause = (delay) => new Promise((resolve) => setTimeout(resolve, delay));

  async function whileThereIs(selector) {
    while (document.querySelector(selector)) await pause(40);
  }

  window.spy = {
    disturb: (fault) => void faults.push(fault),
    /** Let the delayed calls go on. */
    release() {
      for (const resolve of held) resolve();
      held = [];
    },
    mend() {
      faults = [];
      this.release();
    },
    /** Wait until no call is under way, but for delayed ones. */
    async rest() {
      for (let calm = 0; calm < 2; calm = running ? 0 : calm + 1) await pause(20);
    },
    poll() {
      for (const end of [...pauses]) end();
      return this.rest();
    },
    /** Wait until a click would no longer be taken for half of a double click. */
    settle: () => whileThereIs("html[data-settling]"),
    /** Wait until the mask may be confirmed, too. */
    glance: () => whileThereIs("html[data-settling], body[data-fresh]"),
    /** Make no more calls, as the page is about to end. */
    freeze: () => (isFrozen = true),
    /** Hand over the log, and how the page stands. */
    async take(after) {
      while (!editor) await pause(40);
      await this[after]?.();
      drawNow();
      const taken = JSON.stringify({ log, view: viewNow() });
      log = [];
      return taken;
    },
  };
})();
