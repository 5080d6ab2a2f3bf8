"""What is signed in the case view is what the page held."""

import numpy as np
import pytest

from tests.helpers import AFFINE, eventually
from tests.pool import SHAPE


def block(*slices, left=8):
    mask = np.zeros(SHAPE, np.uint8)
    mask[left : left + 12, 6:26, list(slices)] = 1
    return mask


@pytest.fixture
def case(ann, page, pool, server):
    """Open on slice 2, which is interpolated between a colleague's two labels."""
    pool.holds()
    server.put(pool.name, block(1, 3), AFFINE, slices=[1, 3], client_id="bo")
    page.goto(f"/nextslice/case/?case={pool.name}&slice=2")
    ann.reads("Slice 2 ·")
    ann.finest_brush()
    return pool


def unseen(ann):
    ann.press("g")
    ann.dialog.wait_for()
    return [int(text) for text in ann.dialog.locator(".slice-buttons button").all_inner_texts()]


def test_every_unseen_slice_is_listed_and_cancel_changes_nothing(ann, page, case, server):
    ann.stroke((0.1, 0.1))
    ann.press("m", "ArrowUp")
    ann.reads("Slice 1 ·")
    versions = case.labels()["versions"]
    assert unseen(ann) == [0, 1, 3, 4], "confirmed, empty and hidden ones too"
    ann.click("Go to slice 3")
    ann.reads("Slice 3 ·")
    ann.canvas()
    assert unseen(ann) == [0, 1, 4]
    ann.click("Cancel")
    assert case.labels()["versions"] == versions
    ann.is_in("drawing")
    assert page.get_by_role("button", name="Undo").is_enabled()

    ann.press("Home")
    ann.reads("Slice 0 ·")
    server.put(case.name, block(3, left=9), AFFINE, slices=[3], client_id="bo")
    assert unseen(ann) == [1, 3, 4]
    ann.click("Sign")
    ann.reads(f"Signed {case.name}")
    assert len(case.labels()["versions"]) == len(versions) + 2
    assert case.final()[35:37, 28:30, 2].any(), "the stroke"


def test_after_undo_the_screen_shows_the_colleagues_label_that_is_signed(ann, case, server):
    before = ann.canvas(".ns-mask")
    ann.stroke((0.1, 0.1))
    server.put(case.name, block(2, left=20), AFFINE, slices=[2], client_id="bo")
    ann.is_in("conflict")
    ann.press("Control+z")
    ann.is_in("drawing")
    assert np.nonzero(ann.canvas(".ns-mask"))[1].mean() < np.nonzero(before)[1].mean() - 50
    ann.press("g")
    ann.click("Sign")
    ann.reads(f"Signed {case.name}")
    assert np.array_equal(case.final()[:, :, 2], block(2, left=20)[:, :, 2])


@pytest.mark.parametrize(("choice", "is_mine"), [("Use this one", True), ("Keep the current label", False)])
def test_a_conflict_is_settled_before_the_case_is_signed(ann, case, server, choice, is_mine):
    ann.stroke((0.1, 0.1))
    server.put(case.name, block(2, left=20), AFFINE, slices=[2], client_id="bo")
    ann.press("g")
    ann.reads("Two answers for")
    assert ann.dialog.count() == 1
    ann.click(choice)
    ann.is_in("drawing")
    ann.press("g")
    ann.click("Sign")
    ann.reads(f"Signed {case.name}")
    signed = case.final()[:, :, 2]
    assert (signed[35:37, 28:30].any(), signed[10, 10], signed[25, 10]) == (is_mine, is_mine, not is_mine)


def test_a_box_stays_a_box_in_the_case_view_and_under_a_signature(ann, case):
    ann.press("o")
    ann.stroke((0.0, 0.0), (0.25, 0.25))
    ann.accept()
    ann.turn_to(2)
    ann.reads("Slice 2 · drawn · only the box")
    ann.press("b")
    ann.stroke((0.1, 0.1))
    ann.press("g")
    ann.reads("Only a box is answered on slice 2")
    ann.click("Sign")
    ann.reads(f"Signed {case.name}")
    box = [0, 0, 10, 8]
    assert [(each["kind"], each["region"]) for each in case.history(2)] == [
        ("sign", None),
        ("answer", box),
        ("answer", box),
    ]
    assert case.final()[35:37, 28:30, 2].any(), "the stroke"


def test_only_the_signer_or_a_reviewer_is_offered_to_reopen(ann, bob, case):
    def as_annotator(route):
        reply = route.fetch()
        route.fulfill(response=reply, body=reply.text().replace('data-rights="review admin"', 'data-rights=""'))

    ann.press("g")
    ann.click("Sign")
    eventually(lambda: case.labels()["versions"][-1]["kind"] == "sign")
    for person, count in [(ann, 1), (bob, 0)]:
        person.page.route("**/case/?*", as_annotator)
        person.page.goto(f"/nextslice/case/?case={case.name}")
        person.is_in("viewing")
        assert person.page.get_by_role("button", name="Reopen").count() == count
