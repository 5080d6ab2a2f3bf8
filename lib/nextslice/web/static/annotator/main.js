// The quick annotator: the editor on a plain canvas, one slice at a time.

import { find } from "../common/dom.js";
import { createEditor } from "../editor/start.js";
import { showEdges } from "./edges.js";
import { Viewport } from "./viewport.js";

const editor = createEditor(new Viewport(find("#viewport")), { page: "annotator", ahead: 2, wholeVolumes: false });
editor.addEventListener("change", () => showEdges(editor.task?.sample));
editor.session.run();
