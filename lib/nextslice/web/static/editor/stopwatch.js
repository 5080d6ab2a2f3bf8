// The seconds that a person spends on each slice. A pause counts only up to a limit, and a hidden tab not at all.

const LONGEST_PAUSE_MS = 30_000;

/** Add to the `seconds` of whichever slice of the editor's task is on screen. */
export function watchTime(editor) {
  let last = {};
  function tick() {
    const { task, slice, time } = last;
    last = { task: !document.hidden && editor.mask && editor.task, slice: editor.slice, time: performance.now() };
    if (task) task.seconds[slice] = (task.seconds[slice] ?? 0) + Math.min(last.time - time, LONGEST_PAUSE_MS) / 1000;
  }
  for (const type of ["pointerdown", "pointermove", "keydown", "visibilitychange"]) addEventListener(type, tick, true);
  editor.addEventListener("change", () => (last.task !== editor.task || last.slice !== editor.slice) && tick());
}
