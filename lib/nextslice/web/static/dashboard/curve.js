// Dice against labels, and the table of rounds behind it.

import { element, find, list, say } from "../common/dom.js";
import { durationInWords } from "../common/words.js";
import { CONFIG, GRID, LAYOUT, loadPlotly } from "./plots.js";

const SERIES = [
  ["estimated_dice", "Estimated, with its 80% range", "#1592c7"],
  ["validation_dice", "On validation slices", "#e08a1e"],
];
let drawn;

function row({
  number,
  training_slices,
  loss,
  estimated_dice,
  validation_dice,
  seconds,
  seconds_a_slice: each,
  setback,
}) {
  const figures = [loss, estimated_dice, validation_dice].map((value) => value?.toFixed(3) ?? "–");
  const times = [each === null ? "–" : durationInWords(each), durationInWords(seconds)];
  const cells = [number, training_slices, ...figures, ...times].map((text) => element("td", {}, text));
  if (setback) cells[4].append(element("div", { className: "soft" }, setback));
  return element("tr", {}, ...cells);
}

function trace(rounds, [field, name, color]) {
  const known = rounds.filter((round) => round[field] !== null);
  const [x, y] = ["training_slices", field].map((column) => known.map((round) => round[column]));
  const hovertemplate = "%{y:.3f} with %{x} slices<extra></extra>";
  const line = { name, x, y, mode: "lines+markers", line: { color, width: 2 }, cliponaxis: false, hovertemplate };
  if (field !== "estimated_dice") return line;
  const array = known.map((round) => round.high - round[field]);
  const arrayminus = known.map((round) => round[field] - round.low);
  return { ...line, error_y: { type: "data", symmetric: false, array, arrayminus, color, thickness: 1 } };
}

export async function showCurve({ rounds, status }) {
  const traces = SERIES.map((series) => trace(rounds, series)).filter(({ x }) => x.length);
  const why = rounds.length
    ? "No round has a Dice yet."
    : `A round learns from each batch of ${status.batch_size} confirmed slices.`;
  say("#no-curve", !traces.length && why);
  find("#curve").hidden = !traces.length;
  find("#rounds").hidden = !rounds.length;
  list(find("#rounds tbody"), rounds.toReversed(), row);
  if (!traces.length || drawn === JSON.stringify(traces)) return;

  await loadPlotly();
  const axis = { gridcolor: GRID, zeroline: false, fixedrange: true };
  const lowest = Math.min(...traces.flatMap(({ y }) => y), ...rounds.map(({ low }) => low ?? 1));
  await Plotly.react(
    "curve",
    traces,
    {
      ...LAYOUT,
      margin: { l: 40, r: 12, t: 28, b: 40 },
      showlegend: true,
      legend: { orientation: "h", x: 1, xanchor: "right", y: 1, yanchor: "bottom" },
      xaxis: { ...axis, rangemode: "tozero", title: { text: "Slices trained on" } },
      yaxis: { ...axis, range: [Math.max(0, lowest - 0.1), 1] },
    },
    CONFIG,
  );
  drawn = JSON.stringify(traces);
}
