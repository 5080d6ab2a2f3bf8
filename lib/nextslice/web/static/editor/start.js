// Puts the editor together for a page.

import { isDialogOpen } from "../common/dialog.js";
import { ACTIONS } from "./actions.js";
import { watchCase } from "./case.js";
import { wireCasePanel } from "./case-panel.js";
import { watchConflicts } from "./conflicts.js";
import { showControls, wireControls } from "./controls.js";
import { Editor } from "./editor.js";
import { watchKeys } from "./keys.js";
import { watchPointers } from "./pointers.js";
import { watchPresence } from "./presence.js";
import { Session } from "./session.js";
import { watchTime } from "./stopwatch.js";

/**
 * Make the editor, and wire it to the page's controls, keys and pointers. `editor.session.run()` then starts it.
 * `options` are the session's, and `keysOf` for a page whose keys can be changed.
 */
export function createEditor(viewport, { keysOf = (name) => ACTIONS[name].keys, ...options }) {
  const editor = new Editor(new Session(options), viewport);
  watchTime(editor);
  wireControls(editor);
  watchKeys(editor, keysOf);
  watchPointers(editor);
  watchConflicts(editor);
  watchDialogs(editor);
  watchPresence(editor);
  if (options.wholeVolumes) {
    watchCase(editor);
    wireCasePanel(editor);
  }
  editor.addEventListener("change", () => showControls(editor, keysOf));
  showControls(editor, keysOf);
  addEventListener("beforeunload", (event) => {
    editor.endDrag();
    if (!editor.session.isSafeToLeave) event.preventDefault();
  });
  return editor;
}

/** OHIF announces none of its dialogs and menus. */
function watchDialogs(editor) {
  let wasOpen = false;
  new MutationObserver(() => {
    if (isDialogOpen() === wasOpen) return;
    wasOpen = !wasOpen;
    editor.change({});
  }).observe(document.body, { childList: true, subtree: true, attributeFilter: ["open"] });
}
