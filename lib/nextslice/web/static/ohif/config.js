// OHIF's configuration. It adds one extension and one mode, in the way that OHIF provides for plug-ins.

import { createExtension } from "./extension.js";
import { updateStoredKeys } from "./keys.js";
import { mode } from "./mode.js";
import { adoptReact } from "./panel.js";

window.PUBLIC_URL = "/ohif/";

window.config = () => {
  updateStoredKeys();
  // The bundled modes need a PACS, and MONAI Label's own panel cannot paint or submit.
  window.modes.length = 0;
  window.extensions.splice(0, Infinity, ...Object.keys(mode.extensions));

  return {
    routerBasename: location.pathname,
    extensions: [createExtension()],
    modes: [mode],
    dataSources: [{ namespace: "nextslice.dataSourcesModule.study", sourceName: "study" }],
    defaultDataSourceName: "study",
    showStudyList: false,
    showLoadingIndicator: false,
    showPatientInfo: "disabled",
    addWindowLevelActionMenu: false,
    investigationalUseDialog: { option: "never" }, // it would cover the image; the panel says the same
    maxNumberOfWebWorkers: 1,
    maxNumRequests: { prefetch: 2 }, // browsers open six connections, and a submit must not wait for one
    httpErrorHandler() {}, // OHIF calls it unchecked; the viewer reports a slice that fails to load
    whiteLabeling: { createLogoComponentFn: adoptReact },
  };
};
