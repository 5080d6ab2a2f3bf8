// Taking false parts out of a mask: an island, or all of a class beyond a slice. Neither confirms anything.
//
// In a case the server does it, to the `edition` of the mask on screen. The edited slices then follow.

import { authorName } from "../common/account.js";
import * as api from "../common/api.js";
import { uniqueId } from "../common/dom.js";
import { slicesInWords } from "../common/words.js";
import { working } from "./case.js";
import { floodFill, islandAt } from "./painting.js";
import { changedSlices } from "./task.js";

/** The removal or hint that Undo would take back: this person's last. */
export const lastRemoval = ({ task }) => task?.case?.removals.findLast(({ author }) => author === authorName());

/** Whether that removal is what Undo takes back next, rather than a stroke. */
export function isRemovalNext(editor) {
  const { task } = editor;
  const removal = lastRemoval(editor);
  if (!removal || task.case.signed) return false;
  if (!task.labelMap.canUndo) return true;
  return removal.version === task.removal?.version && !task.labelMap.hasStepAfter(task.removal.edits);
}

/** Make one change on the server, and say what it did. `describe` is given the slices whose mask has changed. */
export function reshape(editor, route, fields, describe) {
  return working(editor, async (task) => {
    const before = task.case;
    const { edition, round } = before;
    const write = { id: uniqueId(), author: authorName(), image: task.name, edition, round, ...fields };
    const { version } = await api.post(route, write);
    task.removal = { version, edits: task.labelMap.edits };
    await task.refreshCase();
    const changed = changedSlices(before, task.case);
    const { labelMap, clashes } = task;
    for (const index of labelMap.edited.filter((at) => changed.includes(at) && !clashes.includes(at))) {
      const served = await task.served(index);
      if (labelMap.get(index)) labelMap.merge(index, served);
    }
    if (editor.session.queue.tasks.includes(task)) editor.session.work.save(task);
    editor.session.tell(describe(changed));
  });
}

export function endHere(editor) {
  const { id, name } = editor.currentClass;
  const describe = (slices) => `Removed ${name} from ${slicesInWords(slices)}. Undo puts it back.`;
  return reshape(editor, "end", { index: editor.slice, class_id: id }, describe);
}

/** In a case the island goes from every slice, unless the server knows it in another shape. */
export function removeIsland(editor, point) {
  const { task, mask, slice, session } = editor;
  const [column, row] = point.map(Math.round);
  const [columns, rows] = task.sample.size;
  if (!(column >= 0 && column < columns && row >= 0 && row < rows)) return;
  const value = mask.pixels[row * columns + column];
  if (!value) return session.tell("There is nothing to remove there. Click inside an outline.");
  const shapeIn = (pixels) => `${islandAt(pixels, columns, [column, row])}`;
  const isAsServed =
    mask.servedHash === task.case?.hashes[slice] &&
    value === mask.original[row * columns + column] &&
    shapeIn(mask.pixels) === shapeIn(mask.original);
  if (task.case && isAsServed) {
    const describe = (slices) => `Removed an island from ${slicesInWords(slices)}. Undo puts it back.`;
    return reshape(editor, "island", { index: slice, column, row }, describe);
  }
  editor.paintOnce((target) => floodFill(target, [column, row], task.labelMap.outerOf(value), { touch: true }));
  if (task.case) session.tell("The island was removed from this slice only, as your edits here are not confirmed.");
}

export function undoRemoval(editor) {
  const { version, kind, class_name: name } = lastRemoval(editor);
  function describe(slices) {
    if (kind === "hint") return `Took back a suggestion of ${name}.`;
    if (slices.length) return `Put the removed part of ${name} back.`;
    return `Took back a removal of ${name}. No slice has changed, as none had anything left to put back.`;
  }
  return reshape(editor, "undo-removal", { version }, describe);
}
