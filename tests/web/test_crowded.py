"""Only a part of a crowded frame is asked for."""

import numpy as np
import PIL.Image
import pytest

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
    PIL.Image.fromarray(CELLS.astype(np.uint8)).save(folder / "cells.png")
    with Server(folder, QUICK | {"labels": "cell", "auto_train": False}, fork=True) as own:
        yield own


def test_the_page_zooms_in_on_the_box_and_answers_for_it_alone(ann, page, server):
    assert server.put("0", (server.folder / "cells.png").read_bytes(), name="cells.png", slices=[0]).is_success
    ann.start()
    ann.reads("Only the box is asked for")
    assert (ann.canvas()[..., 3] == 255).mean() > 0.5
    page.locator("#size").fill("100")
    page.locator("#size").blur()
    page.locator("#viewport").click()
    ann.accept()
    query = {"image": "1", "index": 0}
    [version] = eventually(lambda: server.http.get("/nextslice/api/history", params=query).json()["versions"])
    (left, top, right, bottom), mask = version["region"], server.final("1")[:, :, 0].T
    assert right <= 136
    assert mask.sum() == mask[top:bottom, left:right].sum() > 0.8 * (right - left) * (bottom - top)
    assert mask.sum() < 0.25 * mask.size
