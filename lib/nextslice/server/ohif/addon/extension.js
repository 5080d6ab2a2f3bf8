// The OHIF extension: a data source, a panel, commands, and the text in the viewport's corners.

import { registerBrush } from "./brush.js";
import { createCommands } from "./commands.js";
import { corners } from "./corners.js";
import { registerImages } from "./images.js";
import { keysOf } from "./keys.js";
import { Panel } from "./panel.js";
import { h } from "./react.js";
import { Session } from "./session.js";
import { Viewer } from "./viewer.js";

/** The viewer brings its own stacks, so there is nothing for OHIF to query. It only needs a study to enter a mode. */
const dataSource = {
  initialize() {},
  getConfig: () => ({}),
  getStudyInstanceUIDs: () => ["nextslice"],
  getImageIdsForDisplaySet: (displaySet) => displaySet.imageIds,
  retrieve: { series: { metadata: async () => [] } },
};

export function createExtension() {
  let session;
  return {
    id: "nextslice",

    preRegistration({ servicesManager }) {
      const viewer = new Viewer(servicesManager.services);
      session = new Session(viewer);
      registerImages();
      registerBrush(session, viewer);
      cornerstone.eventTarget.addEventListener(cornerstoneTools.Enums.Events.TOOL_ACTIVATED, ({ detail }) => {
        const primary = cornerstoneTools.ToolGroupManager.getToolGroup(detail.toolGroupId);
        session.set({ tool: primary.getActivePrimaryMouseButtonTool() });
      });
    },

    onModeEnter({ servicesManager }) {
      servicesManager.services.customizationService.addModeCustomizations([
        ...corners(session),
        { id: "cornerstoneViewportClickCommands" }, // there is no layout to toggle, and no measurement's menu
      ]);
    },

    getDataSourcesModule: () => [{ name: "study", type: "webApi", createDataSource: () => dataSource }],

    getCommandsModule: ({ commandsManager }) => ({
      defaultContext: "NEXTSLICE",
      definitions: { ...createCommands(session, commandsManager), startSession: { commandFn: () => session.start() } },
    }),

    getPanelModule({ commandsManager, hotkeysManager }) {
      const run = (command, options) => commandsManager.runCommand(command, options);
      const component = () => h(Panel, { session, run, keys: (label) => keysOf(hotkeysManager, label) });
      return [{ name: "label", label: "nextslice", iconName: "tab-segmentation", iconLabel: "nextslice", component }];
    },
  };
}
