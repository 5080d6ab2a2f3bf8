"""The dashboard, in Chromium."""

import io

import numpy as np
import PIL.Image
import pytest
from scipy import ndimage

from nextslice.demo.phantoms import write_phantoms
from tests.helpers import AFFINE, drawn, eventually
from tests.pool import SHAPE
from tests.servers import preview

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


def test_a_draft_is_accepted_or_discarded_as_it_was_seen(page, pool, server):
    pool.holds(name=MARKUP)
    first = server.put(pool.name, drawn(0, 1, 2, shape=SHAPE), AFFINE, slices=[0], client_id="<b>a").json()["version"]
    page.goto("/nextslice/")
    page.locator("#drafts .card", has_text="slice 1").get_by_role("button", name="Accept").click()
    page.locator("#drafts .card", has_text="slice 1").wait_for(state="detached")
    page.locator("#drafts .card", has_text=f"{MARKUP} · slice 2").get_by_role("button", name="Discard").click()
    page.locator("#drafts").wait_for(state="hidden")
    assert np.array_equal(pool.final(), drawn(0, 1, shape=SHAPE))
    assert sorted(page.locator("#authors span").all_inner_texts()) == ["<b>a", "browser"]
    assert np.array_equal(server.final(pool.name, version=first), drawn(0, 1, 2, shape=SHAPE))

    server.put(pool.name, drawn(2, value=2, shape=SHAPE), AFFINE, slices=[])
    stale = {"image": pool.name, "slice": 2, "version": first}
    assert server.http.post("/datastore/label/draft/accept", params=stale).status_code == 409


@pytest.fixture(scope="module")
def mislabelled(server):
    """Phantoms after two rounds, in which one label lies beside its organ. Gives that slice."""
    for old in server.studies.iterdir():
        old.unlink()
    write_phantoms(server.folder, 6)
    eventually(lambda: server.client.status().total_slices > 50)
    for names in (["phantom_01", "phantom_02"], ["phantom_03"]):
        for name in names:
            mask, affine = server.truth(name)
            middle = int(mask.sum(axis=(0, 1)).argmax())
            if name == "phantom_03":
                mask[:, :, middle] = np.roll(mask[:, :, middle], 16, axis=0)
            server.put(name, mask, affine, slices="all", client_id="simulated annotator")
        server.client.call("POST", "/train/?run_sync=true")
    return f"phantom_03 · slice {middle}"


def test_a_trained_study_shows_its_dice_its_queue_and_the_wrong_label(page, server, mislabelled):
    page.goto("/nextslice/")
    page.locator("#curve .point").wait_for()
    assert page.locator("#dice").inner_text() == f"{server.client.status().advice.estimated_dice:.2f}"
    assert page.locator("#suspects strong").first.inner_text() == mislabelled

    card = server.http.get("/nextslice/api/overview").json()["queue"]["first"][0]
    assert card["reason"] in page.locator("#queue .card").first.inner_text()
    page.locator("#queue img").first.scroll_into_view_if_needed()
    eventually(lambda: page.locator("#queue img").first.evaluate("image => image.naturalWidth"))
    assert (
        0 < (preview(server, card, "uncertainty")[..., 0] > preview(server, card, "image")[..., 0] + 40.0).mean() < 0.5
    )

    page.locator("#suspects a").first.click()
    page.get_by_text("This slice has a label").wait_for()
    assert page.locator("#title").inner_text() == mislabelled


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
