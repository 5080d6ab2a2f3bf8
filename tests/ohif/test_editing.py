"""The brush, the classes, undo, and which slices a submit confirms."""

import numpy as np
import pytest
from scipy import ndimage

from tests.ohif.annotator import CLASSES, centre, green, pink, white
from tests.pool import SHAPE, dim_noise

LEFT, MIDDLE, RIGHT = (120, 270), (235, 270), (350, 270)


def along_the_screen(mask):
    """The classes met from left to right. The scans' first axis runs to the patient's right, the screen's left."""
    values = mask.max(axis=(1, 2))[::-1]
    return [int(value) for value, before in zip(values, [0, *values], strict=False) if value and value != before]


def test_classes_keep_the_studys_numbers(annotator, pool):
    pool.holds()
    annotator.next_sample()
    annotator.press("atrium")
    annotator.drag(LEFT)
    annotator.press("zone")
    annotator.drag(MIDDLE)
    annotator.type("2")
    annotator.drag(RIGHT)
    assert centre(annotator.sees(green)) == pytest.approx(MIDDLE, abs=8)
    annotator.press("Submit Label")
    assert along_the_screen(pool.final()) == [3, 1, 2]


def test_a_fast_stroke_has_no_gaps_and_the_eraser_cuts_it(annotator, pool):
    pool.holds()
    annotator.next_sample(brush=1)
    annotator.drag((120, 200), (350, 330))
    annotator.type("e", "]", "]")
    annotator.drag((235, 150), (235, 380))
    annotator.type("Control+Enter")
    assert ndimage.label(pool.final(), np.ones((3, 3, 3)))[1] == 2


def test_the_toolbar_fills_a_box_and_a_slice_can_be_skipped(annotator, pool):
    pool.holds()
    annotator.panel.get_by_label("Slices", exact=True).select_option("2")
    skipped, filled = annotator.next_sample()["slices"]
    annotator.press("Skip")
    annotator.is_on(filled, "requested")
    annotator.page.locator("[data-cy=box]").click()
    annotator.drag((120, 200), (235, 330))
    annotator.page.locator("[data-cy=fill]").click()
    annotator.drag((180, 270))
    annotator.press("Submit Label")
    left, top, right, bottom = pool.history(filled)[0]["region"]
    assert 0 < pool.final()[:, :, filled].sum() == (right - left) * (bottom - top) < SHAPE[0] * SHAPE[1] / 4
    assert (pool.labels()["confirmed"], pool.labels()["skipped"]) == ([filled], [skipped])


def test_the_brush_is_as_wide_as_it_says(annotator, pool):
    pool.holds()
    annotator.next_sample(brush=10)
    annotator.type("]")
    assert "12 px" in annotator.panel.inner_text()
    annotator.drag(MIDDLE)
    annotator.press("Submit Label")
    assert pool.final().sum() == pytest.approx(np.pi * 6**2, rel=0.06)


def test_undo_and_redo_go_stroke_by_stroke(annotator, pool):
    pool.holds()
    annotator.next_sample()
    annotator.drag(LEFT)
    annotator.type("2")
    annotator.drag(MIDDLE)
    annotator.type("3")
    annotator.drag(RIGHT)
    annotator.press("Clear")
    annotator.sees_no(green)
    annotator.type("Control+z", "Control+z", "Control+z", "Control+Shift+z")
    annotator.sees(pink)
    annotator.press("Submit Label")
    assert along_the_screen(pool.final()) == [1, 2]


def test_a_hidden_mask_is_shown_before_it_is_submitted_and_other_tools_do_not_paint(annotator, pool):
    pool.holds()
    annotator.next_sample()
    annotator.drag(LEFT)
    annotator.sees(green)
    annotator.type("m", "w")
    annotator.sees_no(green)
    annotator.drag(MIDDLE, RIGHT)
    annotator.press("Submit Label")
    annotator.sees(green)
    assert pool.labels()["versions"] == []
    annotator.press("Submit Label")
    assert along_the_screen(pool.final()) == [1]


