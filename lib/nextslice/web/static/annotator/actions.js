// All that a key or a button can do, and when.

const ZOOM_STEP = 1.4;

/** By name: the `keys`, whether it `can` be done now, whether it `isOn`, and what it does. */
export function actionsOf(sitting, editor) {
  const shown = () => Boolean(editor.task);
  const tool = (name, key) => ({
    keys: [key],
    can: shown,
    isOn: () => editor.tool === name,
    run: () => editor.change({ tool: name }),
  });
  const look = (key, step) => ({
    keys: [key],
    repeats: true,
    can: () => shown() && editor.task.reaches(editor.offset + step),
    run: () => editor.look(editor.offset + step),
  });
  const edit = (keys, can, work) => ({
    keys,
    repeats: true,
    can: () => editor.canEdit && can(editor.task.drawing),
    run: () => editor.edit(work),
  });
  const view = (keys, run) => ({ keys, repeats: true, can: shown, run });
  // An answer is for what is on screen, so from a neighbour the key only comes back to the slice.
  const answer = (key, can, run) => ({
    keys: [key],
    can,
    run() {
      if (editor.task && editor.offset) return editor.look(0);
      editor.finish();
      return run();
    },
  });
  const grow = (sign) => editor.change({ size: editor.size + sign * Math.ceil(editor.size / 6) });

  return {
    accept: answer(
      "Enter",
      () => shown() || Boolean(sitting.task?.problem && sitting.task.isEdited),
      () => sitting.answer({ skip: false }),
    ),
    empty: answer("x", shown, () => {
      editor.edit((drawing, place) => drawing.clear(place));
      sitting.answer({ skip: false });
    }),
    skip: answer(
      "s",
      () => shown() && !editor.task.hasLabel,
      () => sitting.answer({ skip: true }),
    ),
    leave: answer(
      "Escape",
      () => shown() || Boolean(sitting.task?.problem),
      () => {
        const { isEdited, isAnswered } = sitting.task;
        if (!isEdited || isAnswered || confirm("Throw away your changes to this slice?")) sitting.leave();
      },
    ),
    back: {
      keys: ["Backspace"],
      can: () => Boolean(sitting.previous) && !sitting.isElsewhere,
      run() {
        editor.finish();
        sitting.back();
      },
    },
    brush: tool("brush", "b"),
    eraser: tool("eraser", "e"),
    fill: tool("fill", "f"),
    pan: tool("pan", "p"),
    window: tool("window", "w"),
    mask: { ...view(["m"], () => editor.change({ hidesMask: !editor.hidesMask })), isOn: () => editor.hidesMask },
    undo: edit(
      ["z", "Control+z"],
      (drawing) => drawing.canUndo,
      (drawing) => drawing.undo(),
    ),
    redo: edit(
      ["y", "Control+y", "Control+Shift+z"],
      (drawing) => drawing.canRedo,
      (drawing) => drawing.redo(),
    ),
    smaller: view(["["], () => grow(-1)),
    larger: view(["]"], () => grow(1)),
    zoomIn: view(["+", "="], () => editor.zoom(ZOOM_STEP)),
    zoomOut: view(["-"], () => editor.zoom(1 / ZOOM_STEP)),
    reset: view(["r"], () => editor.reset()),
    channel: {
      keys: ["c"],
      can: () => editor.task?.sample.windows.length > 1,
      run: () => editor.look(editor.offset, (editor.channel + 1) % editor.task.sample.windows.length),
    },
    before: look("ArrowUp", -1),
    after: look("ArrowDown", 1),
    ...Object.fromEntries(
      [1, 2, 3, 4, 5, 6, 7, 8, 9].map((value) => [
        `class${value}`,
        {
          keys: [`${value}`],
          can: () => value <= editor.task?.sample.classes.length,
          run: () => useClass(editor, value),
        },
      ]),
    ),
  };
}

export function useClass(editor, value) {
  editor.change({ value, tool: editor.tool === "fill" ? "fill" : "brush" });
}

/** As the actions name it. Command counts as Control, and AltGr, which types brackets on many keyboards, as nothing. */
export function keyOf(event) {
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const isHeld = (event.ctrlKey || event.metaKey) && !event.getModifierState("AltGraph");
  if (event.altKey && /^[a-z]|^Arrow/.test(key)) return null;
  return isHeld ? `Control+${event.shiftKey ? "Shift+" : ""}${key}` : key;
}
