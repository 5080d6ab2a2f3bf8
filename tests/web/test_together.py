"""Several people on one study: leases, conflicts, drafts and a slice's history."""

import numpy as np
import pytest

from tests.helpers import AFFINE, drawn, eventually
from tests.pool import SHAPE, dim_noise
from tests.web.annotator import Annotator, pixels_of


def painted_sides(annotator):
    """For the dialog's two pictures, whether the mask lies on the left of the slice."""
    annotator.dialog.locator("figure button").first.wait_for()
    sides = []
    for canvas in annotator.dialog.locator("canvas").all():
        pixels = pixels_of(canvas.evaluate("canvas => canvas.toDataURL()")).astype(int)
        sides.append(np.nonzero(pixels[..., 1] - pixels[..., 0] > 25)[1].mean() < pixels.shape[1] / 2)
    return sides


@pytest.mark.parametrize(("choice", "winner"), [("Use this one", "ann"), ("Keep the current label", "bob")])
def test_two_answers_for_one_slice_are_both_shown_and_the_later_person_chooses(ann, bob, pool, choice, winner):
    pool.holds()
    index = ann.start()
    bob.start(pool.name, index)
    bob.stroke((0.8, 0.5))
    bob.accept()
    by_bob = pool.final()
    ann.stroke((0.2, 0.5))
    ann.press("Enter")
    ann.reads("Two answers for")
    assert painted_sides(ann) == [False, True]
    ann.press("Enter", "s")  # keys rest under the dialog
    assert np.array_equal(pool.final(), by_bob)

    ann.click(choice, click_count=2)
    eventually(lambda: not any(version["is_open"] for version in pool.history(index)))
    assert np.array_equal(pool.final(), by_bob) == (winner == "bob")
    assert (pool.labels()["confirmed"], pool.labels()["skipped"]) == ([index], [])
    assert ann.page.get_by_role("button", name="Undo").is_disabled(), "the second click painted nothing"


def test_a_conflict_that_is_put_off_waits_on_the_dashboard(ann, page, pool, server):
    pool.holds()
    ann.start(pool.name, 3)
    server.put(pool.name, drawn(3, shape=SHAPE), AFFINE, slices=[3])
    ann.accept()
    ann.click("Close")
    page.goto("/nextslice/")
    page.locator("#conflicts .card a").click()
    ann.click("Use this one")
    eventually(lambda: not pool.final().any())
    ann.wait()
    assert not ann.canvas(".ns-mask").any()


def test_an_earlier_version_is_seen_and_restored(ann, pool, server):
    pool.holds()
    first = drawn(1, 2, shape=SHAPE)
    for author, mask in (("early", first), ("middle", first[:, ::-1]), ("late", first[::-1])):
        server.put(pool.name, mask, AFFINE, slices=[1, 2], client_id=author)
    ann.start(pool.name, 2)
    ann.press("h")
    ann.dialog.get_by_role("button", name="early").click()
    ann.dialog.locator("figcaption", has_text="early").wait_for()
    assert painted_sides(ann) == [True, False]
    ann.click("Restore")
    eventually(lambda: np.array_equal(pool.final()[:, :, 2], first[:, :, 2]))
    assert np.array_equal(pool.final()[:, :, 1], first[::-1, :, 1]), "only that slice"

    ann.stroke((0.5, 0.5))
    ann.accept()
    assert (pool.final()[:, :, 2] >= first[:, :, 2]).all()
    assert [version["kind"] for version in pool.history(2)[:2]] == ["answer", "restore"]


def test_a_draft_opens_beside_the_label_that_it_would_replace(ann, pool, server):
    pool.holds()
    label = drawn(2, shape=SHAPE)
    server.put(pool.name, label, AFFINE, slices=[2])
    server.put(pool.name, label[::-1], AFFINE, slices=[])
    ann.start(pool.name, 2)
    ann.reads("Draft of")
    assert painted_sides(ann) == [False, True]
    ann.click("Use this one")
    eventually(lambda: np.array_equal(pool.final(), label[::-1]))


def test_looking_leases_one_slice_drawing_renews_it_and_closing_frees_it(ann, page, pool, server):
    def lease():
        return server.http.get("/nextslice/api/sample", params={"image": request}).json()["lease_seconds"]

    pool.holds(dim_noise((*SHAPE[:2], 3)))
    with page.expect_response("**/api/open") as opened:
        ann.start(pool.name, 1)
    request = opened.value.json()["id"]
    assert {server.client.next_sample("random").slices[0] for _ in range(2)} == {0, 2}
    assert lease() <= 120
    ann.stroke((0.5, 0.5))
    eventually(lambda: lease() > 600)
    ann.press("Control+z")
    page.goto("/nextslice/")
    eventually(lambda: lease() == 0)


def test_slices_that_were_left_can_be_taken_back_but_not_from_someone_else(ann, bob, pool):
    pool.holds(dim_noise((*SHAPE[:2], 2)))
    ann.start()
    ann.press("Escape")
    assert ann.slice in (0, 1)
    ann.press("Escape")
    ann.reads("You left 2 slices unanswered")
    bob.page.goto("/nextslice/label/")
    bob.reads("The other slices are with annotators")
    assert not bob.page.get_by_role("button", name="Take them back").count()
    bob.page.close()
    ann.click("Take them back")
    assert ann.slice in (0, 1)


def test_someone_who_returns_to_a_slice_is_told_who_has_it(ann, bob, page, pool):
    pool.holds(dim_noise((*SHAPE[:2], 1)))
    ann.start()
    page.goto("/nextslice/")
    bob.start()
    page.go_back()
    ann.reads("bob has this slice now")
    bob.page.goto("/nextslice/")
    page.locator("#holder").wait_for(state="hidden")


@pytest.mark.parametrize("path", ["label/", "case/"])
def test_a_second_tab_is_told_of_the_first_and_closing_it_frees_nothing(ann, bob, page, pool, path):
    def second_tab():
        tab = Annotator(page.context.new_page())
        tab.page.goto(page.url)
        tab.reads("open in another tab")
        return tab

    pool.holds(dim_noise((*SHAPE[:2], 1)))
    page.goto(f"/nextslice/{path}")
    ann.is_in("drawing")
    page.reload()
    ann.is_in("drawing")
    second_tab().page.goto("/nextslice/status")
    bob.page.goto(f"/nextslice/{path}")
    bob.is_in("idle")
    assert page.locator("#holder").is_hidden(), "a reload is no other tab"
    bob.page.close()

    tab = second_tab()
    tab.click("Continue here")
    tab.page.locator("#holder").wait_for(state="hidden")
