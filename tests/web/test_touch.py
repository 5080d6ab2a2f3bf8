"""Fingers, a palm and a pen, sent to Chromium as a tablet's own input."""

import pytest
from scipy import ndimage

from tests.helpers import eventually
from tests.web.annotator import Annotator


class Tablet(Annotator):
    def __init__(self, page):
        super().__init__(page)
        self._input = page.context.new_cdp_session(page)

    def touch(self, kind, *places, radius=8):
        """`places` are all the fingers that are down afterwards."""
        points = [{"id": n, "x": x, "y": y, "radiusX": radius, "radiusY": radius} for n, (x, y) in enumerate(places)]
        self._input.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})

    def pen(self, kind, place):
        event = {"type": f"mouse{kind}", "x": place[0], "y": place[1], "pointerType": "pen", "button": "left"}
        self._input.send("Input.dispatchMouseEvent", event | {"buttons": int(kind != "Released"), "clickCount": 1})


@pytest.fixture
def tablet(new_page, pool):
    pool.holds()
    tablet = Tablet(new_page(has_touch=True))
    tablet.start()
    return tablet


@pytest.mark.parametrize("tool", ["b", "f"])
def test_a_pinch_zooms_and_paints_nothing(tablet, pool, tool):
    tablet.press(tool)
    first, second, *closer = tablet.places((0.2, 0.5), (0.8, 0.5), (0.35, 0.5), (0.65, 0.5))
    width = tablet.frame()[2]
    tablet.touch("Start", first)
    tablet.touch("Start", first, second)
    tablet.touch("Move", *closer)
    tablet.touch("End")
    eventually(lambda: tablet.frame()[2] == pytest.approx(width / 2, rel=0.05), 20)
    tablet.accept()
    assert not pool.final().any()


def test_a_finger_paints_and_a_palm_does_not(tablet, pool):
    palm, start, end = tablet.places((0.8, 0.8), (0.1, 0.2), (0.4, 0.2))
    tablet.touch("Start", palm, radius=60)
    tablet.touch("End")
    tablet.touch("Start", start)
    tablet.touch("Move", end)
    tablet.touch("End")
    tablet.accept()
    [(across, down, _)] = ndimage.find_objects(ndimage.label(pool.final())[0])
    assert (across.stop - across.start >= 12, down.stop - down.start <= 3) == (True, True)


def test_a_pen_overrules_the_hand_that_rests_beside_it(tablet, pool):
    hand, slid, start, end = tablet.places((0.8, 0.8), (0.7, 0.9), (0.1, 0.2), (0.4, 0.2))
    tablet.touch("Start", hand)
    tablet.pen("Pressed", start)
    tablet.touch("Move", slid)
    tablet.pen("Moved", end)
    tablet.pen("Released", end)
    tablet.touch("End")
    tablet.touch("Start", hand)
    tablet.touch("End")
    tablet.accept()
    [(across, down, _)] = ndimage.find_objects(ndimage.label(pool.final())[0])
    assert (across.stop - across.start >= 12, down.stop - down.start <= 3) == (True, True)
