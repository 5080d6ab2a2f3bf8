// Who is at the page: an account's owner, or in a study without accounts a name that the browser remembers.
//
// A page belongs to one login. When that ends, or another begins, the page clears itself and loads again. Unsent
// work stays in local storage under the first account.

import { ServerError, call } from "./api.js";
import { closeDialog, openDialog } from "./dialog.js";
import { element, find, pause, say } from "./dom.js";

const NAME_KEY = "nextslice author";
const CHECK_MS = 2000;
const CHECK_TIMEOUT_MS = 6000;

/** The account's name, or null in a study without accounts. */
export const account = document.body.dataset.user || null;

/** Whether the person may `review`, or is an `admin`. */
export const hasRight = (right) => document.body.dataset.rights.split(" ").includes(right);

/** False for a login that may only look. */
export const mayWrite = !hasRight("view-only");

/** Functions to await before the login ends. */
export const beforeLogout = [];

const tabs = new BroadcastChannel("nextslice login");
let asking = null;
/** The name, if the storage had no room for it. */
let unstoredName = null;

/** The name that labels are stored under. It is empty until the person has given one. */
export const authorName = () => account ?? unstoredName ?? localStorage.getItem(NAME_KEY)?.trim() ?? "";

export function setAuthorName(name) {
  try {
    localStorage.setItem(NAME_KEY, name);
    unstoredName = null;
  } catch {
    unstoredName = name.trim();
  }
  tellServerName();
}

/** Without a login the server learns from this who is looking, so that no label they were shown comes as their blind reading. */
function tellServerName() {
  if (account || !authorName()) return;
  document.cookie = `nextslice-author=${encodeURIComponent(authorName().toWellFormed())}; path=/; SameSite=Strict`;
}

tellServerName();

/** The author's name, which is asked for if there is none yet. */
export async function requireName() {
  while (!authorName()) await askForName();
  return authorName();
}

function askForName() {
  asking ??= new Promise((resolve) => {
    const rules = { required: true, pattern: ".*\\S.*", maxLength: 200 };
    const input = element("input", { value: authorName(), autocomplete: "name", autofocus: true, ...rules });
    const form = element(
      "form",
      {},
      element("p", { className: "soft" }, "Your labels are stored under this name. This browser remembers it."),
      element("label", {}, "Your name", input),
      element("p", { className: "buttons" }, element("button", { className: "primary" }, "Continue")),
    );
    const dialog = openDialog("Who is labelling?", "form", form);
    form.onsubmit = (event) => {
      event.preventDefault();
      setAuthorName(input.value);
      closeDialog(dialog);
    };
    dialog.addEventListener("close", () => {
      asking = null;
      showName();
      resolve();
    });
  });
  return asking;
}

function showName() {
  if (!account) say("#author", authorName());
  tellServerName(); // all ports of a host share the cookie, and another study may have set it
}

/** Hide everything at once, as loading may take a while. The server then sends the browser to the login form. */
function restart(url) {
  if (document.documentElement.hidden) return;
  document.documentElement.hidden = true;
  tabs.postMessage("check");
  if (url) location.replace(url);
  else location.reload();
}

async function logOut() {
  await Promise.allSettled(beforeLogout.map((work) => work()));
  try {
    await call("POST", "auth/logout", { redirect: "follow", read: () => null, timeout: CHECK_TIMEOUT_MS });
    restart(location.pathname);
  } catch (error) {
    if (error.status !== 401) alert(`You are still logged in. ${error.message}`);
  }
}

/**
 * Wire the page's account controls, and keep checking the login.
 * The check is cheap, so it also finds a frozen server: `onTrouble` is given the cause, or null.
 */
export async function watchAccount(onTrouble) {
  async function check() {
    try {
      const { username } = await call("GET", "auth/token/valid", { timeout: CHECK_TIMEOUT_MS });
      if ((username || null) !== account) restart(location.pathname);
      showName();
      onTrouble(null);
    } catch (error) {
      if (!(error instanceof ServerError)) throw error;
      onTrouble(error.message);
    }
  }
  if (account) find("#log-out").onclick = logOut;
  else find("#author").onclick = askForName;
  showName();
  addEventListener("loggedout", () => restart());
  // A page from the browser's back-forward cache may belong to a login that has ended.
  addEventListener("pageshow", ({ persisted }) => persisted && restart());
  tabs.onmessage = check;
  tabs.postMessage("check");
  for (;;) {
    await check();
    await pause(CHECK_MS);
  }
}
