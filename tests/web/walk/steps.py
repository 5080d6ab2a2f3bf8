"""What people do. Each step takes the walk, a tab and a random generator, and says what it does through `walk.say`."""

import numpy as np
from scipy import ndimage

from tests.web.walk.people import BRUSH, RGB, Tab
from tests.web.walk.planes import COVERED, flags_of, side_by_side
from tests.web.walk.study import COLOURS

STEPS = []
"""Each step with its weight, and a test of whether a tab can take it."""
FAULTS = ("delay reply", "delay request", "lose request", "lose reply")
LOADING = ["sample", "slice", "mask", "case-mask", "case"]
CALLS = {
    "enter": ["answer", "answer", "answer", "next", *LOADING],
    "choose": ["sign", "sign", "restore", "discard", "reopen", "case"],
    "sign": ["case", "sample"],
    "remove_island": ["island", "island", "case", "case-mask"],
    "end_here": ["end", "end", "case", "case-mask"],
    "undo": ["undo-removal", "case"],
    "click": ["click"],
    "scroll": LOADING,
    "back": ["open", *LOADING],
    "leave": ["next", "next-case", *LOADING],
    "history": ["history", "version"],
    "change_classes": ["classes", "status", *LOADING],
}
"""The routes that a step may call. One of them is often disturbed just before."""
OTHER_CALLS = ["valid", "renew", "hold-case", "skip", "unsent", "keep-unsent", "delete-unsent"]
INTERRUPTIONS = [None] * 6 + ["Escape", "Control+z", "Enter"]


def step(weight, can=lambda tab: True):
    def register(function):
        STEPS.append((function, weight, can))
        return function

    return register


def is_free(tab):
    return tab.state != "dialog"


def can_edit(tab):
    return tab.state in ("drawing", "conflict", "waiting") and tab.frame


def has_task(tab):
    return tab.state not in ("dialog", "idle")


def has_case(tab):
    return tab.kind == "case" and tab.state in ("drawing", "conflict", "waiting")


# The mouse


def point_of(tab, pixel):
    return [tab.view["origin"][axis] + tab.view["scale"][axis] * (pixel[axis] + 0.5) for axis in (0, 1)]


def pixels_on_screen(tab, rng, count, *, reach=7, on_mask=False):
    """Columns and rows near each other, which the mouse can reach."""
    left, top, right, bottom = tab.view["viewport"]
    rows, columns = np.indices(tab.study.shape)
    x, y = point_of(tab, (columns, rows))
    reachable = (x > left + 5) & (x < right - 5) & (y > top + 5) & (y < bottom - 5)
    place = {key: tab.view[key] for key in ("viewport", "origin", "scale")}
    assert reachable.any(), f"The image is not in the viewport: {place}"
    drawn = reachable & (tab.frame.plane > 0) & (tab.frame.plane < COVERED)
    if on_mask and drawn.any():
        parts, count = ndimage.label(drawn)
        row, column = rng.choice(np.argwhere(parts == rng.randint(1, count)).tolist())
    else:
        row, column = rng.choice(np.argwhere(reachable).tolist())
    near = np.argwhere(reachable & (abs(rows - row) <= reach) & (abs(columns - column) <= reach)).tolist()
    return [(column, row), *(tuple(rng.choice(near)[::-1]) for _ in range(count - 1))]


def take_tool(tab, key):
    """Returns whether the slice can still be edited."""
    tab.page.keyboard.press(key)
    tab.look("settle")
    tab.may_edit = True
    return can_edit(tab)


def drag(tab, pixels, key=None):
    """Drag through some pixels, perhaps with a key before letting go.

    Returns the frame on which the drag began, or None if the page did not take it.
    """
    mouse = tab.page.mouse
    points = [point_of(tab, pixel) for pixel in pixels]
    if not tab.page.evaluate("([x, y]) => Boolean(document.elementFromPoint(x, y).closest('#viewport'))", points[0]):
        return None
    mouse.move(*points[0])
    mouse.down()
    tab.look()
    first = tab.frame if tab.state == "gesture" else None
    for point in points[1:]:
        mouse.move(*point)
    if key and first:
        tab.page.keyboard.press(key)
    mouse.up()
    return first


