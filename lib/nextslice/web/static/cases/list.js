// The list of cases. The server searches, sorts and pages it; the page's address holds the query.

import { hasRight, mayWrite, requireName } from "../common/account.js";
import { address, call, post } from "../common/api.js";
import { askInDialog } from "../common/dialog.js";
import { element, find, list, say, uniqueId } from "../common/dom.js";
import { deliberate } from "../common/settling.js";
import { keepUpdating } from "../common/updating.js";
import { counted, sizeInWords, timeInWords } from "../common/words.js";
import { wireDownload } from "./download.js";
import { caseAddress } from "./links.js";
import { STATES, chosenIn, queryIn } from "./query.js";

const PAGE = 50;
const FULL_BAR = 0.25;
const query = queryIn(location.search);
/** Whether the person has asked for the next update, which may then move the rows under their pointer. */
let isAsked = true;

const capital = (text) => text[0].toUpperCase() + text.slice(1);
const figure = (count) => count.toLocaleString("en");
const showAddress = () => history.replaceState(null, "", address("nextslice/cases/", chosenIn(query)));

function ask(changes) {
  Object.assign(query, { offset: "0" }, changes);
  showAddress();
  isAsked = true;
  refresh();
}

/** A signed case that needs a second look is in two of the counts. */
function showCounts({ total, counts, test_cases: testCases }) {
  const filters = [["", total], ...STATES.map((state) => [state, counts[state]]), ["test", testCases]];
  list(
    find("#states"),
    filters.map(([state, count]) => ({ state, count, isOn: state === query.state })),
    ({ state, count, isOn }) =>
      element(
        "button",
        { ariaPressed: isOn, onclick: () => ask({ state }) },
        state === "test" ? "Test set" : capital(state || "all"),
        element("span", { className: "count" }, figure(count)),
      ),
  );
  const toCheck = counts.untouched + counts["in progress"] + counts["needs a second look"];
  const inBoth = counts.signed + toCheck - total;
  const doubts = inBoth ? `, of which ${figure(inBoth)} ${inBoth === 1 ? "needs" : "need"} a second look` : "";
  say("#progress-text", `${figure(counts.signed)} of ${counted(total, "case")} signed${doubts}`);
  find("#finish").hidden = !toCheck || !mayWrite;
}

function showHeadings({ classes }) {
  const columns = [
    { title: "Case", sort: "name" },
    { title: "State", sort: "state" },
    { title: "Confirmed slices", sort: "confirmed", isNumber: true },
    ...classes.map(({ name, colour }, at) => ({ title: name, colour, sort: "size", at, isNumber: true })),
    { title: "Doubt", sort: "doubt" },
    { title: "Last change", sort: "when" },
    { title: "Test set" },
  ].map((column) => {
    const isOn = column.sort === query.sort && `${column.at ?? query.of_class}` === query.of_class;
    return { ...column, order: isOn ? (query.descending === "true" ? "descending" : "ascending") : null };
  });
  list(find("#cases thead tr"), columns, ({ title, colour, sort, at = 0, isNumber, order }) => {
    if (!sort) return element("th", {}, title);
    const descending = `${order ? order === "ascending" : sort !== "name"}`;
    const swatch = colour ? element("i", { className: "swatch", style: `background: ${colour}` }) : null;
    const button = element("button", { onclick: () => ask({ sort, of_class: `${at}`, descending }) }, swatch, title);
    return element("th", { ariaSort: order, className: isNumber ? "number" : "" }, button);
  });
}

function doubtOf({ doubt, signed }) {
  if (doubt === null || signed) return [];
  const bar = element("i", { style: `width: ${100 * Math.min(1, Math.sqrt(doubt / FULL_BAR))}%` });
  return [element("span", { className: "meter" }, bar), (100 * doubt).toFixed(1)];
}

function askToFree({ name, title, held_by: holder }) {
  const text = `It is with ${holder}, so nobody else is given it. Freeing it changes none of their work.`;
  askInDialog(`Free ${title}`, "Free", [element("p", {}, text)], async () => {
    await post("free-case", { image: name, author: await requireName() });
    isAsked = true;
    refresh();
  });
}

