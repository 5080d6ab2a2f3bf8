// The quick annotator: wiring only.

import { setName, typedName } from "../common/author.js";
import { find } from "../common/dom.js";
import { actionsOf, keyOf } from "./actions.js";
import { Editor } from "./editor.js";
import { showPanel } from "./panel.js";
import { Sitting } from "./sitting.js";

export const sitting = new Sitting(update);
export const editor = new Editor(find("#stage"), { onChange: update, onEdit: (task) => sitting.edited(task) });
const actions = actionsOf(sitting, editor);

function update() {
  editor.show(sitting.task?.drawing ? sitting.task : null);
  showPanel(sitting, editor, actions);
}

addEventListener("keydown", (event) => {
  const action = Object.values(actions).find(({ keys }) => keys.includes(keyOf(event)));
  const isTheirs = { Enter: "button, a, #author", ArrowUp: "input", ArrowDown: "input" }[event.key] ?? "#author";
  if (!action || event.target.matches(isTheirs)) return;
  event.preventDefault();
  // A key that is held down must not answer for slices that nobody has seen.
  if (action.can() && (action.repeats || !event.repeat)) action.run();
});

addEventListener("click", ({ target, detail }) => {
  const control = target.closest("button, [type=range]");
  // Left in focus after a click, it would take Enter and the arrows for itself.
  if (detail) control?.blur();
  actions[control?.dataset.action]?.run();
});

addEventListener("beforeunload", (event) => {
  editor.finish();
  if (!sitting.isSafeToLeave) event.preventDefault();
});

// A page that comes back from the browser's cache has missed what other pages did with the shelf.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
find("#resume").onclick = () => location.reload();

for (const name of ["size", "level", "width"]) {
  find(`#${name}`).oninput = ({ target }) => editor.change({ [name]: target.valueAsNumber });
}
Object.assign(find("#author") ?? {}, {
  value: typedName(),
  oninput: ({ target }) => setName(target.value),
  onchange: ({ target }) => target.blur(),
});

const query = new URLSearchParams(location.search);
history.replaceState(null, "", location.pathname);
update();
sitting.run(query.has("image") ? { image: query.get("image"), index: Number(query.get("slice")) } : null);
