"""Only a part of a crowded frame is asked for."""

import numpy as np
import PIL.Image
import pytest

from nextslice.images.masks.runs import to_runs
from tests.helpers import eventually
from tests.pool import dim_noise
from tests.servers import QUICK, Server

ROWS, COLUMNS = np.indices((192, 256))
CELLS = (np.hypot(ROWS % 16 - 8, COLUMNS % 16 - 8) < 5) & (COLUMNS < 128)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("crowded")
    (folder / "images").mkdir()
    for number in range(2):
        PIL.Image.fromarray((CELLS * 200 + dim_noise(CELLS.shape) // 10).astype(np.uint8)).save(
            folder / "images" / f"{number}.png"
        )
    with Server(folder, QUICK | {"labels": "cell", "auto_train": False}, fork=True) as own:
        yield own


def test_the_page_zooms_in_on_the_box_and_answers_for_it_alone(ann, page, server):
    """The second frame is loaded before the first is answered, which is what shows that frames are crowded."""
    masks = []
    page.on("requestfinished", lambda request: "/api/mask" in request.url and masks.append(request))
    ann.start()
    first = page.locator("#title").inner_text()
    second = "1" if first == "0" else "0"
    eventually(lambda: page.wait_for_timeout(20) or len(masks) == 2)
    page.route(
        "**/api/click",
        lambda route: route.fulfill(json={"mask": to_runs(CELLS.astype(np.uint8)), "message": None, "note": None}),
    )
    ann.press("a")
    ann.stroke((0.5, 0.5))
    ann.press("Enter", "b")
    ann.reads("Only the box is asked for")
    assert (ann.canvas()[..., 3] == 255).mean() > 0.5
    page.locator("#size").fill("100")
    page.locator("#size").blur()
    page.locator("#viewport").click()
    ann.accept()
    query = {"image": second, "index": 0}
    [version] = eventually(lambda: server.http.get("/nextslice/api/history", params=query).json()["versions"])
    (left, top, right, bottom), mask = version["region"], server.final(second)[:, :, 0].T
    assert right <= 136
    assert mask.sum() == mask[top:bottom, left:right].sum() > 0.8 * (right - left) * (bottom - top)
    assert mask.sum() < 0.25 * mask.size
