"""DEAL with no table: the annotator judges the frames on sheets, and a segmenter comes of that alone."""

import PIL.Image
import pytest

from nextslice.images.masks.counting import dice
from tests.deal.frames import frame, write_frames
from tests.deal.test_served import SMALL
from tests.helpers import eventually
from tests.servers import Server

FRAMES = 48


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    write_frames(folder := tmp_path_factory.mktemp("deal"), FRAMES)
    conf = {"recipe": "deal", "labels": "bleeding", "classes": "sheets", "imagenet_weights": folder, "threads": 1}
    with Server(folder, conf | SMALL | {"sam": False}, fork=True) as own:
        yield own


def bleeds(name):
    return int(name[1:3]) % 2 == 0


def test_sheets_follow_one_another_until_a_round_can_learn_from_them(ann, page, server, tmp_path):
    ann.start()
    judged = []
    while len(judged) < FRAMES:
        (save := page.locator("dialog button.primary:enabled")).wait_for()
        assert server.client.status().activity == "Waiting for labels."
        for picture in ann.dialog.locator("img").all():
            judged.append(picture.get_attribute("alt")[:3])
            if bleeds(judged[-1]):
                picture.click()
        dialog = ann.dialog.element_handle()
        save.click()
        dialog.wait_for_element_state("hidden")
    assert len(set(judged)) == len(judged) == FRAMES

    eventually(lambda: server.client.status().round == 1, 600)
    server.client.wait()
    record = server.client.call("GET", "/nextslice/rounds/1").json()
    assert (record["training_slices"], record["weak_labels"]["cams"]) == (0, FRAMES // 2)
    pixels, blot = frame(99, bleeds=True)
    PIL.Image.fromarray(pixels).save(unseen := tmp_path / "unseen.png")
    assert dice(server.client.infer(unseen)[:, :, 0].T, blot) > 0.6
    assert not ann.dialog.count()
    asked = list(iter(server.client.next_sample, None))
    assert {each.strategy_used for each in asked} == {"deal", "audit"}
    assert all(bleeds(each.volume) for each in asked)