function askToMark({ name, title, is_test_case: isTest }) {
  const text = isTest
    ? "Models will learn from it and from its patient's other cases, and it can then never be a test case again. " +
      "The study's report says that it was taken out."
    : "No model will learn from it or from its patient's other cases. Label and sign it to score the model. " +
      "This is refused if a model has learnt from it already.";
  const id = uniqueId();
  const [heading, verb] = isTest ? [`Take ${title} out of the test set`, "Take out"] : [`Test on ${title}`, "Add"];
  askInDialog(heading, verb, [element("p", {}, text)], async () => {
    await post("test-case", { id, image: name, is_test: !isTest, author: await requireName() });
    isAsked = true;
    refresh();
  });
}

function testMarkOf(item) {
  if (!hasRight("review")) return item.is_test_case ? "Test case" : "";
  const onclick = deliberate(() => askToMark(item));
  const about = { className: "test-mark", ariaLabel: `Test case: ${item.title}`, ariaPressed: item.is_test_case };
  return element("button", { ...about, onclick }, item.is_test_case ? "Test case" : "Add");
}

function stateOf(item) {
  const words = item.signed && item.state !== "signed" ? `Signed, ${item.state}` : capital(item.state);
  const state = element("span", { className: "state" }, words);
  state.dataset.state = item.state;
  const parts = [state];
  if (item.note) parts.push(element("small", { className: "soft" }, item.note));
  if (item.held_by) {
    const free = element(
      "button",
      { ariaLabel: `Free ${item.title}`, onclick: deliberate(() => askToFree(item)) },
      "Free",
    );
    parts.push(element("small", { className: "holder" }, `With ${item.held_by}`, hasRight("review") && free));
  }
  return parts;
}

function row(item) {
  const cell = (className, ...children) => element("td", { className }, ...children);
  const isEstimate = item.confirmed_slices < item.total_slices;
  return element(
    "tr",
    {},
    cell("", element("a", { href: caseAddress(item.name), title: item.name }, item.title)),
    cell("", ...stateOf(item)),
    cell("number", `${item.confirmed_slices}`, element("span", { className: "soft" }, ` of ${item.total_slices}`)),
    ...item.sizes.map((size) => cell(isEstimate ? "number soft" : "number", size)),
    cell("doubt", ...doubtOf(item)),
    cell("soft when", item.when ? `${item.who}, ${timeInWords(item.when)}` : ""),
    cell("", testMarkOf(item)),
  );
}

function show(reply) {
  const { cases, classes, total, matching, pending, has_model: hasModel } = reply;
  const offset = Number(query.offset);
  showCounts(reply);
  if (offset && offset >= matching) return ask({});
  showHeadings(reply);
  // While the pointer is on the rows, none moves unless the person has asked for it.
  if (isAsked || !find("#cases tbody:hover")) {
    const withSizes = (item) => ({ ...item, sizes: classes.map((_, at) => sizeInWords(item, at)) });
    list(find("#cases tbody"), cases.map(withSizes), row);
  }
  isAsked = false;
  find("#cases").hidden = !matching;
  say(
    "#none",
    !matching && (total ? "No case matches." : "There are no images yet. Copy some into the studies folder."),
  );
  const working = pending > 0 && `Working out the volumes and doubt of ${counted(pending, "case")}…`;
  const legend = "Doubt is the Dice, in points, that a mask is expected to lose. Grey volumes are partly predicted.";
  say("#about", total > 0 && (working || (hasModel ? legend : "Volumes and doubt come with the first model.")));
  find("#pager").hidden = matching <= PAGE;
  say("#shown", `${figure(offset + 1)} to ${figure(offset + cases.length)} of ${figure(matching)}`);
  Object.assign(find("#earlier"), {
    disabled: !offset,
    onclick: () => ask({ offset: `${Math.max(0, offset - PAGE)}` }),
  });
  Object.assign(find("#later"), {
    disabled: offset + PAGE >= matching,
    onclick: () => ask({ offset: `${offset + PAGE}` }),
  });
}

const refresh = keepUpdating(async () => {
  const asked = JSON.stringify(query);
  const reply = await call("GET", "nextslice/case-list", { query: { ...chosenIn(query), limit: PAGE } });
  if (asked === JSON.stringify(query)) show(reply);
});
Object.assign(find("#search"), { value: query.search, oninput: ({ target }) => ask({ search: target.value }) });
showAddress();
wireDownload();