def test_painting_follows_zoom_and_pan(annotator, pool):
    pool.holds()
    annotator.next_sample()
    annotator.drag(MIDDLE)
    before = centre(annotator.sees(green))
    annotator.type("+", "+", "p")
    annotator.drag(MIDDLE, (270, 290), (330, 330))
    annotator.sees(lambda screen: green(screen) & (np.indices(screen.shape[:2])[1] > before[0] + 90))
    annotator.type("e", "]", "]")
    annotator.drag(centre(annotator.sees(green)))
    annotator.press("Submit Label")
    assert not pool.final().any()


def test_no_requested_slice_is_confirmed_unseen(annotator, pool):
    pool.holds()
    annotator.panel.get_by_label("Slices", exact=True).select_option("3")
    first, second, third = annotator.next_sample()["slices"]
    annotator.drag(LEFT)
    annotator.type(".")
    annotator.looks_at(second, "requested")
    annotator.drag(RIGHT)
    annotator.type(",")
    annotator.is_on(first, "requested")

    annotator.press("Submit Label")
    annotator.is_on(third, "requested")
    assert f"Slice {third} is requested too" in annotator.notice
    assert pool.labels()["confirmed"] == []

    annotator.press("Submit Label")
    assert pool.labels()["confirmed"] == [first, second, third]
    assert np.flatnonzero(pool.final().any(axis=(0, 1))).tolist() == [first, second]


def test_drawing_on_the_wrong_slice_is_pointed_out_and_comes_back_as_a_draft(annotator, pool):
    pool.holds()
    (requested,) = annotator.next_sample()["slices"]
    other = annotator.scroll_off(requested)
    annotator.is_on(other, "not requested")
    annotator.press(CLASSES[1])
    annotator.drag(RIGHT)
    drawn = annotator.sees(pink)

    annotator.press("Submit Label")
    annotator.is_on(requested)
    assert f"You drew only on slice {other}" in annotator.notice
    annotator.sees_no(pink)
    annotator.press("Submit Label")
    assert (pool.labels()["confirmed"], pool.labels()["drafts"]) == ([requested], [other])

    annotator.type("Home", *["ArrowDown"] * other)
    annotator.is_on(other)
    assert np.array_equal(annotator.sees(pink), drawn)


def test_another_slice_is_confirmed_if_the_annotator_says_so(annotator, pool):
    pool.holds()
    (requested,) = annotator.next_sample()["slices"]
    other = annotator.scroll_off(requested)
    annotator.drag(MIDDLE)
    annotator.panel.get_by_label(f"Also confirm slice {other}").check()
    annotator.type("Control+Enter")
    assert pool.labels()["confirmed"] == sorted([requested, other])


def test_a_mask_from_another_client_shows_and_returns_unchanged(annotator, pool, server):
    pool.holds()
    mask = np.random.default_rng(0).integers(0, 4, SHAPE).astype(np.uint8)
    assert server.put(pool.name, mask, pool.affine, slices=[]).json()["draft_slices"] == SHAPE[2]
    annotator.panel.get_by_label("Slices", exact=True).select_option("5")
    annotator.next_sample()
    annotator.sees(pink)
    annotator.looks_at(0)
    for index in range(1, SHAPE[2]):
        annotator.type(".")
        annotator.looks_at(index)
    annotator.press("Submit Label")
    assert np.array_equal(pool.final(), mask)


def test_a_click_outlines_a_structure_and_the_lasso_takes_a_part_away(annotator, pool):
    block = np.zeros(SHAPE, bool)
    block[6:20, 8:24] = True
    pool.holds(dim_noise() // 10 + 900 * block.astype(np.int16))
    (index,) = annotator.next_sample()["slices"]
    x, y = centre(annotator.sees(white))
    annotator.page.locator("[data-cy=add]").click()
    annotator.drag((x, y))
    annotator.sees(green)
    annotator.type("v")
    annotator.page.keyboard.down("Shift")
    annotator.drag((x, 5), (x, 2 * y), (x + 150, 2 * y), (x + 150, 5))
    annotator.page.keyboard.up("Shift")
    annotator.press("Submit Label")
    found = pool.final()[..., index] == 1
    assert not (found & ~block[..., index]).any()
    assert 0.3 < found.sum() / block[..., index].sum() < 0.6
