"""This file's name sorts last: once the shared server has a model, no mask starts blank."""

import io
import re

import numpy as np
import PIL.Image
import pytest
from scipy import ndimage

from nextslice.cli.demo.phantoms import write_phantoms
from tests.helpers import eventually, save
from tests.pool import dim_noise
from tests.servers import preview

DRAWN_POINTS = "new Set(document.querySelector('#map').data?.flatMap((trace) => trace.customdata)).size"


def picture_in(card, without=""):
    address = card.locator("img").first.get_attribute("src").replace(without, "")
    return np.asarray(PIL.Image.open(io.BytesIO(card.page.request.get(address).body())))


@pytest.fixture(scope="module")
def phantoms(server):
    for old in server.studies.iterdir():
        old.unlink()
    write_phantoms(server.folder, 6)
    eventually(lambda: server.client.status().total_slices > 50)


@pytest.fixture(scope="module")
def mislabelled(server, phantoms):
    """Phantoms after two rounds, in which one label lies beside its organ. Gives that slice."""
    for names in (["phantom_01", "phantom_02"], ["phantom_03", "phantom_04", "phantom_05"]):
        for name in names:
            mask, affine = server.truth(name)
            if name == "phantom_03":
                middle = int(mask.sum(axis=(0, 1)).argmax())
                mask[:, :, middle] = np.roll(mask[:, :, middle], 16, axis=0)
            server.put(name, mask, affine, slices="all", client_id="simulated annotator")
        server.client.call("POST", "/train/?run_sync=true")
    return f"phantom_03 · slice {middle}"


@pytest.fixture(autouse=True)
def case_is_free(server):
    """A closed page keeps its case, whose slices are then asked of nobody. This is the only one with open slices."""
    server.http.post("/nextslice/api/free-case", json={"author": "ann", "image": "phantom_06"})


def test_the_first_model_leaves_an_open_case_as_it_is(ann, page, server, request):
    """It comes first, while there is no model."""
    request.getfixturevalue("phantoms")
    page.goto("/nextslice/case/?case=phantom_06")
    ann.reads("unlabelled")
    request.getfixturevalue("mislabelled")
    ann.reads("A model has come since this case was opened")
    ann.press("g")
    ann.click("Cancel")
    ann.reads("unlabelled")
    assert not ann.canvas(".ns-mask").any()
    page.reload()
    ann.reads("· predicted")


def test_a_trained_study_shows_its_dice_its_queue_and_the_wrong_label(page, server, mislabelled):
    page.goto("/nextslice/")
    page.locator("#curve .point").wait_for()
    assert page.locator("#dice").inner_text() == f"{server.client.status().advice.estimated_dice:.2f}"
    assert "80% range" in page.locator("#range").inner_text()
    assert page.locator("#by-class tbody td:first-child").all_inner_texts() == ["organ", "lésion <b>\\n"]
    assert "trained from scratch, as the settings say" in page.locator("#choices").inner_text()
    suspect = page.locator("#suspects .card", has=page.get_by_text(mislabelled, exact=True))
    assert suspect.locator("img").count() == 1
    both = picture_in(suspect)
    label = picture_in(suspect, without="&under=prediction")
    is_filled = (both != label).any(axis=2)
    is_inside_label = ndimage.binary_fill_holes(np.ptp(label, axis=2) > 20)
    assert is_filled.any()
    assert is_filled[is_inside_label].mean() < 0.5

    card = server.http.get("/nextslice/api/overview").json()["queue"]["first"][0]
    assert card["reason"] in page.locator("#queue .card").first.inner_text()
    page.locator("#queue img").first.scroll_into_view_if_needed()
    eventually(lambda: page.locator("#queue img").first.evaluate("image => image.naturalWidth"))
    assert (
        0 < (preview(server, card, "uncertainty")[..., 0] > preview(server, card, "image")[..., 0] + 40.0).mean() < 0.5
    )
    on_card = picture_in(page.locator("#queue .card").first, without="&under=uncertainty")
    assert np.array_equal(on_card, preview(server, card, "shown"))

    suspect.locator("a").click()
    page.get_by_text("This slice has a label").wait_for()
    assert page.locator("#title").inner_text() == mislabelled


def test_in_a_case_a_key_finds_the_doubt_and_one_action_ends_a_structure_or_removes_it(ann, page, server, mislabelled):
    """It comes before the tests that answer requests, whose labels in this case would block both actions."""

    def view():
        return server.http.get("/nextslice/api/case?image=phantom_06").json()

    before = view()
    page.goto("/nextslice/case/?case=phantom_06")
    ann.reads(f"Slice {before['doubtful'][0]} · predicted · the most doubtful")
    ann.press("d")
    ann.reads(f"Slice {before['doubtful'][1]} ·")
    page.goto(f"/nextslice/case/?case=phantom_06&slice={np.argmax(before['areas'])}")
    ann.press("l")
    ann.reads("Removed organ from")
    assert 0 < view()["ml"][0] < 0.8 * before["ml"][0]
    ann.press("Control+z")
    ann.reads("Put the removed part of organ back")
    assert view()["edition"] == before["edition"]

    ann.wait()
    predicted = ann.canvas(".ns-mask")[..., 3]
    ann.press("b")
    ann.stroke((0.03, 0.03))
    ann.press("i")
    depth = ndimage.distance_transform_edt(predicted)
    y, x = np.unravel_index(depth.argmax(), depth.shape)
    page.locator("#viewport").click(position={"x": int(x), "y": int(y)})
    ann.reads("Removed an island from")
    assert sum(view()["ml"]) < sum(before["ml"])
    assert view()["origins"] == {}, "nothing is confirmed"
    ann.wait()
    shown = ann.canvas(".ns-mask")[..., 3]
    assert (shown[y, x], shown[predicted == 0].any()) == (0, True), "the island has gone, and the stroke stays"
    ann.press("Control+z")
    ann.reads("Put the removed part")
    ann.reads("edited, not confirmed yet")
    assert ann.canvas(".ns-mask")[y, x, 3]


