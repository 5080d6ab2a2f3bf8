// The OHIF extension: a data source, a panel, commands, and the text in the viewport's corners.

import { registerBrush } from "./brush.js";
import { createCommands } from "./commands.js";
import { corners } from "./corners.js";
import { registerImages } from "./images.js";
import { keysOf } from "./keys.js";
import { PANEL, Panel } from "./panel.js";
import { replacePrefetch } from "./prefetch.js";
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

/** A folded panel must not hide that a submit failed, or that there is nothing left to do. */
function openPanelForNotices(session, panelService) {
  let last = null;
  session.subscribe(() => {
    const { notice, sample } = session.state;
    if (notice && notice !== last && (notice.kind !== "success" || !sample)) panelService.activatePanel(PANEL, true);
    last = notice;
  });
}

export function createExtension() {
  let session;
  return {
    id: "nextslice",

    preRegistration({ servicesManager }) {
      const viewer = new Viewer(servicesManager.services);
      session = new Session(viewer);
      registerImages();
      replacePrefetch();
      registerBrush(session, viewer);
      openPanelForNotices(session, servicesManager.services.panelService);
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
