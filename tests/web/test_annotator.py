"""The quick annotator's tools, keys and view, in Chromium."""

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

from tests.dicom_files import PATIENT, write_series
from tests.helpers import AFFINE, ORIENTATIONS, eventually, reoriented
from tests.pool import SHAPE, dim_noise
from tests.web.annotator import OUT_OF_SIGHT, Annotator


def test_outline_fill_erase_and_undo_reach_the_voxels_of_a_real_scan(ann, pool, data):
    scan = nib.load(data / "msd_heart/images/la_003.nii.gz")
    pool.holds(np.asarray(scan.dataobj), scan.affine)
    index = ann.start()
    ann.finest_brush()
    low, high = 64.5 / 256, 127.5 / 256
    ann.stroke((low, low), (high, low), (high, high), (low, high), (low, low))
    ann.press("f", "2")
    ann.stroke((0.4, 0.4))
    ann.press("e")
    ann.stroke((low, low))
    ann.stroke((0.1, 0.4), (0.9, 0.4))
    ann.press("Control+z", "z")
    ann.accept()

    on_screen = np.zeros((256, 256), np.uint8)
    on_screen[64:128, 64:128], on_screen[65:127, 65:127], on_screen[64, 64] = 1, 2, 0
    final, [version] = pool.final(), pool.labels()["versions"]
    assert np.array_equal(pool.facing_ras(final).max(axis=2), on_screen.T[::-1, ::-1])
    assert (version["confirmed"], version["drafts"], version["author"]) == ({str(index): "drawn"}, [], "ann")
    assert version["request"]
    assert ann.slice != index


@pytest.mark.parametrize("number", [0, 13, 27, 46])
def test_a_slice_is_upright_and_in_proportion_however_its_file_is_stored(ann, page, pool, number):
    voxels = np.full(SHAPE, 100, np.int16) + (dim_noise() > 290)
    voxels[30, 25] = 1000  # towards the patient's right, and anterior
    voxels[:2] = 0
    pool.holds(*reoriented(voxels, AFFINE @ np.diag([1, 2, 2, 1]), ORIENTATIONS[number]))
    ann.start()
    (left, top, width, height), box = ann.frame(), page.locator("#viewport").bounding_box()
    assert height / width == pytest.approx(2 * SHAPE[1] / SHAPE[0], rel=0.01)
    assert page.locator("#edges span").all_inner_texts() == ["R", "L", "A", "P"]
    page.get_by_label("Level").fill("500")
    pixels = ann.canvas()[..., 0]
    y, x = ndimage.center_of_mass(pixels == pixels.max())
    place = ((box["x"] + x - left) / width, (box["y"] + y - top) / height)
    assert max(place) < 0.3

    ann.finest_brush()
    page.mouse.move(box["x"] + x, box["y"] + y)
    page.mouse.wheel(0, -100)  # what is under the pointer stays there
    eventually(lambda: ann.frame()[2] > width)
    page.mouse.click(box["x"] + x, box["y"] + y)
    ann.accept()
    assert np.argwhere(pool.facing_ras(pool.final()))[:, :2].tolist() == [[30, 25]]


def test_a_name_is_asked_for_once_and_a_colour_frame_is_labelled_as_it_is_seen(new_page, pool):
    picture = dim_noise((30, 50, 3)).astype(np.uint8) // 8
    picture[:15, :25] = (200, 30, 60)
    pool.holds(picture, suffix=".png")
    person = Annotator(page := new_page(name=None))
    page.goto("/nextslice/label/")
    with page.expect_response("**/api/next") as asked:
        page.get_by_label("Your name").press_sequentially("<i>sex & ref\n")
    late = asked.value.request.post_data_json | {"image": asked.value.json()["id"]}
    assert person.slice == 0
    # A reload hands the slice back. However slowly it is taken again, it must not be handed out a second time.
    page.route("**/api/renew", lambda route: page.wait_for_timeout(500) or route.continue_(), times=1)
    with page.expect_response("**/api/renew"):
        page.reload()
    assert person.slice == 0
    # Nor if the old page's release arrives only now.
    assert page.request.post("/nextslice/api/release", data=late).ok
    assert page.request.get("/nextslice/api/sample", params={"image": late["image"]}).json()["lease_seconds"] > 0
    assert [cookie["value"] for cookie in page.context.cookies()] == ["%3Ci%3Esex%20%26%20ref"]
    [(x, y)], box = person.places((0.25, 0.25)), page.locator("#viewport").bounding_box()
    assert person.canvas()[int(y - box["y"]), int(x - box["x"]), :3].tolist() == [200, 30, 60]
    person.press("b")
    person.finest_brush()
    person.click("lésion <b>\\n")
    person.stroke((10.5 / 50, 5.5 / 30))
    person.press("Enter")
    person.reads("Nothing is left to label")
    assert np.argwhere(pool.final_picture() == 2).tolist() == [[5, 10]]
    assert pool.labels()["versions"][0]["author"] == "<i>sex & ref"


def test_each_key_answers_for_one_slice_and_only_for_the_one_on_screen(ann, page, pool):
    pool.holds()
    empty = ann.start()
    ann.stroke((0.5, 0.5))
    ann.press("x")
    assert ann.slice == empty, "X only clears"
    ann.press("Enter")
    skipped = ann.slice
    ann.press("s")
    held = ann.slice
    ann.press("ArrowDown" if held == 0 else "ArrowUp")
    ann.reads("Looking at slice")
    ann.stroke((0.5, 0.5))
    ann.press("Enter")  # only comes back from the neighbour
    assert ann.slice == held
    for _ in range(3):
        page.keyboard.down("Enter")
        ann.wait()
    page.keyboard.up("Enter")
    ann.reads("All answers saved")
    labels = pool.labels()
    assert (labels["confirmed"], labels["skipped"]) == (sorted([empty, held]), [skipped])
    assert not pool.final().any()