def test_hovering_on_the_map_shows_a_queued_slice_and_a_click_opens_it(page, mislabelled):
    def marks(colour):
        pixels = np.asarray(PIL.Image.open(io.BytesIO(page.locator("#map").screenshot())))[..., :3]
        return (np.abs(pixels - np.array(colour)) < 8).all(axis=2)

    page.goto("/nextslice/")
    eventually(lambda: marks((77, 228, 121)).any())
    before = page.locator("#map").screenshot()
    page.get_by_label("Colour by").select_option("cluster")
    eventually(lambda: page.locator("#map").screenshot() != before)

    depth, box = ndimage.distance_transform_edt(marks((255, 110, 199))), page.locator("#map").bounding_box()
    y, x = np.unravel_index(depth.argmax(), depth.shape)
    page.mouse.move(box["x"] + x, box["y"] + y)
    eventually(lambda: page.locator("#peek img").evaluate("image => image.naturalWidth"))
    title = page.locator("#peek figcaption").inner_text().partition("\n")[0]
    assert title in page.locator("#queue strong").all_inner_texts()
    page.mouse.click(box["x"] + x, box["y"] + y)
    page.get_by_text("You opened this slice").wait_for()
    assert page.locator("#title").inner_text() == title


def test_the_map_counts_what_it_draws_and_accounts_for_the_rest_of_the_pool(page, server, mislabelled):
    def check():
        total = server.client.status().total_slices
        page.get_by_text(f"of the pool's {total} slices").wait_for()
        eventually(lambda: page.evaluate(DRAWN_POINTS))
        text = page.locator("#map-note").inner_text()
        drawn, _, *absent = map(int, re.findall(r"\d+", text.replace("All", str(total))))
        eventually(lambda: page.evaluate(DRAWN_POINTS) == drawn, 10)
        assert drawn + sum(absent) == total
        return drawn

    page.goto("/nextslice/")
    at_first = check()
    mapped = server.studies / "phantom_01.nii.gz"
    slices = server.truth("phantom_01")[0].shape[2]
    mapped.rename(server.folder / mapped.name)
    late = save(server.studies / "late.nii.gz", dim_noise())
    server.http.get("/datastore/image/info?image=none")
    assert check() == at_first - slices
    assert "Not drawn" in page.locator("#map-note").inner_text()
    late.unlink()
    (server.folder / mapped.name).rename(mapped)
    server.http.get("/datastore/image/info?image=none")
    assert check() == at_first


def test_up_next_keeps_to_the_studys_strategy_whatever_was_asked_for_last(server, mislabelled):
    server.client.call("POST", "/nextslice/api/next", json={"author": "bo", "strategy": "random"})
    queue = server.http.get("/nextslice/api/overview").json()["queue"]["first"]
    server.client.call("POST", "/nextslice/api/take-back", json={"author": "bo"})
    assert {card["strategy"] for card in queue} == {server.client.status().strategy} != {"random"}


def test_a_slice_that_is_corrected_from_up_next_does_not_come_back(ann, page, server, mislabelled):
    page.goto("/nextslice/")
    page.locator("#queue a").first.click()
    ann.stroke((0.1, 0.1))
    first = page.locator("#title").inner_text()
    for _ in range(3):
        ann.press("Enter")
        ann.wait()
        assert page.locator("#title").inner_text() != first


def test_slices_that_were_loaded_before_the_first_model_get_its_prediction(ann, page, server, mislabelled):
    """The page is shown the study as it was without a model, until the next slices are loaded."""
    masks = []

    def blank(route):
        masks.append(reply := route.fetch())
        headers = {name: reply.headers[name] for name in ("x-labels-version", "x-classes-revision")}
        route.fulfill(body=bytes(len(reply.body())), headers=headers)

    page.route("**/api/mask?*", blank, times=3)
    page.route("**/nextslice/status?*", lambda route: route.fulfill(json=route.fetch().json() | {"round": 0}))
    ann.start()
    eventually(lambda: page.wait_for_timeout(50) or len(masks) == 3)
    with page.expect_response("**/api/mask?*"):
        page.unroute("**/nextslice/status?*")
    ann.press("Escape")
    place = {"index": ann.slice, "image": page.locator("#title").inner_text().split(" · ")[0]}
    ann.accept()
    [answer] = server.http.get("/nextslice/api/history", params=place).json()["versions"]
    assert answer["origin"] == "accepted"
