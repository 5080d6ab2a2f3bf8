// The OHIF mode at /ohif/: one viewport, a toolbar and the panel.

import { TOOLS } from "../editor/tools.js";
import { KEYS } from "./keys.js";
import { PANEL } from "./panel.js";
import { STACK_HANDLER, TOOL_GROUP, VIEWPORT } from "./viewport.js";

const ICONS = {
  add: "tool-probe",
  remove: "icon-tool-scissor",
  scribble: "tool-freehand-line",
  brush: "icon-tool-brush",
  eraser: "icon-tool-eraser",
  threshold: "icon-tool-threshold",
  lasso: "tool-freehand-polygon",
  polygon: "tool-polygon",
  fill: "icon-tool-freehand-roi",
  box: "tool-rectangle",
  pan: "tool-move",
  zoom: "tool-zoom",
  window: "tool-window-level",
};

const button = (name, icon, label) => ({
  id: name,
  uiType: "ohif.radioGroup",
  props: {
    icon,
    label,
    commands: { commandName: "runAction", commandOptions: { name } },
    evaluate: "nextslice.action",
  },
});

const TOOLBAR = [
  ...Object.entries(ICONS).map(([name, icon]) => button(name, icon, TOOLS[name].label)),
  button("reset", "tool-reset", "Reset the view"),
];

const LAYOUT = {
  id: "@ohif/extension-default.layoutTemplateModule.viewerLayout",
  props: {
    rightPanels: [PANEL],
    viewports: [
      { namespace: "@ohif/extension-cornerstone.viewportModule.cornerstone", displaySetsToDisplay: [STACK_HANDLER] },
    ],
  },
};

export const mode = {
  id: "nextslice",
  routeName: "",
  routes: [{ layoutTemplate: () => ({ ...LAYOUT }) }],
  extensions: { "@ohif/extension-default": "^3.0.0", "@ohif/extension-cornerstone": "^3.0.0" },
  sopClassHandlers: [STACK_HANDLER],
  hangingProtocol: "default",
  hotkeys: KEYS,

  onModeEnter({ servicesManager }) {
    const { toolGroupService, toolbarService } = servicesManager.services;
    // The tools are the editor's. Cornerstone's brush is not round on an oblique slice, leaves gaps, and has no undo.
    toolGroupService.createToolGroupAndAddTools(TOOL_GROUP, {});
    toolbarService.addButtons(TOOLBAR);
    toolbarService.createButtonSection(
      "primary",
      TOOLBAR.map(({ id }) => id),
    );
  },

  async onSetupRouteComplete({ servicesManager, commandsManager }) {
    await servicesManager.services.viewportGridService.setLayout({
      numRows: 1,
      numCols: 1,
      layoutOptions: [],
      activeViewportId: VIEWPORT,
      findOrCreateViewport: () => ({ displaySetInstanceUIDs: [], viewportOptions: { viewportId: VIEWPORT } }),
    });
    commandsManager.runCommand("startSession");
  },
};