def note_hand(tab):
    tab.look()
    if tab.frame:
        tab.frame.is_by_hand = True


@step(14, can_edit)
def stroke(walk, tab, rng):
    """It leaves its mark, and changes nothing else. Sometimes Undo follows, and has to bring back what was there."""
    tool = rng.choice("bbbe")
    tab.page.keyboard.press(str(rng.randint(1, 3)))
    if not take_tool(tab, tool):
        return
    pixels = pixels_on_screen(tab, rng, rng.randint(1, 3))
    key = rng.choice(INTERRUPTIONS)
    undoes = key is None and rng.random() < 0.2
    walk.say(f"key {tool}, through {pixels}, meanwhile {key}, then Undo: {undoes}")
    before = tab.frame
    unsent = tab.unsent
    was_waiting = tab.state == "waiting"
    first = drag(tab, pixels, key)
    colour = tab.view["colour"]
    note_hand(tab)
    if not first or was_waiting or first.place != before.place or tab.unsent is None:
        return
    if key not in ("Escape", "Control+z"):
        code = 1 + RGB.index([int(part) for part in colour[4:-1].split(",")]) if tool == "b" else 0
        check_mark(tab, first, pixels, code)
    if undoes and not tab.study.is_same(tab.unsent, before.plane if unsent is None else unsent):
        tab.page.keyboard.press("Control+z")
        tab.look()
    elif key not in ("Escape", "Control+z"):
        return
    is_as_before = tab.unsent is None or (unsent is not None and tab.study.is_same(tab.unsent, unsent))
    assert is_as_before, f"The stroke was not taken back.{side_by_side(now=tab.unsent, before=before.plane)}"


def check_mark(tab, first, pixels, code):
    box = [*np.min(pixels, axis=0), *np.max(pixels, axis=0) + 1]
    is_free_to_change = ndimage.maximum_filter(flags_of(box, tab.study.shape), 2 * BRUSH + 1) & ~first.shaded
    wanted = first.plane.copy()
    for column, row in pixels:
        if is_free_to_change[row, column]:
            wanted[row, column] = code
            is_free_to_change[row, column] = False
    assert tab.study.is_same(tab.frame.plane, wanted, but=is_free_to_change), (
        f"The stroke has not left just its mark.{side_by_side(shown=tab.frame.plane, wanted=wanted)}"
    )


@step(3, can_edit)
def lasso(walk, tab, rng):
    if take_tool(tab, "v"):
        pixels = pixels_on_screen(tab, rng, 4)
        key = rng.choice(INTERRUPTIONS)
        walk.say(f"through {pixels}, meanwhile {key}")
        drag(tab, pixels, key)
        note_hand(tab)


@step(2, can_edit)
def polygon(walk, tab, rng):
    """It may be left open."""
    if take_tool(tab, "y"):
        pixels = pixels_on_screen(tab, rng, 4)
        keys = rng.choice([["Enter"], ["Enter", "Enter"], ["Control+z", "Enter"], ["Escape"], []])
        walk.say(f"corners {pixels}, then {keys}")
        for pixel in pixels:
            drag(tab, [pixel])
        for key in keys:
            tab.page.keyboard.press(key)


@step(7, can_edit)
def click(walk, tab, rng):
    """A click, a box or a scribble. A key may follow at once."""
    tool = rng.choice("aaaqk")
    if not take_tool(tab, tool):
        return
    pixels = pixels_on_screen(tab, rng, rng.randint(1, 2), on_mask=tool == "q")
    meanwhile = rng.choice([None, None, None, "Enter"])
    then = rng.choice([None, None, None, "Enter", "Enter", "Control+z", "Escape"])
    walk.say(f"key {tool}, at {pixels}, meanwhile {meanwhile}, then {then}")
    drag(tab, pixels, meanwhile)
    if then:
        tab.spy("rest")
        tab.page.keyboard.press(then)


@step(2, can_edit)
def region(walk, tab, rng):
    if take_tool(tab, "o"):
        pixels = pixels_on_screen(tab, rng, rng.choice([1, 2, 2, 2, 2]), reach=20)
        walk.say(f"{pixels}")
        if first := drag(tab, pixels):
            tab.person.reboxed.add(first.place)
        note_hand(tab)


