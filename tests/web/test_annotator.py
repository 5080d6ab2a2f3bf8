"""The quick annotator, in Chromium. Places on the slice are found by looking at the screen."""

import base64
import io

import nibabel as nib
import numpy as np
import PIL.Image
import pytest
from scipy import ndimage

from tests.helpers import AFFINE, ORIENTATIONS, eventually, reoriented
from tests.pool import SHAPE, dim_noise


def start(page, image=None, index=0):
    page.goto("/nextslice/label/" + (f"?image={image}&slice={index}" if image else ""))
    return shown_slice(page)


def shown_slice(page):
    page.locator("#curtain").wait_for(state="hidden")
    return int(page.locator("#title").inner_text().partition(" · slice ")[2] or 0)


def screen(page):
    """The canvas's pixels, and where it is on the page."""
    page.evaluate("new Promise(requestAnimationFrame)")
    address = page.locator("#stage").evaluate("canvas => canvas.toDataURL()")
    picture = PIL.Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2])))
    return np.asarray(picture), page.locator("#stage").bounding_box()


def frame(page):
    """The slice's left, top, width and height on the page."""
    pixels, box = screen(page)
    rows, columns = np.nonzero(pixels[..., 3] == 255)
    return box["x"] + columns.min(), box["y"] + rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1


def stroke(page, *points):
    """Through points given as shares of the slice's width and height."""
    left, top, width, height = frame(page)
    for number, (x, y) in enumerate(points):
        page.mouse.move(left + x * width, top + y * height)
        if not number:
            page.mouse.down()
    page.mouse.up()


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def finest_brush(page):
    page.locator("#size").fill("1")
    page.locator("#size").blur()


def saved(page):
    page.get_by_text("All answers saved").wait_for()


def test_outline_fill_erase_and_undo_reach_the_voxels_of_a_real_scan(page, pool, data):
    scan = nib.load(data / "msd_heart/images/la_003.nii.gz")
    pool.holds(np.asarray(scan.dataobj), scan.affine)
    index = start(page)
    finest_brush(page)
    low, high = 64.5 / 256, 127.5 / 256
    stroke(page, (low, low), (high, low), (high, high), (low, high), (low, low))
    press(page, "f", "2")
    stroke(page, (0.4, 0.4))
    press(page, "e")
    stroke(page, (low, low))
    stroke(page, (0.1, 0.4), (0.9, 0.4))
    press(page, "Control+z", "Enter")
    saved(page)

    on_screen = np.zeros((256, 256), np.uint8)
    on_screen[64:128, 64:128], on_screen[65:127, 65:127], on_screen[64, 64] = 1, 2, 0
    final, [version] = pool.final(), pool.labels()["versions"]
    assert np.array_equal(pool.facing_ras(final).max(axis=2), on_screen.T[::-1, ::-1])
    assert (list(version["confirmed"]), version["drafts"], version["author"]) == ([str(index)], [], "browser")
    assert version["request"]
    assert shown_slice(page) != index


@pytest.mark.parametrize("number", [0, 13, 27, 46])
def test_a_slice_is_upright_and_in_proportion_however_its_file_is_stored(page, pool, number):
    voxels = np.full(SHAPE, 100, np.int16) + (dim_noise() > 290)
    voxels[30, 25] = 1000  # towards the patient's right, and anterior
    voxels[:2] = 0
    pool.holds(*reoriented(voxels, AFFINE @ np.diag([1, 2, 2, 1]), ORIENTATIONS[number]))
    start(page)
    (left, top, width, height), (pixels, box) = frame(page), screen(page)
    assert height / width == pytest.approx(2 * SHAPE[1] / SHAPE[0], rel=0.01)
    assert page.locator("#edges span").all_inner_texts() == ["R", "L", "A", "P"]
    page.locator("#level").fill("1")
    pixels = screen(page)[0][..., 0]
    y, x = ndimage.center_of_mass(pixels == pixels.max())
    place = ((box["x"] + x - left) / width, (box["y"] + y - top) / height)
    assert max(place) < 0.3

    finest_brush(page)
    page.mouse.move(box["x"] + x, box["y"] + y)
    page.mouse.wheel(0, -100)  # what is under the pointer stays there
    eventually(lambda: frame(page)[2] > width)
    page.mouse.click(box["x"] + x, box["y"] + y)
    press(page, "Enter")
    saved(page)
    assert np.argwhere(pool.facing_ras(pool.final()))[:, :2].tolist() == [[30, 25]]


