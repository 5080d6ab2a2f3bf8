// How the open case stands: its volumes, and a strip with a bar for each slice.

import { element, find, list } from "../common/dom.js";
import { sizeInWords } from "../common/words.js";
import { freshContext } from "./rendering.js";
import { mayReopen } from "./signing.js";

const DOUBT_BAND_PX = 5;

function drawStrip({ task, slice }) {
  const { areas, doubts, doubtful, origins } = task.case;
  const canvas = find("#strip");
  const context = freshContext(canvas);
  const width = canvas.clientWidth / areas.length;
  const height = canvas.clientHeight;
  const colour = (name) => getComputedStyle(find(`#strip-key .${name}`), "::before").backgroundColor;
  const [predicted, confirmed, doubt] = ["predicted", "confirmed", "doubtful"].map(colour);
  const largest = Math.max(1, ...areas);
  const worst = Math.max(...doubts);
  const room = height - DOUBT_BAND_PX - 2;
  const bar = (at, top, tall) => context.fillRect(at * width, top, Math.max(1, width - (width > 4)), tall);
  areas.forEach((area, at) => {
    const tall = 2 + (room - 4) * Math.sqrt(area / largest);
    context.fillStyle = at in origins ? confirmed : predicted;
    bar(at, room - tall, tall);
  });
  context.fillStyle = doubt;
  for (const at of doubtful) {
    context.globalAlpha = 0.15 + (0.85 * doubts[at]) / worst;
    bar(at, height - DOUBT_BAND_PX, DOUBT_BAND_PX);
  }
  Object.assign(context, { globalAlpha: 1, strokeStyle: "white", lineWidth: 1.5 });
  if (slice !== null) context.strokeRect(slice * width + 0.25, 0.75, Math.max(1, width - 1.5), height - 1.5);
}

function show(editor) {
  const seen = editor.task?.case;
  document.body.dataset.case = editor.task?.isCase ? (seen?.signed ? "signed" : "open") : "";
  if (!seen) return;
  find("[data-action=reopen]").hidden = !mayReopen(editor);
  const rows = editor.task.labelMap.classes.map(({ name, colour }, at) => [name, colour, sizeInWords(seen, at)]);
  list(find("#volumes"), rows, ([name, colour, size]) =>
    element(
      "li",
      {},
      element("i", { className: "swatch", style: `background: ${colour}` }),
      element("span", {}, name),
      element("strong", {}, size),
    ),
  );
  drawStrip(editor);
}

export function wireCasePanel(editor) {
  const strip = find("#strip");
  strip.onpointerdown = strip.onpointermove = (event) => {
    if (!event.buttons || !editor.task?.case) return;
    strip.setPointerCapture(event.pointerId);
    editor.goTo(Math.floor((event.offsetX / strip.clientWidth) * editor.task.sample.size[2]));
  };
  new ResizeObserver(() => show(editor)).observe(strip);
  editor.addEventListener("change", () => show(editor));
}
