// The sheet of frames. A person mends or marks the wrong masks, and one key signs the rest and opens the marked ones.

import { authorName, mayWrite, requireName, watchAccount } from "../common/account.js";
import * as api from "../common/api.js";
import { isDialogOpen } from "../common/dialog.js";
import { element, find, list, say, uniqueId } from "../common/dom.js";
import { deliberate } from "../common/settling.js";
import { counted } from "../common/words.js";
import { bequeath, holder } from "../editor/lease.js";
import { GLANCE_MS } from "../editor/sight.js";
import { Boxes } from "./boxes.js";
import { loadFrames, persistently } from "./frames.js";
import { Grid } from "./grid.js";
import { memory } from "./memory.js";

const TICK_MS = 100;
const QUESTION = find("h1").textContent;
const SLIP = "It was signed on a sheet by mistake.";

const grid = new Grid(find("#grid"), "Wrong");
const troubles = { connection: null, call: null };
/** The newest sheet, and a promise of the one after it. */
let sheet = null;
let upcoming = null;
/** How many sheets the person has gone back. */
let stepsBack = 0;
/** How the study's frames stand. */
let standing = null;
/** The frames whose leases pass to the editor. */
let handedOn = [];

const namesOf = (tiles) => tiles.map(({ name }) => name);
const tell = (text) => say("#notice", text);
const boxes = new Boxes(grid, find("#grid"), tell);

function report(source, trouble) {
  troubles[source] = trouble;
  const shown = troubles.connection ?? troubles.call;
  say("#trouble", shown && `${shown} Trying again…`);
}

const post = (route, body) =>
  persistently(
    () => api.post(route, body),
    (trouble) => report("call", trouble),
  );

/** Lease frames and start to load them. The person keeps the frames of the tiles in `keep`, and no others. */
async function lease(keep) {
  const body = { ...holder(), count: grid.capacity, keep: namesOf(keep), passed_over: memory.passedOver };
  standing = await post("next-sheet", body);
  return loadFrames(standing.frames, (tile) => grid.draw(tile));
}

async function showNext() {
  const prepared = await upcoming;
  sheet = prepared?.tiles.length ? prepared : await lease([]);
  const { tiles, loading } = sheet;
  grid.show(tiles);
  upcoming = tiles.length ? loading.then(() => lease(tiles)).catch(() => null) : null;
}

/** Do something while the sheet takes no other input, and tell the person if the server refuses it. */
async function working(work) {
  if (grid.isFrozen) return;
  grid.isFrozen = true;
  showControls();
  try {
    await work();
  } catch (error) {
    if (!(error instanceof api.ServerError)) throw error;
    tell(error.message);
  }
  grid.isFrozen = handedOn.length > 0;
  showControls();
}

/** Why the unmarked frames cannot be signed at this time, or null. */
function objection(time) {
  if (boxes.isBusy) return "Nothing was signed, as a box has no outline yet.";
  if (grid.hidesMasks) {
    grid.hideMasks(false);
    return "Nothing was signed, as the masks were hidden. Here they are.";
  }
  const unseen = grid.unmarked.filter((tile) => grid.timeLeft(tile, time) > 0);
  if (unseen.some((tile) => !tile.isLoaded)) return "Nothing was signed, as some frames are still loading.";
  const outOfView = unseen.find((tile) => !grid.isInView(tile));
  outOfView?.element.scrollIntoView({ block: "nearest" });
  if (outOfView) return "Nothing was signed, as you have not seen these frames yet.";
  return unseen.length ? "Nothing was signed yet. Look at each frame first." : null;
}

async function signUnmarked() {
  const { marked, unmarked, tiles } = grid;
  const frames = unmarked.map(({ seen }) => seen);
  const before = standing.signed;
  const { signed, refused } = await post("sign-sheet", { id: uniqueId(), author: authorName(), frames });
  for (const tile of unmarked) tile.isSigned = true;
  if (signed.length) memory.signedSheets = [...memory.signedSheets, signed];
  memory.passedOver = [...memory.passedOver, ...namesOf(tiles.filter(({ problem }) => problem))];
  const causes = Object.values(refused);
  const left = causes.length ? ` ${counted(causes.length, "frame")} could not be signed: ${causes[0]}` : "";
  tell(`Signed ${counted(signed.length, "frame")}.${left}`);
  if (marked.length) return correct(marked);
  await upcoming;
  standing.signed = Math.max(standing.signed, before + signed.length);
  await showNext();
}

/** A frame that is marked after it was signed is reopened. Its comment keeps it from being signed on a sheet again. */
async function reopenMarked() {
  const { marked } = grid;
  if (!marked.length) return goBack(0);
  for (const tile of marked.filter(({ isSigned }) => isSigned)) {
    await post("reopen", { id: uniqueId(), author: authorName(), image: tile.name, comment: SLIP });
    tile.isSigned = false;
  }
  correct(marked);
}

function correct(tiles) {
  handedOn = namesOf(tiles);
  memory.toCorrect = handedOn;
  memory.passedOver = [...memory.passedOver, ...handedOn];
  bequeath(handedOn.map((caseName) => ({ caseName })));
  location.assign(api.address("nextslice/correct/"));
}

function goOn(event) {
  if (grid.isFrozen || !grid.tiles.length) return;
  if (stepsBack) return working(reopenMarked);
  const cause = objection(event.timeStamp);
  if (cause) tell(cause);
  else working(signUnmarked);
}

