// The OHIF mode at /ohif/: one viewport, a toolbar and the panel.

import { BRUSH, ERASER } from "./brush.js";
import { KEYS } from "./keys.js";
import { PANEL } from "./panel.js";
import { STACK_HANDLER, TOOL_GROUP, VIEWPORT } from "./viewer.js";

const button = (id, icon, label, commands, evaluate) => ({
  id,
  uiType: "ohif.radioGroup",
  props: { icon, label, commands, evaluate },
});
const tool = (toolName, icon, label) =>
  button(toolName, icon, label, { commandName: "useTool", commandOptions: { toolName } }, "evaluate.cornerstoneTool");

const TOOLBAR = [
  tool(BRUSH, "icon-tool-brush", "Brush"),
  tool(ERASER, "icon-tool-eraser", "Eraser"),
  tool("WindowLevel", "tool-window-level", "Window Level"),
  tool("Pan", "tool-move", "Pan"),
  tool("Zoom", "tool-zoom", "Zoom"),
  button("Reset", "tool-reset", "Reset View", "resetViewport", "evaluate.action"),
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
    const { Primary, Auxiliary, Secondary, Wheel } = cornerstoneTools.Enums.MouseBindings;
    const on = (mouseButton, toolName) => ({ toolName, bindings: [{ mouseButton }] });
    toolGroupService.createToolGroupAndAddTools(TOOL_GROUP, {
      active: [on(Primary, BRUSH), on(Auxiliary, "Pan"), on(Secondary, "Zoom"), on(Wheel, "StackScroll")],
      passive: [{ toolName: ERASER }, { toolName: "WindowLevel" }],
    });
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
