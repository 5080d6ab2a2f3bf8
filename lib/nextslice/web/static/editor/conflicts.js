// When the person is asked to choose between two masks for one slice.

import { working } from "./case.js";
import { PAGE_ID, abandoned, records } from "./local-store.js";
import { showVersions } from "./versions.js";

/** Whether a slice has a second mask that the editor does not show: a conflict, or a draft under a label. */
export function hasRival({ conflicts, drafts, confirmed }, index) {
  return conflicts.includes(index) || (drafts.includes(index) && confirmed.includes(index));
}

/** Go to a slice of the task that has two answers, the one on screen first, and show both. */
export async function settleConflict(editor) {
  const { task, slice } = editor;
  // Someone else may have settled it.
  if (!(await working(editor, () => (task.case ? task.refreshCase() : task.loadSample())))) return;
  const unsettled = [...task.clashes, ...task.sample.conflicts];
  const index = unsettled.includes(slice) ? slice : unsettled[0];
  if (index === undefined) return editor.session.tell("Someone has settled it meanwhile.");
  if (index !== slice) editor.goTo(index);
  await showVersions(editor, { name: task.name, index });
}

/** Open the dialog unasked when this browser's answer has met a conflict, or a task opens on a slice with a rival. */
export function watchConflicts(editor) {
  const checked = new WeakSet();
  editor.session.addEventListener("poll", async () => {
    const own = records.all("conflict").filter(({ owner }) => owner === PAGE_ID);
    const [conflict] = [...own, ...(await abandoned("conflict"))];
    if (conflict && (await showVersions(editor, conflict, { ifUnsettled: true })))
      records.remove("conflict", conflict.id);
  });
  editor.addEventListener("change", () => {
    const { task } = editor;
    if (!task || checked.has(task)) return;
    checked.add(task);
    if (hasRival(task.sample, task.index))
      showVersions(editor, { name: task.name, index: task.index }, { ifUnsettled: true });
  });
}
