// The UMAP of the pool, drawn with WebGL.

import { call } from "../common/api.js";
import { find, say } from "../common/dom.js";
import { counted, placeInWords } from "../common/words.js";
import { CONFIG, LAYOUT, loadPlotly } from "./plots.js";
import { labelling, previewOf } from "./slices.js";

const HEAT = ["#9fb8cc", "#4b7fc0", "#7c4fb0", "#e0653a", "#ffb020"];
const CLUSTERS = ["#4e79a7", "#f28e2b", "#76b7b2", "#b07aa1", "#edc948", "#9c755f", "#e15759", "#8a97a5"];
const SHADES = 32;
const LINGER_MS = 60;

const plot = find("#map");
const peek = find("#peek");
const held = { edition: null, points: null, rowsOf: null, labelsVersion: null, confirmed: null, drawn: null };
let peeking;

/** Each volume's rows, by slice. */
function rowsByVolume({ volumes, volume, slice }) {
  const rows = volumes.map(() => new Map());
  volume.forEach((number, row) => rows[number].set(slice[row], row));
  return new Map(volumes.map(({ key }, number) => [key, rows[number]]));
}

function trace(rows, marker) {
  const [x, y] = [held.points.x, held.points.y].map((column) => Float32Array.from(rows, (row) => column[row]));
  return { type: "scattergl", mode: "markers", hoverinfo: "none", x, y, marker, customdata: rows };
}

/** A trace for each colour, which Plotly draws many times faster than a colour for each point. */
function cloud(byEntropy) {
  const { entropy, cluster } = held.points;
  const groups = Array.from({ length: byEntropy ? SHADES : CLUSTERS.length }, () => []);
  if (byEntropy) {
    const ranked = [...entropy.keys()].sort((a, b) => entropy[a] - entropy[b]);
    ranked.forEach((row, rank) => groups[Math.floor((SHADES * rank) / ranked.length)].push(row));
  } else cluster.forEach((number, row) => groups[number % CLUSTERS.length].push(row));
  const size = Math.min(8, Math.max(2, 280 / Math.sqrt(cluster.length)));
  return groups.map((rows, n) => trace(rows, { size, color: byEntropy ? heat(n / (SHADES - 1)) : CLUSTERS[n] }));
}

function heat(share) {
  const position = share * (HEAT.length - 1);
  const stop = Math.min(HEAT.length - 2, Math.floor(position));
  const channel = (colour, n) => parseInt(colour.slice(1 + 2 * n, 3 + 2 * n), 16);
  const [from, to] = HEAT.slice(stop);
  const mixed = (n) => Math.round(channel(from, n) + (position - stop) * (channel(to, n) - channel(from, n)));
  return `rgb(${[0, 1, 2].map(mixed)})`;
}

function marks(queue) {
  const rows = (pairs) => pairs.map(([key, slice]) => held.rowsOf.get(key)?.get(slice)).filter((row) => row >= 0);
  const labelled = Object.entries(held.confirmed).flatMap(([key, slices]) => slices.map((slice) => [key, slice]));
  const line = { color: "#1d242b", width: 1 };
  return [
    trace(rows(labelled), { size: labelled.length > 1000 ? 4 : 9, color: "#4de479", line }),
    trace(rows(queue.map(({ key, slice }) => [key, slice])), { size: 11, color: "#ff6ec7", symbol: "diamond", line }),
  ];
}

function sliceAt({ points: [{ customdata: row }] }) {
  const { volumes, volume, slice, entropy, cluster } = held.points;
  return { ...volumes[volume[row]], slice: slice[row], entropy: entropy?.[row], cluster: cluster[row] };
}

function hover(event) {
  const { key, title: name, is_frame: isFrame, slice, entropy, cluster } = sliceAt(event);
  if (!name) return;
  const facts = [entropy >= 0 && `Entropy ${entropy}`, cluster >= 0 && `cluster ${cluster + 1}`].filter(Boolean);
  const { clientX, clientY } = event.event;
  const image = peek.querySelector("img");
  peek.querySelector("figcaption").textContent =
    `${placeInWords(name, slice, isFrame)}\n${facts.join(", ") || "Labelled"}`;
  peek.hidden = false;
  peek.style.left = `${clientX + (clientX + peek.offsetWidth + 32 < innerWidth ? 16 : -16 - peek.offsetWidth)}px`;
  peek.style.top = `${Math.max(8, Math.min(clientY - 40, innerHeight - peek.offsetHeight - 8))}px`;
  plot.classList.add("pointing");
  image.removeAttribute("src");
  clearTimeout(peeking);
  peeking = setTimeout(() => (image.src = previewOf(key, slice)), LINGER_MS);
}

function unhover() {
  clearTimeout(peeking);
  peek.hidden = true;
  plot.classList.remove("pointing");
}

function open(event) {
  const { volume: name, slice } = sliceAt(event);
  if (name) location.assign(labelling(name, slice));
}

function describe({ status, model, map_edition: edition }) {
  const scored = edition ? held.points.cluster.length : 0;
  const isSample = scored > 0 && !held.points.is_whole;
  const isDone = status.confirmed_slices + status.skipped_slices === status.total_slices;
  const absent = model === null ? "The map appears after the first round." : "This round has no map.";
  const extent = `${counted(scored, "slice")}${isSample ? ", a sample" : ""}`;
  say("#no-map", !edition && (isDone && status.total_slices ? "Everything is labelled." : absent));
  say("#map-note", edition && `${extent}. Click one to label it. Drag to zoom in, double-click to zoom out.`);
  say("#draw-map", model !== null && !isDone && (edition ? isSample && "Map every slice" : "Draw the map"));
  find("#draw-map").disabled = status.busy;
  find("#map-controls").hidden = plot.hidden = !edition;
}

export async function showMap(overview) {
  const { map_edition: edition, labels_version: labelsVersion, queue } = overview;
  if (edition && edition !== held.edition) {
    const [points] = await Promise.all([call("GET", "nextslice/api/map"), loadPlotly()]);
    Object.assign(held, { edition, points, rowsOf: rowsByVolume(points) });
  }
  describe(overview);
  if (!edition) return;
  if (labelsVersion !== held.labelsVersion) {
    Object.assign(held, { confirmed: await call("GET", "nextslice/api/confirmed"), labelsVersion });
  }
  const byEntropy = find("#colouring").value === "entropy" && Boolean(held.points.entropy);
  const wanted = JSON.stringify([edition, labelsVersion, byEntropy, queue.first]);
  if (wanted === held.drawn) return;

  const axis = { visible: false };
  const layout = { ...LAYOUT, margin: { l: 0, r: 0, t: 8, b: 8 }, showlegend: false, xaxis: axis, yaxis: { ...axis } };
  unhover();
  await Plotly.react(plot, [...cloud(byEntropy), ...marks(queue.first)], { ...layout, uirevision: edition }, CONFIG);
  if (!held.drawn) {
    plot.on("plotly_hover", hover);
    plot.on("plotly_unhover", unhover);
    plot.on("plotly_click", open);
  }
  find("#entropy-key").hidden = !byEntropy;
  held.drawn = wanted;
}

find("#entropy-key i").style.background = `linear-gradient(90deg, ${HEAT})`;
