import json
import sqlite3
import threading
from contextlib import closing

import numpy as np
import pytest

from nextslice.cli import main
from nextslice.errors import UserError
from tests.helpers import drawn


def run(bench, command, *words, state=None):
    main([*command.split(), str(bench.images), "--state-dir", str(state or bench.state), *map(str, words)])


def sql(bench, statement):
    with closing(sqlite3.connect(bench.state / "nextslice.sqlite")) as connection, connection:
        connection.execute(statement)


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[-6] ^= 1
    path.write_bytes(content)


def contents(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def study(bench):
    bench.add("a", "b").open().submit("a", drawn(1, 2), slices=[1])
    bench.submit("b", drawn(3))
    bench.request = bench.ask()
    bench.close()
    return bench


@pytest.mark.parametrize(
    "damage",
    [
        lambda study: (study.state / "nextslice.sqlite").unlink(),
        lambda study: (study.state / "nextslice.sqlite").write_bytes(b"junk" * 2000),
        lambda study: sql(study, "UPDATE planes SET pixels = x'00' WHERE slice = 1"),
        lambda study: sql(study, "DELETE FROM planes WHERE slice = 2"),
    ],
)
def test_a_damaged_database_is_found_and_rebuilt(study, damage, capsys):
    run(study, "check")
    assert "2 label version(s)" in capsys.readouterr().out
    damage(study)
    with pytest.raises(SystemExit, match="--rebuild"):
        run(study, "check")
    run(study, "check", "--rebuild")
    assert np.array_equal(study.open().final("a"), drawn(1))
    assert np.array_equal(study.show("a"), drawn(1, 2))


def test_a_rebuild_keeps_open_requests_and_waits_for_the_server(study):
    run(study, "check", "--rebuild")
    assert study.open().store.find(study.request.id).assignment == study.request
    with pytest.raises(SystemExit, match="Another server"):
        run(study, "check", "--rebuild")


@pytest.mark.parametrize(
    ("file", "damage", "cause"),
    [
        ("000001.nii.gz", flip_a_byte, "missing or has changed"),
        ("000001.nii.gz", lambda path: path.unlink(), "missing or has changed"),
        ("000001.json", lambda path: path.write_text("{"), "is damaged"),
        ("000001.json", lambda path: path.unlink(), "missing"),
    ],
)
def test_a_damaged_label_file_is_named_and_no_rebuild_drops_its_last_copy(study, file, damage, cause):
    damage(next(study.state.glob(f"labels/*/{file}")))
    with pytest.raises(SystemExit, match=f"{file}.* {cause}"):
        run(study, "check")
    with pytest.raises(SystemExit):
        run(study, "check", "--rebuild")
    assert np.array_equal(study.open().final("a"), drawn(1))


def test_a_backup_made_while_labels_arrive_is_a_whole_state(study):
    copy, stop = study.folder / "backup", threading.Event()

    def keep_labelling():
        while not stop.is_set():
            study.submit("b", drawn(4), slices=[4])

    study.open()
    (thread := threading.Thread(target=keep_labelling)).start()
    try:
        for _ in range(3):
            acknowledged = study.store.labels.index.latest
            run(study, "backup", "--out", copy)
            run(study, "check", state=copy)
    finally:
        stop.set()
        thread.join()
    assert study.open(state_dir=copy).store.labels.index.latest >= acknowledged
    assert np.array_equal(study.final("a"), drawn(1))

    # Once it has labels of its own, it is never written over.
    study.submit("a", drawn(5), slices=[5])
    study.close()
    for out in (copy, study.images):
        with pytest.raises(SystemExit, match=r"Choose another folder|differs from its copy"):
            run(study, "backup", "--out", out)


def newer_sidecar(study):
    (study.state / "nextslice.sqlite").unlink()
    path = next(study.state.glob("labels/*/000002.json"))
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 4}))


def newer_round(study):
    (study.state / "rounds/0001").mkdir(parents=True)
    (study.state / "rounds/0001/round.json").write_text('{"format": 4}')


@pytest.mark.parametrize("upgrade", [lambda study: sql(study, "PRAGMA user_version = 4"), newer_sidecar, newer_round])
def test_a_state_from_a_newer_release_is_refused_untouched(study, upgrade):
    upgrade(study)
    before = contents(study.state)
    with pytest.raises(UserError, match="newer release"):
        study.open()
    for words in (["check", "--rebuild"], ["account add", "ann"], ["export", "--out", study.folder / "out"]):
        with pytest.raises(SystemExit, match="newer release"):
            run(study, *words)
    assert contents(study.state) == before