def test_a_double_click_answers_one_slice(ann, page, pool):
    pool.holds(dim_noise((*SHAPE[:2], 8)))
    accepted = ann.start()
    page.get_by_role("button", name="Accept").dblclick()
    skipped = ann.slice
    page.get_by_role("button", name="Skip for good").dblclick(delay=100)
    entered = ann.slice
    page.evaluate("""async () => {
        const press = () => document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter", bubbles: true }));
        press();
        while (!document.querySelector("#placeholder").hidden) await new Promise(requestAnimationFrame);
        press();
    }""")
    ann.wait()
    ann.reads("All answers saved")
    assert (pool.labels()["confirmed"], pool.labels()["skipped"]) == (sorted([accepted, entered]), [skipped])


def test_back_goes_several_slices_also_after_a_reload(ann, page, pool):
    pool.holds()
    first = ann.start()
    ann.stroke((0.2, 0.2))
    ann.press("Enter")
    second = ann.slice
    ann.accept()
    third = ann.slice
    page.reload()
    assert ann.slice == third
    ann.press("Backspace")
    assert ann.slice == second
    ann.press("Backspace")
    assert ann.slice == first
    ann.stroke((0.8, 0.8))
    ann.accept()
    assert ndimage.label(pool.final()[:, :, first])[1] == 2
    assert not ann.dialog.count(), "nobody is in conflict with themselves"


def test_an_answer_can_cover_only_a_box(ann, pool, server):
    pool.holds()
    server.put(pool.name, np.full(SHAPE, 2, np.uint8), AFFINE, slices=[3])
    ann.start(pool.name, 3)
    ann.press("o")
    ann.stroke((0.25, 0.25), (0.5, 0.75))
    ann.reads("Only the box is answered")
    ann.press("x", "f")
    ann.stroke((0.4, 0.4))
    ann.stroke((0.9, 0.9))
    ann.page.reload()
    ann.reads("Only the box is answered")
    ann.accept()
    on_screen = np.full(SHAPE[1::-1], 2)
    on_screen[8:24, 10:20] = 1
    assert np.array_equal(pool.final()[:, :, 3], on_screen.T[::-1, ::-1])
    assert pool.history(3)[0]["region"] == [10, 8, 20, 24]


def test_a_reload_resumes_work_although_the_page_before_seems_to_be_open_still(ann, page, pool):
    pool.holds()
    page.add_init_script("""
        addEventListener("pagehide", (event) => event.stopImmediatePropagation());
        const request = navigator.locks.request.bind(navigator.locks);
        navigator.locks.request = (name, ...rest) => ((sessionStorage.locks += ` ${name}`), request(name, ...rest));
        navigator.locks.query = async () => ({ held: sessionStorage.locks.split(" ").map((name) => ({ name })) });
    """)
    ann.start(pool.name, 3)
    ann.stroke((0.4, 0.4), (0.6, 0.6))
    page.reload()
    ann.wait()
    ann.accept()
    assert pool.final()[:, :, 3].any()


def test_a_dicom_ct_opens_in_its_own_window_under_a_title_without_the_patient(ann, page, server):
    for old in server.studies.iterdir():
        old.unlink()
    voxels = dim_noise() - 200
    voxels[:8] = -3024
    header = {"Modality": "CT", "WindowCenter": [50, -600], "WindowWidth": [350, 1500], "SeriesNumber": 7}
    header |= {"BodyPartExamined": "LIVER", "SeriesDescription": PATIENT, "uid": "1.2.3.4.5.98765432"}
    write_series(server.studies, voxels, AFFINE, **header)
    assert ann.start("1.2.3.4.5.98765432", 2) == 2
    assert page.locator("#title").inner_text() == "CT liver, series 7 (…765432) · slice 2"

    def window():
        return [page.get_by_label(name).input_value() for name in ("Width", "Level")]

    def brightness():
        pixels = ann.canvas()
        return np.median(pixels[pixels[..., 3] == 255, 0])

    assert (window(), brightness()) == (["350", "50"], pytest.approx(255 * (125 - 20) / 350, abs=12))
    page.locator("#preset").select_option("Lung")
    ann.press("Enter")
    assert ann.slice != 2
    assert (window(), brightness()) == (["1500", "-600"], pytest.approx(255 * (1350 - 20) / 1500, abs=6))


def test_every_control_is_in_sight_on_a_small_laptop(new_page, pool):
    pool.holds()
    Annotator(page := new_page(viewport={"width": 1366, "height": 650})).start()
    assert not page.evaluate(OUT_OF_SIGHT, "body")


def test_a_tablet_shows_every_control_and_a_phone_undo_and_the_whole_name(new_page, pool):
    pool.holds(name="patient_0042_arterial_phase")
    person = Annotator(page := new_page(viewport={"width": 768, "height": 1024}, has_touch=True))
    page.goto(f"/nextslice/case/?case={pool.name}")
    person.is_in("drawing")
    assert not page.evaluate(OUT_OF_SIGHT, "body")
    page.set_viewport_size({"width": 375, "height": 667})
    assert not page.evaluate(OUT_OF_SIGHT, "#undoing")
    assert page.locator("#title").evaluate("title => title.scrollWidth <= title.clientWidth && title.clientWidth > 300")


def test_a_slice_that_cannot_be_shown_says_why_and_can_be_left(ann, page, pool):
    pool.holds()
    page.goto(f"/nextslice/label/?image={pool.name}&slice=99")
    ann.reads("There is no slice 99")
    ann.press("Enter", "x", "s", "Escape")
    assert ann.slice in range(SHAPE[2])
    assert pool.labels()["versions"] == []
