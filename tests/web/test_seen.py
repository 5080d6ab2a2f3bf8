"""Nothing is confirmed that was not on screen, and Undo and Esc take back what is under way."""

import numpy as np
import pytest

from tests.helpers import eventually
from tests.pool import dim_noise
from tests.web.annotator import SEEN

SQUARE = np.s_[20:60, 10:40]
IN_SQUARE = (0.25, 0.5)
ENTER_ON_THE_RESULT = """async () => {
    while (document.body.dataset.state === "waiting") await new Promise(requestAnimationFrame);
    document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter", bubbles: true }));
    return document.querySelector("#placeholder").hidden && document.body.dataset.state;
}"""


@pytest.fixture
def frame(pool, ann):
    picture = (dim_noise((80, 100)) // 30).astype(np.uint8)
    picture[SQUARE] += 230
    pool.holds(picture, suffix=".png")
    ann.start()
    return pool


def hold_clicks(page):
    """Returns the list in which the clicks' calls wait."""
    held = []
    page.route("**/api/click", lambda route: held.append(route))
    return held


def test_enter_confirms_nothing_during_a_click_on_its_heels_or_with_the_mask_hidden(ann, page, frame):
    held = hold_clicks(page)
    ann.press("a")
    page.mouse.move(*ann.places(IN_SQUARE)[0])
    page.mouse.down()
    ann.is_in("gesture")
    page.keyboard.press("Enter")
    page.mouse.up()
    ann.is_in("waiting")
    page.keyboard.press("Enter")
    ann.reads("Your click has no answer yet")
    page.evaluate(f"void (window.afterEnter = ({ENTER_ON_THE_RESULT})())")
    eventually(lambda: page.wait_for_timeout(20) or held)[0].continue_()
    assert page.evaluate("afterEnter") == "drawing"

    ann.press("m", "Enter")
    ann.reads("the mask was hidden")
    assert ann.canvas(".ns-mask").any()
    assert frame.history(0) == []
    ann.accept()
    assert frame.final_picture()[SQUARE].mean() > 0.8


def test_a_stroke_can_be_confirmed_at_once(ann, page, frame):
    [place] = ann.places(IN_SQUARE)
    page.wait_for_selector(SEEN)
    page.mouse.click(*place)
    page.keyboard.press("Enter")
    ann.reads("Nothing is left to label")
    assert frame.final_picture().any()


def test_undo_and_escape_take_back_a_click_a_corner_and_a_lasso_and_spare_the_stroke(ann, page, frame):
    ann.finest_brush()
    ann.stroke((0.905, 0.107))
    hold_clicks(page)
    ann.press("a")
    for key, place in [("Control+z", IN_SQUARE), ("Escape", (0.3, 0.3))]:
        ann.stroke(place)
        ann.is_in("waiting")
        page.keyboard.press(key)
        ann.is_in("drawing")

    ann.press("v")
    first, *others = ann.places((0.1, 0.1), (0.5, 0.1), (0.5, 0.5))
    page.mouse.move(*first)
    page.mouse.down()
    for place in others:
        page.mouse.move(*place)
    page.keyboard.press("Escape")
    page.mouse.up()

    ann.press("y")
    for corner in [(0.5, 0.875), (0.9, 0.875), (0.9, 0.999), (0.5, 0.999), (0.1, 0.5)]:
        ann.stroke(corner)
    ann.press("Control+z", "Enter")
    ann.accept()
    wanted = np.zeros((80, 100), np.uint8)
    wanted[8, 90] = wanted[70:, 50:90] = 1
    assert np.array_equal(frame.final_picture(), wanted)


def test_a_boxs_answer_stays_partial_after_back_and_a_click_outside_it_says_so(ann, page, frame):
    ann.press("o")
    ann.stroke((0.0, 0.0), (0.5, 0.5))
    ann.press("a")
    before = ann.canvas(".ns-mask")
    ann.stroke((0.25, 0.6))
    ann.reads("That is outside the box")
    assert np.array_equal(ann.canvas(".ns-mask"), before)
    ann.press("b")
    ann.stroke((0.2, 0.2))
    ann.accept()
    ann.press("Backspace")
    ann.reads("Only the box is answered")
    ann.accept()
    assert [version["region"] for version in frame.history(0)] == [[0, 0, 50, 40]] * 2


def test_a_drag_from_beside_the_image_selects_no_text(ann, page, frame):
    heading = page.get_by_role("heading", name="Tool").bounding_box()
    page.mouse.move(heading["x"] + 1, heading["y"] + 5)
    page.mouse.down()
    page.mouse.move(*ann.places(IN_SQUARE)[0], steps=3)
    page.mouse.up()
    assert page.evaluate("getSelection().toString()") == ""