/** Show the frames that were signed so many sheets ago, or with 0 the newest sheet. */
function goBack(steps) {
  if (steps > memory.signedSheets.length) return;
  stepsBack = steps;
  grid.show(steps ? loadFrames(memory.signedSheets.at(-steps), (tile) => grid.draw(tile)).tiles : sheet.tiles);
  tell(steps > 0 && "You have signed these. Mark any that is wrong, to reopen and correct it.");
}

function goOnInWords() {
  const [marked, unmarked] = [grid.marked.length, grid.unmarked.length];
  if (stepsBack) return marked ? `Reopen and correct ${marked}` : "Back to the new sheet";
  if (!marked) return unmarked ? `Sign all ${unmarked}` : "Next sheet";
  return unmarked ? `Sign ${unmarked}, correct ${marked}` : `Open all ${marked} in the editor`;
}

/** The button fills as the frames get their glances. */
function showReadiness() {
  const now = performance.now();
  const toSee = stepsBack ? [] : grid.unmarked;
  const left = toSee.reduce((sum, tile) => sum + grid.timeLeft(tile, now), 0);
  find("#go-on").style.setProperty("--seen", `${100 - (100 * left) / (GLANCE_MS * toSee.length || 1)}%`);
  find("#go-on").toggleAttribute("data-ready", left === 0);
}

function showEnd() {
  const { signed, total, passed_over: passedOver, other_cases: others } = standing;
  const elsewhere = total - signed - passedOver;
  const sentences = [
    passedOver > 0 && `You left ${counted(passedOver, "frame")} unsigned.`,
    elsewhere > 0 && `${counted(elsewhere, "frame")} with colleagues, or waiting for your second reading.`,
    others > 0 && `${counted(others, "other case")} to sign in the case view.`,
  ];
  say("#placeholder h2", total && signed === total ? "Every frame is signed" : "No frame is left for a sheet");
  say("#placeholder p", sentences.filter(Boolean).join(" ") || (total > 0 && "The masks are ready to export."));
  find("#again").hidden = !passedOver;
  find("#others").hidden = !others;
  find("#all-cases").hidden = false;
}

function showClasses() {
  const classes = grid.tiles.find(({ isLoaded }) => isLoaded)?.frame.classes ?? [];
  const items = classes.map(({ name, colour }, at) => ({ name, colour, value: at + 1, isOn: boxes.value === at + 1 }));
  list(find("#legend"), items, ({ name, colour, value, isOn }) => {
    function onclick() {
      boxes.value = value;
      showClasses();
    }
    const swatch = element("i", { className: "swatch", style: `background: ${colour}` });
    return element("button", { ariaPressed: isOn, title: `A box outlines ${name}`, onclick }, swatch, name);
  });
}

function showControls() {
  const { tiles, isFrozen } = grid;
  find("#placeholder").hidden = tiles.length > 0;
  if (sheet && !tiles.length) showEnd();
  const areNew = tiles.length > 0 && tiles.every(({ frame }) => frame?.gap);
  say("h1", areNew ? "Drag a box around each structure" : QUESTION);
  say("#tally", standing && `${standing.signed.toLocaleString("en")} of ${counted(standing.total, "frame")} signed`);
  showClasses();
  find("#undo").disabled = isFrozen || !boxes.canUndo;
  say("#go-on span", tiles.length ? goOnInWords() : "Sign");
  for (const id of ["all", "hide", "go-on"]) find(`#${id}`).disabled = isFrozen || !tiles.length;
  find("#back").disabled = isFrozen || boxes.isBusy || !sheet || stepsBack >= memory.signedSheets.length;
  find("#hide").ariaPressed = grid.hidesMasks;
  showReadiness();
}

const back = () => find("#back").disabled || goBack(stepsBack + 1);

function onKey(event) {
  if ((event.ctrlKey || event.metaKey) && event.key === "z" && !isDialogOpen()) return boxes.undo();
  // Enter is a link's or a button's own only if the keyboard has led there. On a frame, Space marks.
  const isForControl = event.target.matches(":is(header, footer, #placeholder) :is(a, button):focus-visible");
  const act = { Enter: !isForControl && goOn, Backspace: back }[event.key];
  if (!act || isDialogOpen()) return;
  event.preventDefault();
  deliberate(act)(event);
}

function takeAgain() {
  memory.passedOver = [];
  working(showNext);
}

async function start() {
  watchAccount((trouble) => report("connection", trouble));
  if (!mayWrite) return say("#placeholder p", "Your account may only look. The list has every case.");
  await requireName();
  grid.addEventListener("change", showControls);
  setInterval(showReadiness, TICK_MS);
  addEventListener("keydown", onKey);
  addEventListener("beforeunload", (event) => {
    const hasBoxes = sheet?.tiles.some((tile) => tile.boxes.length > 0 && !tile.isMarked && !tile.isSigned);
    if (hasBoxes) event.preventDefault();
  });
  addEventListener("pagehide", () => {
    api.post("leave-sheet", { ...holder(), keep: handedOn }, { keepalive: true }).catch(() => {});
  });
  // A click leaves the focus where it was, so that Enter still signs.
  for (const bar of [find("#legend"), find("footer")])
    bar.onmousedown = (event) => void (event.target.closest("button") && event.preventDefault());
  find("#undo").onclick = () => boxes.undo();
  find("#go-on").onclick = deliberate(goOn);
  find("#back").onclick = deliberate(back);
  find("#all").onclick = deliberate(() => grid.markAll());
  find("#hide").onclick = () => grid.hideMasks(!grid.hidesMasks);
  find("#again").onclick = takeAgain;
  await working(showNext);
}

start();
