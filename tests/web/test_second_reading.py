"""A second reading, from the first answer to a reviewer's choice."""

import io
import json

import numpy as np
import PIL.Image
import pytest

from tests.pool import dim_noise
from tests.servers import QUICK, Server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("readings")
    (folder / "images").mkdir()
    with Server(folder, QUICK | {"auto_train": False, "second_reading": 1}, fork=True) as own:
        yield own


def test_a_colleague_reads_blind_and_a_reviewer_settles_the_difference(ann, bob, page, pool):
    pool.holds((dim_noise((40, 40)) // 2).astype(np.uint8), suffix=".png")
    ann.start()
    ann.stroke((0.2, 0.2), (0.8, 0.2))
    ann.accept()
    ann.reads("Nothing is left to label")
    first = pool.final_picture()

    bob.start()
    assert not bob.canvas(".ns-mask")[..., 3].any()
    assert bob.page.get_by_role("button", name="History").is_disabled()
    bob.stroke((0.2, 0.8), (0.8, 0.8))
    bob.accept()

    page.goto("/nextslice/readings/")
    ann.reads("Second reading by bob")
    assert np.array_equal(pool.final_picture(), first)
    assert page.locator("#agreement tbody tr").last.inner_text().split() == ["ann", "bob", "1", "0.00"]
    ann.click("Use the second")
    page.get_by_label("Comment").fill("<b>lower")
    ann.click("Settle", click_count=2)
    ann.reads("ann took the second reading")
    assert "<b>lower" in page.locator("#settled").inner_text()
    assert pool.final_picture()[28:].any()
    assert not pool.final_picture()[:20].any()


def outlined(page, section):
    """For each picture in a section, the quarters of the slice that have an outline, from the top left."""
    found = []
    for image in page.locator(f"{section} img").all()[:2]:
        colours = np.asarray(PIL.Image.open(io.BytesIO(page.request.get(image.get_attribute("src")).body())))
        is_coloured = np.ptp(colours, axis=2) > 20
        found.append(np.flatnonzero(is_coloured.reshape(2, 160, 2, 160).any(axis=(1, 3))).tolist())
    return found


def test_each_row_shows_the_two_masks_that_its_dice_compares(ann, page, pool, server):
    def answer(author, image, quarters, **more):
        picture = np.zeros((40, 40), np.uint8)
        for quarter in quarters:
            top, left = 20 * np.array(divmod(quarter, 2)) + 5
            picture[top : top + 10, left : left + 10] = 1
        slices = [{"index": 0, "base": 10**6, **more}]
        params = {"id": f"{author} {quarters}", "author": author, "image": image, "classes": ids, "slices": slices}
        form = {"params": json.dumps(params)}
        server.client.call("POST", "/nextslice/api/answer", data=form, files={"pixels": picture.tobytes()})

    ids = [each["id"] for each in server.http.get("/nextslice/api/classes").json()["classes"]]
    pool.holds((dim_noise((40, 40)) // 2).astype(np.uint8), suffix=".png")
    answer("cy", pool.name, [0, 2])
    blind = server.http.post("/nextslice/api/next", json={"author": "bob"}).json()["id"]
    answer("bob", blind, [1], region=[0, 0, 40, 20])

    page.goto("/nextslice/readings/")
    ann.reads("Label by cy")
    assert outlined(page, "#differences") == [[0], [1]]
    ann.click("Use the second")
    ann.click("Settle")
    ann.reads("ann took the second reading")
    answer("dee", pool.name, [0, 1])
    page.reload()
    ann.reads("Label by cy")
    assert outlined(page, "#settled") == [[0], [1]]
