"""Frames are signed on a sheet, and what is signed is what was on screen. The masks here are proposals."""

import io
import itertools

import numpy as np
import PIL.Image
import pytest

from tests.helpers import eventually
from tests.servers import QUICK, Server
from tests.web.annotator import OUT_OF_SIGHT, SETTLED, Annotator, pixels_of

READY = f"{SETTLED} #go-on[data-ready]:enabled"
TWO_TILES = {"width": 700, "height": 480}
_seeds = itertools.count()


def block(side):
    """The larger it is, the less it is doubted."""
    mask = np.zeros((48, 64), np.uint8)
    mask[4 : 4 + side, 8 : 8 + side] = 255
    return mask


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sheet")
    for name in ("images", "elsewhere"):
        (folder / name).mkdir()
    conf = QUICK | {"labels": "polyp", "auto_train": False, "proposals": folder / "elsewhere"}
    with Server(folder, conf, fork=True) as own:
        yield own


@pytest.fixture
def frames(server):
    """Fills the study with new frames of these names, the surest first."""

    def fill(*names):
        def write(folder):
            for at, name in enumerate(names):
                noise = np.random.default_rng(next(_seeds)).integers(0, 90, (48, 64, 3), np.uint8)
                noise[30:44, 46:60] = 140
                PIL.Image.fromarray(noise).save(folder / f"{name}.png")
                PIL.Image.fromarray(block(36 - 6 * at)).save(server.folder / "elsewhere" / f"{name}.png")

        server.replace_images(write)
        eventually(lambda: sum(row["doubt"] is not None for row in listed(server).values()) == len(names))

    return fill


def listed(server):
    return {
        row["title"].removeprefix("current/"): row for row in server.http.get("/nextslice/case-list").json()["cases"]
    }


def signed(server):
    return sorted(name for name, row in listed(server).items() if row["signed"])


def label(server, name):
    reply = server.client.call("GET", "/datastore/label", params={"label": listed(server)[name]["name"]})
    return np.asarray(PIL.Image.open(io.BytesIO(reply.content))) > 0


def shows(page, *names):
    for name in names:
        page.wait_for_selector(f".tile:not([data-state=missing]) .title:text-is('current/{name}')")
    assert page.locator(".tile .title").all_inner_texts() == [f"current/{name}" for name in names]


def press(page, key):
    page.wait_for_selector(READY if key == "Enter" else SETTLED)
    page.keyboard.press(key)


def test_one_key_signs_the_unmarked_and_the_marked_are_corrected_and_signed_in_the_editor(new_page, server, frames):
    frames(*"abcde")
    ann = Annotator(page := new_page(viewport=TWO_TILES))
    page.goto("/nextslice/")
    page.get_by_role("link", name="Finish the cases").click()
    shows(page, "a", "b")
    assert page.locator(".tile .note").all_inner_texts() == ["proposal"] * 2
    assert page.evaluate(OUT_OF_SIGHT, "body") == []
    picture = pixels_of(page.locator(".tile canvas").first.evaluate("canvas => canvas.toDataURL()"))
    rows, columns = np.nonzero(picture[..., 3] == 255)
    outline = np.argwhere(picture[..., :3].max(axis=2) > 180) - (rows.min(), columns.min())
    assert np.allclose(
        [outline.min(axis=0), outline.max(axis=0)] * np.array(64 / np.ptp(columns)), [[4, 8], [40, 44]], atol=1
    )
    press(page, "Enter")
    shows(page, "c", "d")
    ann.reads("2 of 5 frames signed")
    assert np.array_equal(label(server, "a"), block(36) > 0)

    press(page, "2")
    ann.reads("Sign 1, correct 1")
    press(page, "Enter")
    ann.reads("Correct this frame")
    page.set_viewport_size({"width": 1100, "height": 760})
    ann.finest_brush()
    ann.stroke((0.9, 0.9))
    page.reload()
    ann.reads("edited, not confirmed yet")
    assert page.locator("#holder").is_hidden()
    ann.press("Enter")
    shows(page, "e")
    assert signed(server) == [*"abcd"]
    assert label(server, "d").sum() == 18 * 18 + 1

    page.wait_for_selector(SETTLED)
    page.locator(".tile .mark").click()
    press(page, "Enter")
    ann.reads("Slice 0 · proposal")
    ann.press("n")
    ann.reads("You left 1 frame unsigned")
    ann.click("Take them again")
    shows(page, "e")
    press(page, "Enter")
    ann.reads("Every frame is signed")


