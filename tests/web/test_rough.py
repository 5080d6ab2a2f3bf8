"""Boxes and sheets in the annotator, with the real SAM."""

import numpy as np
import pytest

from nextslice.model.networks.hub import SAM
from nextslice.study.previews import LARGE_SIDE
from tests import needs
from tests.helpers import eventually
from tests.quick_frames import SIDE, blot, dice, write_blots
from tests.servers import Server
from tests.web.annotator import OUT_OF_SIGHT, SETTLED

QUESTION = "Right as it is? Enter. If not, drag a box."


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    needs.weights(SAM)
    folder = tmp_path_factory.mktemp("rough")
    write_blots(folder / "images", 30)
    conf = {"labels": "blot", "auto_train": False, "quick_model": False, "threads": 1, "draw_map": False}
    with Server(folder, conf, fork=True) as own:
        yield own


def title(ann):
    ann.wait()
    return ann.page.locator("#title").inner_text()


def box_and_accept(ann, *keys):
    name = title(ann)
    pixels = np.argwhere(blot(int(name)))[:, ::-1]
    ann.stroke((pixels.min(axis=0) - 1) / SIDE, (pixels.max(axis=0) + 2) / SIDE)
    ann.is_in("drawing")
    ann.press(*keys)
    ann.accept()
    eventually(lambda: title(ann) != name)
    return name


def is_rough(server, name):
    info = server.http.get("/datastore/label/info", params={"label": name}).json()
    assert info["confirmed"] == [0]
    return info["rough"] == [0]


def test_after_exact_labels_a_box_gives_a_rough_one_unless_it_is_called_exact(ann, page, server):
    ann.start()
    ann.press("a")
    ann.reads("Outline this one exactly")
    first = [box_and_accept(ann), box_and_accept(ann)]
    assert not any(is_rough(server, name) for name in first)
    page.wait_for_selector("#badge[data-kind=warning]")  # it was opened before the study had found out
    assert not is_rough(server, box_and_accept(ann))

    ann.reads(QUESTION)
    rough = box_and_accept(ann)
    assert is_rough(server, rough)
    assert dice(server.final(rough)[:, :, 0].T, blot(int(rough))) > 0.9
    ann.press("Backspace")
    eventually(lambda: title(ann) == rough)
    ann.accept()
    eventually(lambda: title(ann) != rough)
    assert is_rough(server, rough)
    ann.reads(QUESTION)
    assert not is_rough(server, box_and_accept(ann, "Shift+E"))

    page.goto("/nextslice/")
    ann.reads("blot: a box. On")
    ann.reads("Rough labels: 1.")
    page.goto(f"/nextslice/case/?case={rough}")
    ann.reads("rough, so check its edge")
    ann.accept()
    eventually(lambda: not is_rough(server, rough))


def test_after_empty_answers_a_sheet_comes_which_a_stray_enter_cannot_answer(ann, page, server):
    ann.start()
    for _ in range(3):
        name = title(ann)
        ann.accept()
        eventually(lambda name=name: title(ann) != name)
    before = server.client.status().confirmed_slices
    ann.reads("Mark each picture that shows blot")
    page.locator("dialog button.primary:enabled").wait_for()
    page.keyboard.press("Enter")
    for size in ({"width": 1366, "height": 625}, {"width": 768, "height": 950}):
        page.set_viewport_size(size)
        assert not page.evaluate(OUT_OF_SIGHT, "dialog")
    assert server.client.status().confirmed_slices == before

    pictures = ann.dialog.locator("img")
    marked = pictures.nth(2).get_attribute("alt").partition(" ")[0]
    pictures.nth(2).click()

    enlarged = page.locator("dialog.enlarged")
    pictures.nth(5).hover()
    page.keyboard.press("z")
    eventually(lambda: enlarged.locator("img").evaluate("(picture) => picture.naturalWidth") == LARGE_SIDE)
    assert enlarged.locator("img").get_attribute("alt") == pictures.nth(5).get_attribute("alt")
    assert not page.evaluate(OUT_OF_SIGHT, "dialog.enlarged")
    page.wait_for_selector(SETTLED)
    page.keyboard.press("Enter")  # it must not answer the sheet beneath
    page.keyboard.press("z")
    enlarged.wait_for(state="detached")
    page.wait_for_selector(SETTLED)
    page.locator("dialog .enlarge").nth(5).click()
    page.wait_for_selector(SETTLED)
    enlarged.get_by_role("button", name="Mark it").click()
    enlarged.wait_for(state="detached")
    assert server.client.status().confirmed_slices == before

    page.wait_for_selector(SETTLED)
    page.keyboard.press("Enter")
    ann.dialog.wait_for(state="detached")
    assert server.client.status().confirmed_slices == before + 10
    eventually(lambda: title(ann) == marked)
