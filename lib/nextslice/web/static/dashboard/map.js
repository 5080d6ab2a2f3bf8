// The UMAP of the pool, drawn with WebGL.

import { mayWrite } from "../common/account.js";
import { get } from "../common/api.js";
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
/** What has been fetched, and for which state of the study. */
const held = { edition: null, points: null, rowsOf: null, pool: null, counts: null, confirmed: null, drawn: null };
let peeking;

/** The rows of each volume that is still in the pool, by slice. */
function rowsByVolume({ volumes, volume, slice }) {
  const rows = volumes.map(() => new Map());
  volume.forEach((number, row) => rows[number].set(slice[row], row));
  return new Map(volumes.flatMap(({ key, volume: name }, number) => (name ? [[key, rows[number]]] : [])));
}

function trace(rows, marker) {
  const [x, y] = [held.points.x, held.points.y].map((column) => Float32Array.from(rows, (row) => column[row]));
  return { type: "scattergl", mode: "markers", hoverinfo: "none", x, y, marker, customdata: rows };
}

/** A trace for each colour, which Plotly draws many times faster than a colour for each point. */
function cloud(byEntropy) {
  const { entropy, cluster, volumes, volume } = held.points;
  const scored = [...cluster.keys()].filter((row) => held.rowsOf.has(volumes[volume[row]].key));
  const groups = Array.from({ length: byEntropy ? SHADES : CLUSTERS.length }, () => []);
  if (byEntropy) {
    const ranked = scored.toSorted((a, b) => entropy[a] - entropy[b]);
    ranked.forEach((row, rank) => groups[Math.floor((SHADES * rank) / ranked.length)].push(row));
  } else {
    for (const row of scored) groups[cluster[row] % CLUSTERS.length].push(row);
  }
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
  location.assign(labelling(name, slice));
}

function countsInWords({ total, drawn, ...absent }) {
  if (drawn === total) return `All of the pool's ${counted(total, "slice")}.`;
  const reasons = {
    validation: "in images kept for validation",
    never_asked: "in images that are never asked for",
    skipped: "skipped",
    not_scored: "outside this round's sample, or added since",
  };
  const parts = Object.entries(reasons)
    .filter(([name]) => absent[name])
    .map(([name, reason]) => `${absent[name].toLocaleString("en")} ${reason}`);
  return `${drawn.toLocaleString("en")} of the pool's ${counted(total, "slice")}. Not drawn: ${parts.join("; ")}.`;
}

function describe({ status, model, map_edition: edition }) {
  const isDone = status.total_slices > 0 && status.confirmed_slices + status.skipped_slices === status.total_slices;
  const mayDraw = mayWrite && model !== null && !isDone;
  find("#map-controls").hidden = !edition;
  plot.hidden = !edition;
  find("#draw-map").disabled = status.busy;
  if (edition) {
    const hints = "Click a point to label it. Drag to zoom in, double-click to zoom out.";
    say("#no-map", null);
    say("#map-note", `${countsInWords(held.counts)} ${hints}`);
    say("#draw-map", mayDraw && held.counts.not_scored > 0 && "Map every slice");
  } else {
    const absent = model === null ? "The map appears after the first round." : "This round has no map.";
    say("#no-map", isDone ? "No slice is left to label." : absent);
    say("#map-note", null);
    say("#draw-map", mayDraw && "Draw the map");
  }
}

/** The points are many, so they are fetched again only for a new map, or when mapped images have come or gone. */
async function fetchChanged({ map_edition: map, labels_version: labelsVersion, status }) {
  const pool = `${map} ${labelsVersion} ${status.volumes} ${status.total_slices}`;
  if (pool === held.pool) return;
  const [counts, confirmed] = await Promise.all([get("map-counts"), get("confirmed")]);
  const edition = `${map} ${counts.drawn}`;
  if (edition !== held.edition) {
    const [points] = await Promise.all([get("map"), loadPlotly()]);
    Object.assign(held, { edition, points, rowsOf: rowsByVolume(points) });
  }
  Object.assign(held, { pool, counts, confirmed });
}

export async function showMap(overview) {
  const { map_edition: edition, labels_version: labelsVersion, queue } = overview;
  if (edition) await fetchChanged(overview);
  describe(overview);
  if (!edition) return;
  const byEntropy = find("#colouring").value === "entropy" && Boolean(held.points.entropy);
  const wanted = JSON.stringify([held.edition, labelsVersion, byEntropy, queue.first]);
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