def test_a_box_on_the_sheet_replaces_a_mask_and_is_signed_once_it_has_been_seen(new_page, server, frames):
    def drag():
        canvas = page.locator(".tile canvas").first.bounding_box()
        scale = (canvas["width"] - 2) / 64
        left, top = canvas["x"] + 1, canvas["y"] + canvas["height"] / 2 - 24 * scale
        page.mouse.move(left + 44 * scale, top + 28 * scale)
        page.mouse.down()
        page.mouse.move(left + 62 * scale, top + 46 * scale, steps=3)
        page.mouse.up()

    frames("a", "b")
    ann = Annotator(page := new_page(viewport=TWO_TILES))
    page.goto("/nextslice/sheet/")
    page.wait_for_selector(READY)
    held = []
    page.route("**/api/click", lambda route: held.append(route), times=1)
    drag()
    page.keyboard.press("Enter")
    ann.reads("a box has no outline yet")
    held[0].continue_()
    ann.reads("your box")
    page.keyboard.press("Control+z")
    assert page.locator(".tile .note").all_inner_texts() == ["proposal"] * 2
    drag()
    ann.reads("your box")
    press(page, "Enter")
    ann.reads("Every frame is signed")
    assert label(server, "a")[32:42, 48:58].all()
    assert not label(server, "a")[:, :43].any()
    assert np.array_equal(label(server, "b"), block(30) > 0)


def test_nothing_is_signed_that_was_not_looked_at(new_page, server, frames):
    frames(*"abcd")
    ann = Annotator(page := new_page(viewport=TWO_TILES))
    held = []
    page.route("**/frame-picture*", lambda route: route.continue_() if held else held.append(route))
    page.goto("/nextslice/sheet/")
    page.wait_for_selector(f"{SETTLED} .tile[data-state=drawn]")
    page.keyboard.press("Enter")
    ann.reads("some frames are still loading")

    page.keyboard.press("m")
    held[0].continue_()
    shows(page, "a", "b")
    page.wait_for_timeout(900)
    page.keyboard.press("Enter")
    ann.reads("as the masks were hidden")
    assert page.locator("#go-on").get_attribute("data-ready") is None
    page.wait_for_selector(READY)
    page.keyboard.down("Enter")
    shows(page, "c", "d")
    page.set_viewport_size({"width": 400, "height": 480})
    page.wait_for_timeout(900)
    page.keyboard.down("Enter")
    page.keyboard.up("Enter")
    page.keyboard.press("Enter")
    ann.reads("you have not seen these frames yet")
    assert signed(server) == ["a", "b"]


def test_a_lost_reply_signs_once_a_changed_frame_comes_back_and_a_slip_is_reopened(new_page, server, frames):
    frames("a", "b")
    ann = Annotator(page := new_page(viewport=TWO_TILES))
    page.goto("/nextslice/start/")
    page.get_by_role("button", name="Start on the first sheet").click()
    shows(page, "a", "b")
    page.goto("/nextslice/cases/")
    page.get_by_role("link", name="Sign frames on a sheet").click()
    shows(page, "a", "b")
    content = io.BytesIO()
    PIL.Image.fromarray(block(5)).save(content, format="PNG")
    assert server.put(listed(server)["b"]["name"], content.getvalue(), name="b.png", client_id="bo").is_success
    page.route("**/sign-sheet", lambda route: (route.fetch(), route.abort()), times=1)
    press(page, "Enter")
    ann.reads("Signed 1 frame. 1 frame could not be signed: The mask of current/b has changed")
    shows(page, "b")
    assert page.locator(".tile .note").inner_text() == "labelled"
    info = server.http.get("/datastore/label/info", params={"label": listed(server)["a"]["name"]}).json()
    assert [version["kind"] for version in info["versions"]] == ["sign"]

    press(page, "Backspace")
    shows(page, "a")
    press(page, "1")
    press(page, "Enter")
    ann.reads("ann reopened it: It was signed on a sheet by mistake")
    assert (signed(server), listed(server)["a"]["state"]) == ([], "needs a second look")
