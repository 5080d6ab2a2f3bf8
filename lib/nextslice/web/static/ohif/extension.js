// The OHIF extension, which puts the editor on OHIF's viewport, toolbar and side panel.

import { say } from "../common/dom.js";
import { ACTIONS, runAction } from "../editor/actions.js";
import { showSections } from "../editor/sections.js";
import { createEditor } from "../editor/start.js";
import { registerImages } from "./images.js";
import { takeOverKeys } from "./keys.js";
import { Panel, wirePanel } from "./panel.js";
import { replacePrefetch } from "./prefetch.js";
import { VIEWPORT, Viewport } from "./viewport.js";

const CORNERS = ["TopLeft", "TopRight", "BottomLeft", "BottomRight"];
const ACTIVE_BUTTON = "!text-black bg-primary-light rounded";
const BUTTON = "!text-common-bright hover:!bg-primary-dark hover:!text-primary-light rounded";

/** The viewport brings its own stacks, so there is nothing for OHIF to query. It only needs a study to enter a mode. */
const dataSource = {
  initialize() {},
  getConfig: () => ({}),
  getStudyInstanceUIDs: () => ["nextslice"],
  getImageIdsForDisplaySet: (displaySet) => displaySet.imageIds,
  retrieve: { series: { metadata: async () => [] } },
};

/** Without WebGL OHIF shows nothing and says nothing, and a sample would be leased in vain. */
function start(editor) {
  wirePanel(editor);
  if (document.createElement("canvas").getContext("webgl2")) return editor.session.run();
  say("#placeholder h2", "This browser cannot show images");
  say("#placeholder p", "OHIF needs WebGL 2. Turn on graphics acceleration, or use the quick annotator.");
}

export function createExtension() {
  let editor;
  return {
    id: "nextslice",

    preRegistration({ servicesManager: { services }, hotkeysManager }) {
      registerImages();
      replacePrefetch();
      const keysOf = takeOverKeys(hotkeysManager);
      editor = createEditor(new Viewport(services), { page: "ohif", ahead: 0, wholeVolumes: true, keysOf });
      showSections(editor);
      let { tool } = editor;
      editor.addEventListener("change", () => {
        if (tool !== editor.tool) services.toolbarService.refreshToolbarState({ viewportId: VIEWPORT });
        tool = editor.tool;
      });
    },

    onModeEnter({ servicesManager }) {
      servicesManager.services.customizationService.addModeCustomizations([
        // OHIF's own text would count slices from 1, unlike the server.
        ...CORNERS.map((corner) => ({ id: `cornerstoneOverlay${corner}`, items: [] })),
        { id: "cornerstoneViewportClickCommands" }, // there is no layout to toggle, and no measurement's menu
      ]);
    },

    getDataSourcesModule: () => [{ name: "study", type: "webApi", createDataSource: () => dataSource }],

    getCommandsModule: () => ({
      defaultContext: "NEXTSLICE",
      definitions: {
        runAction: { commandFn: ({ name }) => runAction(editor, name) },
        startSession: { commandFn: () => void start(editor) },
      },
    }),

    getToolbarModule: () => [
      {
        name: "nextslice.action",
        evaluate: ({ button }) => ({ className: ACTIONS[button.id].isOn?.(editor) ? ACTIVE_BUTTON : BUTTON }),
      },
    ],

    getPanelModule: () => [
      { name: "label", label: "nextslice", iconName: "tab-segmentation", iconLabel: "nextslice", component: Panel },
    ],
  };
}
