// What the list of cases is asked for. It comes from the page's address, which anyone may have typed.

export const STATES = ["untouched", "in progress", "needs a second look", "signed"];
export const DEFAULTS = { search: "", state: "", sort: "doubt", of_class: "0", descending: "true", offset: "0" };
const LONGEST_SEARCH = 200;

const oneOf = (choices) => (value) => choices.includes(value);
const isCount = (value) => /^(0|[1-9]\d{0,8})$/.test(value);
const IS_USABLE = {
  state: oneOf([...STATES, "unsigned", "test"]),
  sort: oneOf(["doubt", "name", "state", "confirmed", "size", "when"]),
  of_class: isCount,
  descending: oneOf(["true", "false"]),
  offset: isCount,
};

/** Letter case does not matter, and whatever the server would refuse becomes the default. */
export function queryIn(search) {
  const given = new URLSearchParams(search);
  const query = { ...DEFAULTS, search: (given.get("search") ?? "").slice(0, LONGEST_SEARCH) };
  for (const [name, isUsable] of Object.entries(IS_USABLE)) {
    const value = (given.get(name) ?? "").trim().toLowerCase();
    if (isUsable(value)) query[name] = value;
  }
  return query;
}

/** The part of a query that differs from the defaults. */
export const chosenIn = (query) =>
  Object.fromEntries(Object.entries(query).filter(([name, value]) => value !== DEFAULTS[name]));