def test_a_colour_frame_is_labelled_as_it_is_seen(page, pool):
    picture = dim_noise((30, 50, 3)).astype(np.uint8) // 8
    picture[:15, :25] = (200, 30, 60)
    pool.holds(picture, suffix=".png")
    page.goto("/nextslice/label/")
    page.get_by_label("Your name").fill("<i>sex & ref")
    press(page, "Enter")
    shown_slice(page)
    (left, top, width, height), (pixels, box) = frame(page), screen(page)
    assert pixels[int(top - box["y"] + height / 4), int(left - box["x"] + width / 4), :3].tolist() == [200, 30, 60]
    assert page.locator("#neighbours").is_hidden()
    finest_brush(page)
    page.get_by_role("button", name="lésion <b>\\n").click()
    stroke(page, (10.5 / 50, 5.5 / 30))
    press(page, "Enter")
    page.get_by_text("Nothing is left to label").wait_for()
    assert np.argwhere(pool.final_picture() == 2).tolist() == [[5, 10]]
    assert pool.labels()["versions"][0]["author"] == "<i>sex & ref"


def test_each_key_answers_for_one_slice_and_only_for_the_one_on_screen(page, pool):
    pool.holds()
    empty = start(page)
    stroke(page, (0.5, 0.5))
    press(page, "x")
    skipped = shown_slice(page)
    press(page, "s")
    held = shown_slice(page)
    press(page, "ArrowDown" if held == 0 else "ArrowUp")
    page.locator("#looking").wait_for()
    stroke(page, (0.5, 0.5))
    press(page, "Enter")  # only comes back from the neighbour
    page.locator("#looking").wait_for(state="hidden")
    for _ in range(5):
        page.keyboard.down("Enter")
    page.keyboard.up("Enter")
    saved(page)
    labels = pool.labels()
    assert (labels["confirmed"], labels["skipped"]) == (sorted([empty, held]), [skipped])
    assert not pool.final().any()

    press(page, "Backspace")
    assert shown_slice(page) == held
    stroke(page, (0.5, 0.5))
    press(page, "Enter")
    saved(page)
    assert np.flatnonzero(pool.final().any(axis=(0, 1))).tolist() == [held]


def test_work_survives_a_reload_another_tab_and_a_restart(page, pool, server):
    pool.holds()
    index, blank = start(page), screen(page)[0]
    stroke(page, (0.3, 0.3), (0.6, 0.3))
    page.mouse.move(0, 0)
    drawn = screen(page)[0]
    page.reload()
    assert shown_slice(page) == index
    # Chromium rounds colours differently once a canvas has been read back.
    assert [np.allclose(screen(page)[0], seen, atol=8) for seen in (blank, drawn)] == [False, True]

    other = page.context.new_page()
    assert start(other) == index
    page.get_by_text("Labelling goes on in another tab").wait_for()
    press(page, "x")

    server.__exit__()
    try:
        press(other, "Enter")
        other.get_by_text("Your work is kept in this browser").wait_for()
        other.close()
    finally:
        server.__enter__()
    page.get_by_role("button", name="Go on here").click()
    eventually(lambda: page.wait_for_timeout(50) or pool.labels()["confirmed"] == [index])
    assert pool.final()[:, :, index].sum() > 10


def test_a_late_answer_to_a_slice_of_ones_own_choice_replaces_nobodys(page, pool, server):
    pool.holds()
    assert start(page, pool.name, 3) == 3
    theirs = np.zeros(SHAPE, np.uint8)
    theirs[1, 1, 3] = 1
    server.put(pool.name, theirs, AFFINE)
    stroke(page, (0.5, 0.5))
    press(page, "Enter")
    page.get_by_text("Kept and flagged").wait_for()
    assert np.array_equal(pool.final(), theirs)


def test_a_slice_that_cannot_be_shown_says_why_and_can_be_left(page, pool):
    pool.holds()
    page.goto(f"/nextslice/label/?image={pool.name}&slice=99")
    page.get_by_text("There is no slice 99").wait_for()
    press(page, "Enter", "x", "s", "Escape")
    assert shown_slice(page) in range(SHAPE[2])
    assert pool.labels()["versions"] == []