@step(2, can_edit)
@step(5, lambda tab: has_case(tab) and tab.frame)
def remove_island(walk, tab, rng):
    if take_tool(tab, "i"):
        pixels = pixels_on_screen(tab, rng, 1, on_mask=True)
        walk.say(f"{pixels}")
        drag(tab, pixels)


# The keys


@step(1, can_edit)
def clear(walk, tab, rng):
    tab.may_edit = True
    tab.page.keyboard.press(rng.choice(["x", "Shift+x"]))
    note_hand(tab)


@step(12, has_task)
def enter(walk, tab, rng):
    if rng.random() < 0.75:
        walk.say("after a look")
        tab.look("glance")
    tab.page.keyboard.press("Enter")


def key_step(name, weight, can, keys, *, edits=False):
    def take(walk, tab, rng):
        key = rng.choice(keys)
        tab.agrees = rng.random() < 0.6
        walk.say(key if tab.agrees else f"{key}, keeping any changes")
        tab.look("settle")
        tab.may_edit = edits
        tab.page.keyboard.press(key)

    take.__name__ = name
    step(weight, can)(take)


key_step("undo", 6, has_task, ["Control+z", "Control+z", "Control+z", "Control+y"], edits=True)
key_step("leave", 2, is_free, ["n", "Escape"])
key_step("back", 4, is_free, ["Backspace"])
key_step("skip", 0.5, lambda tab: tab.kind == "annotator" and has_task(tab), ["s"])
key_step("view", 2, has_task, ["m", "r"])
key_step("unhide", 20, lambda tab: has_task(tab) and tab.view["hidesMask"], ["m"])
key_step("history", 2, has_task, ["h"])
key_step("sign", 6, has_case, ["g"])


@step(3, lambda tab: has_case(tab) and tab.study.depth > 1)
def end_here(walk, tab, rng):
    """Near an end of the volume, where no label may be in the way."""
    keys = [str(rng.randint(1, 2)), *rng.choice([["Home", "ArrowDown"], ["End", "ArrowUp"]])]
    walk.say(f"{keys}")
    for key in keys:
        tab.page.keyboard.press(key)
    tab.look("rest")
    tab.may_edit = True
    tab.page.keyboard.press("l")


@step(2, lambda tab: tab.kind == "annotator" and has_task(tab))
@step(9, lambda tab: tab.kind == "case" and has_task(tab))
def scroll(walk, tab, rng):
    keys = [rng.choice(["ArrowUp", "ArrowDown"])] * rng.randint(1, 3) + rng.choice([[], [], ["d"]])
    walk.say(f"{keys}")
    for key in keys:
        tab.page.keyboard.press(key)


# Buttons


def click_button(tab, scope, name):
    """The button may have gone meanwhile, in which case nothing happens."""
    script = """async ([scope, name]) => {
        await spy.settle();
        const buttons = [...document.querySelectorAll(`${scope} button`)];
        const box = buttons.find((each) => each.textContent.trim() === name.trim())?.getBoundingClientRect();
        return box?.width ? [box.x + box.width / 2, box.y + box.height / 2] : null;
    }"""
    if point := tab.page.evaluate(script, [scope, name]):
        tab.page.mouse.click(*point)


@step(20, lambda tab: tab.kind == "case" and tab.state == "viewing")
def reopen(walk, tab, rng):
    click_button(tab, "footer", "Reopen")


@step(6, lambda tab: is_free(tab) and tab.view["banners"])
def banner(walk, tab, rng):
    name = rng.choice(tab.view["banners"])
    walk.say(name)
    click_button(tab, "#overlay", name)


@step(60, lambda tab: tab.view["dialog"])
def choose(walk, tab, rng):
    dialog = tab.view["dialog"]
    decisive = [name for name in dialog["buttons"] if name not in ("Cancel", "Close")]
    choice = rng.choice([*dialog["buttons"], *decisive, *decisive, *map(str, dialog["unseen"][:1]), "Escape"])
    walk.say(f"{choice} in {dialog['title']!r}")
    tab.may_edit = choice in decisive and choice not in ("Sign", "Reopen")
    if choice == "Escape":
        tab.page.keyboard.press("Escape")
    else:
        click_button(tab, "dialog", choice)


