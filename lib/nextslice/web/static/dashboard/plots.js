// What both plots share. Plotly reads markup in its labels, so it is never given a user's text.

import { address } from "../common/api.js";
import { element } from "../common/dom.js";

let loading;

/** It is 5 MB, so the rest of the page does not wait for it. */
export function loadPlotly() {
  loading ??= new Promise((onload, reject) => {
    const onerror = () => {
      loading = undefined;
      reject(new Error("The plots could not be loaded."));
    };
    document.head.append(element("script", { src: address("nextslice/static/plotly.min.js"), onload, onerror }));
  });
  return loading;
}

export const CONFIG = { responsive: true, displayModeBar: false, showTips: false };
export const GRID = "rgba(128, 138, 150, 0.2)";
export const LAYOUT = {
  paper_bgcolor: "rgba(0, 0, 0, 0)",
  plot_bgcolor: "rgba(0, 0, 0, 0)",
  font: { family: "system-ui, sans-serif", size: 12, color: "#7a8591" },
};
