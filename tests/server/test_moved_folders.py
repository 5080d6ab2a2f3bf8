"""A real server whose images or state are moved away, or unmounted, and come back."""

import pytest


@pytest.fixture(scope="module")
def server(new_server):
    with new_server(strategy="random", auto_train=False) as server:
        yield server


@pytest.mark.parametrize("leaves_mount_point", [False, True])
@pytest.mark.parametrize("name", ["images", "state"])
def test_a_missing_folder_is_named_and_nothing_is_written_until_it_is_back(server, name, leaves_mount_point):
    folder, sample = server.folder / name, server.client.next_sample()
    labels = sorted(server.folder.glob("state/labels/*/*"))
    away = folder.rename(server.folder / "away")
    if leaves_mount_point:
        folder.mkdir()
    try:
        replies = [
            server.http.post("/activelearning/random"),
            server.put(sample.id, *server.truth(sample.volume)),
            server.http.post("/datastore/label/skip", params={"label": sample.id, "slice": sample.slices[0]}),
            server.http.post("/train/segmentation"),
            server.http.get("/nextslice/status"),
        ]
        assert [(r.status_code, f"{folder} has been moved" in r.text) for r in replies] == [(503, True)] * 5
        assert not any(folder.iterdir()) if leaves_mount_point else not folder.exists()
    finally:
        away.replace(folder)
    assert sorted(server.folder.glob("state/labels/*/*")) == labels
    server.answer(sample)
    assert server.client.next_sample().id != sample.id


def test_training_works_after_the_folders_came_back(server):
    for _ in range(2):
        server.answer(server.client.next_sample())
    assert server.client.call("POST", "/train/segmentation?run_sync=true").json()["status"] == "DONE"
    assert "Traceback" not in server.log.read_text()
