"""Clicks and the everyday tools, on a frame with a bright square on the left and a dim one on the right."""

import numpy as np
import pytest

from tests.helpers import eventually
from tests.pool import dim_noise
from tests.web.annotator import Annotator

BRIGHT, DIM = np.s_[20:60, 10:40], np.s_[20:60, 60:90]
IN_BRIGHT, IN_DIM = (0.25, 0.5), (0.75, 0.5)


@pytest.fixture
def frame(pool, ann):
    picture = (dim_noise((80, 100)) // 30).astype(np.uint8)
    picture[BRIGHT] += 230
    picture[DIM] += 120
    pool.holds(picture, suffix=".png")
    ann.start()
    return pool


def stored(ann, pool):
    ann.accept()
    eventually(lambda: pool.history(0))
    return pool.final_picture()


def share(mask, part, value=1):
    return (mask[part] == value).mean()


def test_a_newcomer_begins_with_clicks_and_the_time_reaches_the_dashboard(new_page, pool):
    picture = (dim_noise((80, 100)) // 30).astype(np.uint8)
    picture[BRIGHT] += 230
    pool.holds(picture, suffix=".png")
    page = new_page(None)
    page.add_init_script("localStorage['nextslice author'] = 'cleo'")
    cleo = Annotator(page)
    cleo.start()
    page.mouse.dblclick(*cleo.places(IN_BRIGHT)[0])
    cleo.reads("as SAM is turned off")
    mask = stored(cleo, pool)
    assert share(mask, BRIGHT) > 0.8
    assert mask.sum() == (mask[BRIGHT] > 0).sum()
    page.goto("/nextslice/")
    assert " s a slice" in page.locator("#authors li", has_text="cleo").inner_text()
    cleo.reads("of labelling in all")


def test_a_click_spares_strokes_and_other_classes_and_is_one_step_to_undo(ann, frame):
    for key in "be":
        ann.press(key)
        ann.stroke((0.15, 0.3), (0.35, 0.3))
    ann.press("2", "b")
    ann.stroke((0.15, 0.7), (0.35, 0.7))
    ann.press("1")
    ann.stroke((0.62, 0.3), (0.88, 0.3))
    ann.press("a")
    ann.stroke((0.05, 0.15), (0.45, 0.85))
    ann.stroke(IN_DIM)
    ann.press("q")
    ann.stroke((0.75, 0.3))
    ann.reads("painted by hand")
    ann.stroke(IN_DIM)
    ann.press("Control+z", "Control+y")
    ann.page.reload()
    ann.press("q")
    ann.stroke((0.75, 0.3))
    ann.reads("painted by hand")
    mask = stored(ann, frame)
    assert 0.7 < share(mask, BRIGHT) < 0.95
    assert not mask[23, 16:34].any()
    assert (mask[55, 16:34] == 2).all()
    assert (mask[23, 63:87] == 1).all()
    assert not mask[30:60, 60:90].any()


def test_a_slow_click_blocks_no_stroke_and_a_lost_one_loses_nothing(ann, page, frame):
    held = []
    page.route("**/api/click", lambda route: held.append(route))
    ann.press("k")
    ann.stroke((0.2, 0.4), (0.3, 0.6))
    page.keyboard.press("Enter")
    page.keyboard.press("2")
    page.keyboard.press("b")
    left, top, width, height = ann.frame()
    page.mouse.click(float(left + 0.25 * width), float(top + 0.3 * height))
    eventually(lambda: page.wait_for_timeout(20) or held)
    held[0].continue_()
    page.unroute("**/api/click")
    page.route("**/api/click", lambda route: route.abort())
    ann.press("a")
    ann.stroke(IN_DIM)
    ann.reads("The click changed nothing")
    mask = stored(ann, frame)
    assert share(mask, BRIGHT) > 0.8
    assert mask[24, 25] == 2
    assert not mask[DIM].any()


def test_the_lasso_the_polygon_and_the_threshold_brush(ann, page, frame):
    ann.press("v")
    ann.stroke((0.0, 0.0), (0.5, 0.0), (0.5, 0.125), (0.0, 0.125))
    ann.press("y")
    for corner in [(0.5, 0.875), (0.9, 0.875), (0.9, 0.999), (0.5, 0.999)]:
        ann.stroke(corner)
    ann.press("Enter")
    ann.stroke((0.1, 0.8))
    ann.press("Escape", "2", "t")
    page.locator("#size").fill("100")
    page.locator("#size").blur()
    ann.stroke(IN_DIM, (0.5, 0.5))
    wanted = np.zeros((80, 100), np.uint8)
    wanted[:10, :50] = wanted[70:, 50:90] = 1
    wanted[DIM] = 2
    assert np.array_equal(stored(ann, frame), wanted)


def test_locks_islands_clearing_a_class_outlines_and_the_wheel(ann, page, frame):
    page.locator("#size").fill("10")
    page.locator("#size").blur()
    page.mouse.move(*ann.places(IN_BRIGHT)[0])
    page.keyboard.down("Shift")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Shift")
    eventually(lambda: page.locator(".ns-readout").inner_text() == "12 px")
    for key, point in [("1", (0.2, 0.2)), ("1", (0.2, 0.8)), ("2", IN_DIM)]:
        ann.press(key)
        ann.stroke(point)
    tinted = (ann.canvas(".ns-mask")[..., 3] > 0).sum()
    ann.press("j")
    assert 0 < (ann.canvas(".ns-mask")[..., 3] > 0).sum() < tinted / 3
    ann.press("Shift+X", "i")
    ann.stroke((0.2, 0.8))
    ann.press("1", "u", "b")
    ann.stroke(IN_DIM)
    ann.reads("organ is locked")
    ann.press("2")
    ann.stroke((0.2, 0.2))
    ann.press("e")
    ann.stroke((0.2, 0.2))
    ann.press("x")
    mask = stored(ann, frame)
    assert mask[16, 20] == 1
    assert mask.sum() == mask[8:24, 12:28].sum() > 90


def test_bad_clicks_are_refused_by_name(server, frame):
    classes = [each["id"] for each in server.http.get("/nextslice/api/classes").json()["classes"]]
    body = {"image": frame.name, "index": 0, "classes": classes, "value": 1, "mask": [0, 8000]}
    body["prompts"] = [{"kind": "add", "points": [[25, 40]]}]
    assert server.http.post("/nextslice/api/click", json=body).is_success
    for change, cause in [
        ({"mask": [0, 10**15]}, "100 × 80"),
        ({"mask": [9, 8000]}, "only 2 class"),
        ({"prompts": [{"kind": "add", "points": [[100, 0]]}]}, "outside"),
        ({"window": [5, 5]}, "no such channel or window"),
        ({"classes": classes[:1]}, "classes have just changed"),
        ({"index": 1}, "no slice 1"),
    ]:
        reply = server.http.post("/nextslice/api/click", json=body | change)
        assert 400 <= reply.status_code < 500
        assert cause in reply.json()["detail"]


def test_the_place_in_the_middle_stays_there_when_the_window_changes_its_size(ann, page, pool):
    def middle():
        box = page.locator("#viewport").bounding_box()
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    pool.holds()
    ann.start()
    ann.press("p")
    page.mouse.move(*ann.places((0.02, 0.02))[0])
    page.mouse.down()
    page.mouse.move(*middle())
    page.mouse.up()
    assert ann.frame()[:2] == pytest.approx(middle(), abs=20)
    page.set_viewport_size({"width": 1000, "height": 420})
    eventually(lambda: ann.frame()[:2] == pytest.approx(middle(), abs=20), 5)
