"""The dashboard, in Chromium."""

import numpy as np

from tests.helpers import AFFINE, drawn, eventually
from tests.pool import SHAPE

MARKUP = "<img src=x onerror=alert(1)>"


def test_an_empty_study_says_what_to_do_and_names_stay_text(page, pool, server):
    pool.holds()
    (server.studies / f"{pool.name}.nii.gz").unlink()
    (server.studies / f"{MARKUP}.nii").write_bytes(b"junk")
    page.goto("/")
    page.get_by_text("There are no images yet").wait_for()
    assert page.locator("#skipped td").all_inner_texts()[0] == f"{MARKUP}.nii"
    assert not page.locator("#skipped img, header b").count()

    page.route("**/overview", lambda route: route.abort())
    page.get_by_text("The server does not answer").wait_for()
    page.unroute_all()
    page.locator("#offline").wait_for(state="hidden")


def test_a_double_click_settles_one_draft_and_no_card_moves_under_the_pointer(page, pool, server):
    pool.holds(name=MARKUP)
    server.put(pool.name, drawn(0, 1, 2, 3, shape=SHAPE), AFFINE, slices=[0], client_id="<b>a")
    page.goto("/nextslice/")
    cards = page.locator("#drafts .card")
    cards.first.get_by_role("button", name="Accept").dblclick()
    page.get_by_text("Accepted", exact=True).wait_for()
    place = cards.nth(1).bounding_box()
    page.locator("#authors span", has_text="ann").wait_for()
    assert (cards.count(), cards.nth(1).bounding_box()) == (3, place)
    assert f"{MARKUP} · slice 2" in cards.nth(1).inner_text()
    cards.nth(1).get_by_role("button", name="Discard").dblclick()
    page.get_by_text("Discarded", exact=True).wait_for()
    page.mouse.move(0, 0)
    cards.nth(1).wait_for(state="detached")
    assert pool.labels()["drafts"] == [3]
    assert np.array_equal(pool.final(), drawn(0, 1, shape=SHAPE))
    assert sorted(page.locator("#authors span").all_inner_texts()) == ["<b>a", "ann"]


def test_a_picture_that_failed_is_fetched_again(page, pool, server):
    pool.holds()
    server.put(pool.name, drawn(1, shape=SHAPE), AFFINE, slices=[])
    page.route("**/preview?*", lambda route: route.fulfill(status=502))
    page.goto("/nextslice/")
    page.locator("#drafts").scroll_into_view_if_needed()
    page.locator("#drafts").get_by_alt_text("No picture yet").wait_for()
    page.unroute_all()
    eventually(lambda: page.locator("#drafts img").evaluate("image => image.naturalWidth"))
