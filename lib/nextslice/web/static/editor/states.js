// The editor's states, and the one table of what each key and button does in each. The page shows the state as
// `data-state` on its body.

/** The first state whose fact holds is the editor's. With none it is `drawing`. */
const FACTS = {
  /** A dialog or a menu is open. */
  dialog: "isInDialog",
  /** A pointer is down on the image. */
  gesture: "isDragging",
  /** A polygon has corners, and is not closed. */
  polygon: "hasOpenPolygon",
  /** A click, box or scribble has no answer yet. */
  waiting: "isWaiting",
  /** A structure has been pointed at, and waits for its two ends. */
  pointing: "isPointing",
  /** There is nothing to show, and nothing is coming. */
  idle: "isIdle",
  /** The slice or its mask is on its way, or a change to the whole case is. */
  loading: "isLoading",
  /** The slice cannot be edited: it is signed, or was not requested, or the person may only look. */
  viewing: "isReadOnly",
  /** The slice has two answers, or someone has changed a label that the person is editing. */
  conflict: "isInConflict",
};

export const stateOf = (facts) => Object.keys(FACTS).find((state) => facts[FACTS[state]]) ?? "drawing";

/** The action does what actions.js says. */
export const OWN = "own";
/** Nothing happens, and its button is disabled. */
const _ = null;

// Any other cell names one of actions.js's SUBSTITUTES, which runs in the action's place.
// prettier-ignore
export const STATES =
           ["drawing", "conflict", "viewing",  "gesture",       "polygon",      "waiting",    "pointing",     "loading", "idle",     "dialog"];
// prettier-ignore
export const TABLE = {
  accept:  [OWN,       "settle",   "comeBack", "sayUnfinished", "closePolygon", "sayPending", "markEnd",      "retreat", "sendWork", _],
  sign:    [OWN,       "settle",   _,          _,               _,              "sayPending", _,              _,         _,          _],
  escape:  [OWN,       OWN,        OWN,        "dropGesture",   "dropPolygon",  "dropClicks", "dropPointing", OWN,       OWN,        _],
  undo:    [OWN,       OWN,        OWN,        "dropGesture",   "dropCorner",   "dropClick",  "dropEnd",      _,         _,          _],
  redo:    [OWN,       OWN,        OWN,        _,               _,              _,            _,              _,         _,          _],
  /** Next, Back, and the buttons in a banner. */
  move:    [OWN,       OWN,        OWN,        _,               _,              "sayPending", _,              OWN,       OWN,        _],
  end:     [OWN,       _,          _,          _,               _,              _,            "markEnd",      _,         _,          _],
  /** Skip, Exact, and the answers to where a class is. */
  decide:  [OWN,       _,          _,          _,               _,              _,            _,              _,         _,          _],
  /** History, and Reopen. */
  review:  [OWN,       OWN,        OWN,        _,               _,              _,            _,              _,         _,          _],
  clear:   [OWN,       OWN,        _,          _,               _,              _,            _,              _,         _,          _],
  /** Putting down a tool that edits. */
  paint:   [OWN,       OWN,        _,          _,               OWN,            OWN,          _,              _,         _,          _],
  tool:    [OWN,       OWN,        OWN,        _,               OWN,            OWN,          _,              OWN,       OWN,        _],
  /** The class, its lock, the brush's size, and the zoom. */
  setting: [OWN,       OWN,        OWN,        OWN,             OWN,            OWN,          OWN,            OWN,       _,          _],
  /** Another slice or channel, and hiding the mask. */
  look:    [OWN,       OWN,        OWN,        _,               OWN,            OWN,          OWN,            OWN,       _,          _],
};

/** What the actions of a row do in a state: OWN, a substitute's name, or null. */
export const cellOf = (row, state) => TABLE[row][STATES.indexOf(state)];
