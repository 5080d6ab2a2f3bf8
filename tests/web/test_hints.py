"""A box in the volume, in the case view."""

import numpy as np
import pytest

from tests.pool import SHAPE, dim_noise
from tests.web.annotator import OUT_OF_SIGHT


@pytest.fixture
def block(ann, page, pool):
    """A bright block in the middle of slices 1 to 3. The page is on slice 2."""
    inside = np.zeros(SHAPE, bool)
    inside[12:28, 10:22, 1:4] = True
    pool.holds(dim_noise() + 2000 * inside.astype(np.int16))
    page.goto(f"/nextslice/case/?case={pool.name}&slice=2")
    ann.reads("Begin with Box in 3D")
    return inside


def areas(server, pool):
    return server.http.get("/nextslice/api/case", params={"image": pool.name}).json()["areas"]


def test_a_box_and_its_two_ends_give_a_mask_that_one_undo_takes_back(ann, page, pool, server, block):
    page.set_viewport_size({"width": 1366, "height": 625})
    assert page.evaluate(OUT_OF_SIGHT, "[aria-label=Case]") == []
    ann.press("Shift+A")
    ann.stroke((0.25, 0.25), (0.75, 0.75))
    ann.reads("scroll to one end of the organ")
    ann.press("g", "n", "Home", "Enter", "Control+z", "ArrowDown", "Enter", "Enter")
    ann.reads("The other end lies on the other side of slice 2")
    assert pool.labels()["versions"] == []
    ann.press("ArrowDown", "ArrowDown", "l")
    ann.reads("Suggested organ on slices 1 to 3")
    ann.reads("· suggested · the most doubtful")
    assert areas(server, pool)[::2] == [0, pytest.approx(16 * 12, rel=0.05), 0]
    assert ann.canvas(".ns-mask").any()
    assert pool.labels()["confirmed"] == []
    ann.press("Control+z")
    ann.reads("Took back a suggestion of organ")
    assert not any(areas(server, pool))


def test_escape_drops_the_box_and_a_drag_in_another_plane_needs_no_ends(ann, page, pool, server, block):
    ann.click("Box in 3D")
    ann.stroke((0.25, 0.25), (0.75, 0.75))
    ann.is_in("pointing")
    ann.press("Escape")
    ann.is_in("drawing")
    canvas = page.locator("#section-0 canvas")
    page.wait_for_selector("#section-0 figcaption:not(:empty)")
    ann.wait()
    rows, columns = np.nonzero((ann.canvas("#section-0 canvas")[..., :3] > 240).all(axis=2))
    corner = canvas.bounding_box()
    page.mouse.move(corner["x"] + int(columns.min()) - 12, corner["y"] + int(rows.min()) + 2)
    page.mouse.down()
    page.mouse.move(corner["x"] + int(columns.max()) + 12, corner["y"] + int(rows.max()) - 2)
    page.mouse.up()
    ann.reads("Suggested organ on slices 1 to 3")
    assert max(areas(server, pool)) == pytest.approx(16 * 12, rel=0.1)


def test_a_missing_class_is_asked_about_and_can_be_pointed_at_or_denied(ann, page, pool, block):
    def as_missing(route):
        case = route.fetch().json()
        route.fulfill(json=case | {"missing": [] if case["removals"] else ["organ"]})

    page.route("**/api/case?*", as_missing)
    page.reload()
    ann.reads("Nearly every scan has organ, and this mask has none")
    ann.click("Point at it")
    ann.reads("Scroll to the organ")
    assert page.get_by_role("button", name="Box in 3D").get_attribute("aria-pressed") == "true"
    ann.press("b")
    ann.click("There is none")
    ann.reads("Noted that there is no organ")
    assert [version["kind"] for version in pool.labels()["versions"]] == ["end"]
    assert page.locator("#missing").is_hidden()
    page.unroute_all(behavior="ignoreErrors")
