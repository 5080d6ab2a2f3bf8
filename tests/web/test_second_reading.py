"""A second reading, from the first answer to a reviewer's choice."""

import numpy as np
import pytest

from tests.helpers import eventually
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
    eventually(lambda: "Second, by bob\t<b>lower" in page.locator("#settled").inner_text())
    assert pool.final_picture()[28:].any()
    assert not pool.final_picture()[:20].any()
