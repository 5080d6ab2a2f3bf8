// What keys and buttons do, as OHIF commands.

import { BRUSH } from "./brush.js";
import { TOOL_GROUP } from "./viewer.js";

const GROWTH = 0.2;

export function createCommands(session, commandsManager) {
  const useTool = ({ toolName }) => commandsManager.runCommand("setToolActive", { toolName, toolGroupId: TOOL_GROUP });
  // A key that is held down must not submit predictions that nobody has seen.
  const oncePerPress = (action) => (options) => options.evt?.repeat || action();

  const commands = {
    useTool,
    submitLabel: oncePerPress(() => session.submit()),
    nextSample: oncePerPress(() => session.nextSample()),
    stepRequested: ({ direction }) => session.step(direction),
    undoEdit: () => session.undo(),
    redoEdit: () => session.redo(),
    clearSlice: () => session.clearSlice(),
    toggleMask: () => session.showMask(!session.state.maskVisible),
    nextChannel() {
      const { sample, channel } = session.state;
      if (sample) session.showChannel((channel + 1) % sample.windows.length);
    },
    growBrush({ direction }) {
      const { size } = session.state;
      session.resizeBrush(size + direction * Math.max(1, Math.floor(size * GROWTH)));
    },
    useClass({ value }) {
      if (!(value <= session.state.sample?.classes.length)) return;
      session.set({ value });
      useTool({ toolName: BRUSH });
    },
  };
  return Object.fromEntries(Object.entries(commands).map(([name, commandFn]) => [name, { commandFn }]));
}
