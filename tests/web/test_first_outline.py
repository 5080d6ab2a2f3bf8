"""The quick model's first outline reaches the slice that is already on screen."""

import pytest

from tests import needs
from tests.helpers import eventually
from tests.quick_frames import DINO, blot, dice, write_blots
from tests.servers import Server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    needs.weights(DINO)
    folder = tmp_path_factory.mktemp("outline")
    write_blots(folder / "images", 3)
    conf = {"labels": "blot", "auto_train": False, "sam": False, "threads": 1, "draw_map": False}
    with Server(folder, conf, fork=True) as own:
        yield own


def test_the_second_slice_gets_an_outline_that_enter_confirms(ann, page, server):
    ann.start()
    first = page.locator("#title").inner_text()
    rows, columns = blot(int(first)).nonzero()
    page.locator("#size").fill(str(int(rows.max() - rows.min())))
    page.locator("#size").blur()
    ann.stroke(((columns.mean() + 0.5) / 96, (rows.mean() + 0.5) / 96))
    ann.accept()
    second = eventually(lambda: (title := page.locator("#title").inner_text()) != first and title)
    ann.wait()
    eventually(lambda: ann.canvas(".ns-mask")[..., 3].any())
    ann.accept()
    query = {"image": second, "index": 0}
    eventually(lambda: server.http.get("/nextslice/api/history", params=query).json()["versions"])
    assert dice(server.final(second)[:, :, 0].T, blot(int(second))) > 0.7
