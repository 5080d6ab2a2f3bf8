// Places the controls of templates/ohif.html in OHIF's layout, and wires those that only this page has.

import { hasRight } from "../common/account.js";
import * as api from "../common/api.js";
import { element, find, list, say } from "../common/dom.js";
import { slicesInWords } from "../common/words.js";
import { recall, remember } from "../editor/preferences.js";

export const PANEL = "nextslice.panelModule.label";

const [panel, overlay, parking] = ["#panel", "#overlay", "#parking"].map(find);
let React;

/** OHIF hands out its React only to the function that draws the logo. This returns nothing, so the logo stays. */
export function adoptReact(theirs) {
  React = theirs;
}

/** While OHIF has the panel folded, its controls wait in a hidden element. */
const mount = (slot) => (slot ?? parking).append(panel);

export const Panel = () => React.createElement("div", { className: "ns-slot", ref: mount });

function showRequested(editor) {
  const { task, slice } = editor;
  const requested = task?.requested ?? [];
  const chip = (index) => element("button", { onclick: () => editor.goTo(index) }, `Slice ${index}`);
  list(find("#requested"), requested, chip);
  [...find("#requested").children].forEach((button, at) => {
    button.ariaPressed = requested[at] === slice;
    button.dataset.seen = task.hasSeen(requested[at]);
  });
  const extra = task && !task.case ? task.extra : [];
  find("#extra").hidden = !extra.length;
  find("#extra input").checked = task?.confirmsEdited;
  say("#extra span", `${requested.length ? "Also confirm" : "Confirm"} ${slicesInWords(extra)}`);
}

function showStudy({ status }) {
  say("#activity", status?.error ?? status?.activity);
  find("#activity").title = find("#activity").textContent;
  find("#train").hidden = !hasRight("admin") || !status?.confirmed_slices || status.busy;
}

/** The strategy and the size of the next request, which the browser remembers. */
function wireRequest(session) {
  const [strategies, sizes] = [find("#strategy"), find("#request-size")];
  const { strategy, requestSize } = recall();
  session.queue.request = { strategy, count: requestSize };
  sizes.value = requestSize ?? "";
  const choose = (event) => {
    session.queue.request = {
      strategy: strategies.value || session.queue.request.strategy,
      count: Number(sizes.value) || null,
    };
    remember({ strategy: session.queue.request.strategy, requestSize: session.queue.request.count });
    event?.target.blur();
  };
  strategies.onchange = sizes.onchange = choose;
  session.addEventListener("poll", async () => {
    const known = strategies.length ? null : (await api.call("GET", "info/").catch(() => null))?.strategies;
    if (!known) return;
    const option = ([name, { description }]) => element("option", { title: description }, name);
    strategies.replaceChildren(...Object.entries(known).map(option));
    strategies.value = strategy in known ? strategy : "default";
    choose();
  });
}

export function wirePanel(editor) {
  const { session } = editor;
  wireRequest(session);
  find("#extra input").onchange = ({ target }) => (editor.task.confirmsEdited = target.checked);
  find("#train").onclick = () =>
    api.call("POST", "train/").catch((error) => session.tell(`Training did not start. ${error.message}`));
  // OHIF makes its viewport's pane late, and may make it again.
  const placeOverlay = () => overlay.closest("#root") || find("[data-cy=viewport-pane]")?.after(overlay);
  new MutationObserver(() => {
    if (!overlay.isConnected) parking.append(overlay);
    placeOverlay();
  }).observe(find("#root"), { childList: true, subtree: true });
  placeOverlay();
  editor.addEventListener("change", () => {
    showRequested(editor);
    showStudy(session.study);
  });
}