# Tabs


@step(1.5)
def reload(walk, tab, rng):
    """The task comes back, with edits if it had any. They may go only if a colleague has stored the same pixels."""
    work = tab.view["work"]
    unsent = tab.unsent if work and len(work["slices"]) == 1 else None
    tab.reload()
    if not (work and tab.view["name"]):
        return
    if not tab.view["work"] and unsent is not None and tab.view["name"] == work["name"]:
        assert tab.frame.place[1] == work["slices"][0]["index"], f"{tab} has lost its edits."
        assert tab.study.is_same(tab.frame.plane, unsent), f"{tab} has lost its edits."
        return
    assert tab.view["work"], f"{tab} does not show the edits that it had."
    assert tab.view["work"]["name"] == work["name"], f"{tab} has not come back to {work['name']}."


@step(15, lambda tab: tab.state == "idle")
@step(2)
def open_link(walk, tab, rng):
    """Mostly to where another tab is, so that people meet."""
    others = [other.frame.place for other in walk.tabs if other.frame and other is not tab]
    name, index = rng.choice([*others, (rng.choice(walk.study.names), rng.randrange(walk.study.depth))])
    kind = rng.choice(["annotator", "case", "case"])
    query = f"?{'case' if kind == 'case' else 'image'}={name}&slice={index}" if rng.random() < 0.75 else ""
    walk.say(f"{kind} {query}")
    tab.load(kind, query)


@step(0.5)
def copy_tab(walk, tab, rng):
    """The person's other tab is closed, and this one is duplicated with its session's storage."""
    [other] = [each for each in tab.person.tabs if each is not tab]
    other.close()
    with tab.page.expect_popup() as opened:
        tab.page.evaluate("void open()")
    opened.value.goto(tab.page.url)
    Tab(tab.person, opened.value, tab.kind).look("rest")


# The network, and the study


def disturb(walk, tab, rng, routes):
    fault = {"kind": rng.choice(FAULTS), "routes": routes, "count": rng.choice([1, 1, 1, 2, 4])}
    walk.say(f"[{fault['count']} × {fault['kind']} for {', '.join(routes)}]")
    tab.spy("disturb", fault)


@step(2)
def disturb_any(walk, tab, rng):
    routes = sorted({*OTHER_CALLS, *(route for routes in CALLS.values() for route in routes)})
    disturb(walk, tab, rng, rng.sample(routes, 5))


@step(35, lambda tab: tab.view["held"])
def release(walk, tab, rng):
    tab.spy("release")


@step(2)
def poll(walk, tab, rng):
    for _ in range(rng.choice([1, 3])):
        tab.spy("poll")


@step(3)
def catch_up(walk, tab, rng):
    walk.catch_up(tab)


@step(1.5)
def change_classes(walk, tab, rng):
    """Only classes whose codes are both odd or both even are merged, so that two kinds can always be told apart."""
    study = walk.study
    ids = [each["id"] for each in study.classes]
    changes = [{"action": "edit", "id": rng.choice(ids), "name": f"name{study.revision}"}]
    if len(study.codes) < len(COLOURS):
        changes.append({"action": "add", "name": f"new{study.revision}", "colour": COLOURS[len(study.codes)]})
    pairs = [(one, two) for one in ids for two in ids if one != two and (study.codes[one] - study.codes[two]) % 2 == 0]
    if pairs:
        chosen, into = rng.choice(pairs)
        changes += [
            {"action": "merge", "id": chosen, "into": into, "is_same_structure": each} for each in (True, False)
        ]
    changes += [{"action": "unmerge", "id": merged} for each in study.classes for merged in each["merged"]]
    change = rng.choice(changes)
    walk.say(f"{change}")
    walk.say(study.change_classes(change) or "")


@step(0.3)
def train(walk, tab, rng):
    """The round runs while the walk goes on."""
    assert walk.study.server.http.post("/train/").status_code < 500
