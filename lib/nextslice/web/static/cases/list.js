// The list of cases. The server searches, sorts and pages it; the page's address holds the query.

import { address, call } from "../common/api.js";
import { element, find, list, say } from "../common/dom.js";
import { keepUpdating } from "../common/updating.js";
import { counted, sizeInWords, timeInWords } from "../common/words.js";
import { wireDownload } from "./download.js";
import { caseAddress } from "./links.js";

const PAGE = 50;
const DEFAULTS = { search: "", state: "", sort: "doubt", of_class: "0", descending: "true", offset: "0" };
const STATES = ["untouched", "in progress", "needs a second look", "signed"];
const FULL_BAR = 0.25;
const given = [...new URLSearchParams(location.search)].filter(([name]) => name in DEFAULTS);
const query = { ...DEFAULTS, ...Object.fromEntries(given) };

const chosen = () => Object.fromEntries(Object.entries(query).filter(([name, value]) => value !== DEFAULTS[name]));
const capital = (text) => text[0].toUpperCase() + text.slice(1);
let isAsked = true;

function ask(changes) {
  Object.assign(query, { offset: "0" }, changes);
  history.replaceState(null, "", address("nextslice/cases/", chosen()));
  isAsked = true;
  refresh();
}

function showFilters({ counts }) {
  const total = Object.values(counts).reduce((sum, count) => sum + count, 0);
  const filters = [["", total], ...STATES.map((state) => [state, counts[state]])];
  list(
    find("#states"),
    filters.map(([state, count]) => ({ state, count, isOn: state === query.state })),
    ({ state, count, isOn }) =>
      element(
        "button",
        { ariaPressed: isOn, onclick: () => ask({ state }) },
        capital(state || "all"),
        element("span", { className: "count" }, count.toLocaleString("en")),
      ),
  );
  say("#progress-text", `${counts.signed.toLocaleString("en")} of ${counted(total, "case")} signed`);
  find("#finish").hidden = counts.signed === total;
  return total;
}

function showHeadings({ classes }) {
  const columns = [
    { title: "Case", sort: "name" },
    { title: "State", sort: "state" },
    { title: "Confirmed slices", sort: "confirmed", isNumber: true },
    ...classes.map(({ name, colour }, at) => ({ title: name, colour, sort: "size", at, isNumber: true })),
    { title: "Doubt", sort: "doubt" },
    { title: "Last change", sort: "when" },
  ].map((column) => {
    const isOn = column.sort === query.sort && `${column.at ?? query.of_class}` === query.of_class;
    return { ...column, order: isOn ? (query.descending === "true" ? "descending" : "ascending") : null };
  });
  list(find("#cases thead tr"), columns, ({ title, colour, sort, at = 0, isNumber, order }) => {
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

function row(item) {
  const cell = (className, ...children) => element("td", { className }, ...children);
  const state = element("span", { className: "state" }, capital(item.state));
  state.dataset.state = item.state;
  const isEstimate = item.confirmed_slices < item.total_slices;
  return element(
    "tr",
    {},
    cell("", element("a", { href: caseAddress(item.name), title: item.name }, item.title)),
    cell("", state, item.note && element("small", { className: "soft" }, item.note)),
    cell("number", `${item.confirmed_slices}`, element("span", { className: "soft" }, ` of ${item.total_slices}`)),
    ...item.sizes.map((size) => cell(isEstimate ? "number soft" : "number", size)),
    cell("doubt", ...doubtOf(item)),
    cell("soft", item.when ? `${item.who}, ${timeInWords(item.when)}` : ""),
  );
}

function show(reply) {
  const { cases, classes, matching, pending, has_model: hasModel } = reply;
  const [total, offset] = [showFilters(reply), Number(query.offset)];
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
  const legend = "Doubt is the Dice, in points, that the model expects to lose. Grey volumes are partly predicted.";
  say("#about", total > 0 && (working || (hasModel ? legend : "Volumes and doubt come with the first model.")));
  find("#pager").hidden = matching <= PAGE;
  say(
    "#shown",
    `${(offset + 1).toLocaleString("en")} to ${(offset + cases.length).toLocaleString("en")} of ${matching.toLocaleString("en")}`,
  );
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
  const reply = await call("GET", "nextslice/case-list", { query: { ...chosen(), limit: PAGE } });
  if (asked === JSON.stringify(query)) show(reply);
});
Object.assign(find("#search"), { value: query.search, oninput: ({ target }) => ask({ search: target.value }) });
wireDownload();
