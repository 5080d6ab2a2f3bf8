"""Drafts, bases, repeats and class changes as scripts and pages send them, and the replies' types."""

import json

import numpy as np
import pytest

from nextslice.cli.demo.phantoms import write_phantoms
from tests.servers import QUICK, Server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    write_phantoms(folder := tmp_path_factory.mktemp("answers"), 3)
    with Server(folder, QUICK | {"auto_train": False, "strategy": "random"}, fork=True) as server:
        yield server


def info(server, name):
    return server.client.call("GET", "/datastore/label/info", params={"label": name}).json()


def test_the_tag_draft_parks_an_upload(server):
    truth, affine = server.truth("phantom_01")
    reply = server.put("phantom_01", truth, affine, tag="draft").json()
    assert (reply["confirmed"], reply["drafts"]) == ([], np.flatnonzero(truth.any(axis=(0, 1))).tolist())
    assert [version["kind"] for version in info(server, "phantom_01")["versions"]] == ["draft"]


def test_a_script_with_a_base_and_an_id_replaces_nothing_unseen_and_is_stored_once(server):
    (truth, affine), base = server.truth("phantom_02"), info(server, "phantom_02")["version"]
    server.put("phantom_02", truth * 0 + 1, affine, slices=[3], client_id="bo")
    replies = [server.put("phantom_02", truth, affine, slices=[3, 4], base=base, answer_id="x").json() for _ in "12"]
    assert replies[0] == replies[1]
    assert (replies[0]["confirmed"], replies[0]["flagged"], replies[0]["conflicts"][0]["author"]) == ([4], [3], "bo")
    assert len(info(server, "phantom_02")["versions"]) == 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"pixels": b"\0" * 7}, "7 bytes are not 1 slice"),
        ({"value": 3}, "holds 3, and names 2"),
        ({"classes": ["organ", "spleen"]}, "no class 'spleen'"),
        ({"slices": [{"index": 0, "base": 0, "region": [5, 5, 5, 9]}]}, "no box"),
        ({"slices": [{"index": 999, "base": 0}]}, "no slice 999"),
    ],
)
def test_a_bad_answer_is_refused_with_its_cause(server, change, cause):
    columns, rows, _ = server.client.call("GET", "/nextslice/api/sample?image=phantom_03").json()["size"]
    params = {"id": "1", "image": "phantom_03", "author": "ann", "classes": ["organ", "lesion"]}
    params |= {"slices": [{"index": 0, "base": 0}]} | {key: change[key] for key in change.keys() - {"pixels"}}
    pixels = change.get("pixels", bytes([change.get("value", 0)]) * columns * rows)
    reply = server.http.post("/nextslice/api/answer", data={"params": json.dumps(params)}, files={"pixels": pixels})
    assert cause in reply.json()["detail"]
    assert info(server, "phantom_03")["versions"] == []


def test_viewers_see_a_class_change_at_once(server):
    revision = server.client.call("GET", "/nextslice/api/classes").json()["revision"]
    change = {"action": "edit", "id": "lesion", "name": "tumour", "value": 4}
    server.client.call("POST", "/nextslice/api/classes", json={"author": "ann", "revision": revision, "change": change})
    described = server.client.call("GET", "/info/").json()
    assert (described["labels"], described["models"]["segmentation"]["labels"]) == (
        ["organ", "tumour"],
        {"organ": 1, "tumour": 4},
    )
    assert set(np.unique(server.client.infer("phantom_01"))) <= {0, 1, 4}


def test_openapi_shows_the_replies_types(server):
    schemas = server.client.call("GET", "/openapi.json").json()["components"]["schemas"]
    assert {"Status", "NextSample", "Saved", "LabelInfo", "RoundView", "TaskStatus", "Overview"} <= schemas.keys()
