// The case view: the editor on a plain canvas, with the two other planes beside it.

import { showEdges } from "../annotator/edges.js";
import { Viewport } from "../annotator/viewport.js";
import { address } from "../common/api.js";
import { find } from "../common/dom.js";
import { showSections } from "../editor/sections.js";
import { createEditor } from "../editor/start.js";
import { SIGN_OFF } from "../editor/task-queue.js";

const options = { page: "case", ahead: 0, wholeVolumes: true, asksAtOnce: true };
const editor = createEditor(new Viewport(find("#viewport")), options);
editor.session.queue.request = { strategy: SIGN_OFF };
editor.addEventListener("change", () => {
  showEdges(editor.task?.sample);
  if (editor.task) find("#in-ohif").href = address("ohif/", { case: editor.task.name, slice: editor.slice ?? 0 });
});
showSections(editor);
editor.session.run();
