"""The case list, the case view and second readings, in Chromium."""

import zipfile

import numpy as np
import pydicom
import pytest

from nextslice.images.dicom.rtstruct import StructureSet
from tests.dicom_files import write_series
from tests.helpers import AFFINE, eventually
from tests.pool import SHAPE, dim_noise
from tests.web.annotator import OUT_OF_SIGHT


def block(*slices, left=8):
    mask = np.zeros(SHAPE, np.uint8)
    mask[left : left + 24, 6:26, list(slices)] = 1
    return mask


@pytest.fixture
def series(server):
    for old in server.studies.iterdir():
        old.unlink()
    write_series(server.studies, dim_noise(), AFFINE, uid="1.20")
    eventually(lambda: server.http.get("/datastore/image/info?image=1.20").is_success)


def test_from_a_folder_to_a_signed_case_and_its_rtstruct(ann, page, server, series, tmp_path):
    page.goto("/")
    page.get_by_role("link", name="Cases").click()
    ann.reads("0 of 1 case signed")
    page.get_by_role("link", name="Check the worst case").click()
    ann.reads("Slice 2 · unlabelled")
    page.locator("#size").fill("20")
    page.locator("#size").blur()
    for key in ("Home", "End"):
        ann.press(key)
        ann.stroke((0.4, 0.5), (0.6, 0.5))
        ann.accept()
    ann.turn_to(2)
    assert ann.canvas(".ns-mask")[..., 3].any()
    eventually(lambda: (np.abs(ann.canvas("#section-1 canvas")[..., :3] - (77, 228, 121)) < 40).all(axis=2).any(), 20)
    assert page.evaluate(OUT_OF_SIGHT, "body") == []

    ann.press("g")
    ann.reads("You have not seen the present mask on slice")
    ann.click("Sign", click_count=2)
    ann.reads("No case is left to check")
    page.get_by_role("link", name="All cases", exact=True).click()
    ann.reads("1 of 1 case signed")
    ann.click("Download")
    page.get_by_label("Signed cases").check()
    page.get_by_label("Format").select_option("rtstruct")
    with page.expect_download() as download:
        page.wait_for_selector("html:not([data-settling])")
        ann.dialog.get_by_role("button", name="Download").click()
    zipfile.ZipFile(download.value.path()).extractall(tmp_path)
    read = StructureSet(pydicom.dcmread(tmp_path / "1.20.dcm")).drawing(
        server.image("1.20").layout.grid, server.http.get("/info/").json()["labels"]
    )
    assert np.array_equal(read.mask, server.final("1.20"))
    assert read.mask.any(axis=(0, 1)).all()
    assert ",signed,ann," in (tmp_path / "volumes.csv").read_text()


def test_a_colleagues_change_stops_a_signature_and_a_signed_case_can_be_reopened(ann, page, pool, server):
    pool.holds(name="<b>x")
    server.put(pool.name, block(0, 4), AFFINE, slices=[0, 4], client_id="bo")
    page.goto(f"/nextslice/case/?case={pool.name}&slice=1")
    ann.reads("Slice 1 ·")
    ann.press("g")
    ann.dialog.wait_for()
    server.put(pool.name, block(4, left=10), AFFINE, slices=[4], client_id="bo")
    ann.click("Sign")
    ann.reads("has changed since you saw it")
    ann.click("Cancel")
    ann.reads("The mask has changed on")
    ann.press("g")
    ann.click("Sign")
    ann.reads("Signed <b>x")

    ann.press("Backspace")
    ann.reads("Signed by ann")
    ann.stroke((0.05, 0.05))
    assert "edited" not in page.locator("#badge").inner_text()
    ann.click("Reopen")
    page.get_by_label("What needs a second look").fill("<i>the apex")
    page.keyboard.press("Enter")
    ann.reads("ann reopened it: <i>the apex")
    page.goto("/nextslice/cases/?state=needs+a+second+look")
    ann.reads("ann reopened it: <i>the apex")
    page.get_by_label("Search by name").fill("nothing like it")
    ann.reads("No case matches")
    assert not page.locator("#cases b, #cases i:not([style])").count()


def test_a_long_case_can_be_corrected_before_the_model_has_been_through_it(ann, page, pool):
    pool.holds(dim_noise((*SHAPE[:2], 70)))
    held = []
    page.route("**/api/case?*", lambda route: held.append(route))
    page.goto(f"/nextslice/case/?case={pool.name}")
    ann.reads("still going through this case")
    ann.stroke((0.3, 0.3), (0.6, 0.3))
    ann.accept()
    assert pool.labels()["confirmed"] == [35]
    ann.press("ArrowDown")
    ann.reads("Slice 36 ·")
    ann.stroke((0.3, 0.6), (0.6, 0.6))
    edited = ann.canvas(".ns-mask")

    held[0].continue_()
    page.unroute("**/api/case?*")
    ann.reads("Slice 36 · edited")
    assert np.array_equal(ann.canvas(".ns-mask"), edited)
    ann.press("g")
    ann.click("Sign")
    ann.reads("Signed")
    assert pool.final()[:, :, 36].any()
