import shutil

import numpy as np
import pytest

from nextslice.cli import main
from nextslice.dataset.state.accounts import Accounts
from nextslice.labels.class_changes import AddClass, EditClass
from nextslice.labels.labels import Labels
from tests.helpers import drawn
from tests.servers import CHECKOUT


def run(bench, command, *words):
    main([command, str(bench.images), "--state-dir", str(bench.state), *map(str, words)])


def restore(bench):
    bench.close()
    run(bench, "restore", "--from", bench.folder / "backup")
    return bench.open()


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def study(bench):
    """Slices 1 and 2 of `a` are labelled and backed up, under a class that has been renamed."""
    bench.add("a", "b").open(labels="livr")
    for index in (1, 2):
        bench.submit("a", drawn(index), slices=[index], author="old")
    bench.study.classes.change(EditClass(id="livr", name="liver"), author="old")
    Accounts(bench.state).set("ann", "a long password")
    bench.request = bench.ask()
    run(bench, "backup", "--out", bench.folder / "backup")
    return bench


@pytest.mark.parametrize("was_started_empty", [False, True])
def test_a_lost_state_comes_back_whole(study, was_started_empty):
    study.close()
    shutil.rmtree(study.state)
    if was_started_empty:
        study.open(labels="spleen")
    saved = contents(study.folder / "backup")
    assert np.array_equal(restore(study).final("a"), drawn(1, 2))
    assert (study.study.classes.current.names, list(Accounts(study.state).all())) == (("liver",), ["ann"])
    assert study.store.find(study.request.id).assignment == study.request
    assert contents(study.folder / "backup") == saved
    assert (study.folder / "backup").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("was_copied_over", [False, True])
def test_damage_is_mended_and_everything_newer_stays(study, capsys, was_copied_over):
    """The state is left as by a killed server, with its write-ahead log."""
    study.submit("a", drawn(3), slices=[2, 3])
    study.study.classes.change(AddClass(name="tumour"), author="new")
    Accounts(study.state).remove("ann")
    killed = shutil.copytree(study.state, study.folder / "killed")
    study.close()
    study.state = killed
    assert (killed / "nextslice.sqlite-wal").stat().st_size
    if was_copied_over:
        shutil.copy(study.folder / "backup/nextslice.sqlite", killed)
    next(killed.glob("labels/*/000001.nii.gz")).write_bytes(b"junk")
    next(killed.glob("labels/*/000002.json")).unlink()

    assert np.array_equal(restore(study).final("a"), drawn(1, 3))
    assert "Restored 2 label version(s), and kept 1" in capsys.readouterr().out
    assert (study.study.classes.current.names, Accounts(killed).all()) == (("liver", "tumour"), {})
    assert next(killed.glob("replaced-*/labels/*/000001.nii.gz")).read_bytes() == b"junk"


@pytest.mark.parametrize("classes", ["liver", "spleen"])
def test_labels_made_in_an_empty_state_are_merged_with_the_backups_even_if_that_is_interrupted(
    study, monkeypatch, classes
):
    study.close()
    shutil.rmtree(study.state)
    study.open(labels=classes).submit("b", drawn(4), author="new")
    study.submit("a", drawn(), slices=[2], author="new")
    add, calls = Labels.add, iter([True, False])
    with monkeypatch.context() as patched:
        patched.setattr(Labels, "add", lambda *words: add(*words) if next(calls) else 1 / 0)
        with pytest.raises(ZeroDivisionError):
            restore(study)

    for _ in range(2):
        known = restore(study).labels("a")
        assert [event.author for event in known.events] == ["new", "old", "old"]
        assert np.array_equal(study.final("b"), drawn(4))
        assert np.array_equal(study.final("a"), drawn(1) if classes == "liver" else drawn(1, 2, value=2))
        assert list(known.conflicts) == ([2] if classes == "liver" else [])


def test_nothing_changes_while_a_server_runs_or_if_the_backup_is_damaged_or_another_studys(study):
    def refused(cause, backup=study.folder / "backup"):
        before = contents(study.state / "labels")
        with pytest.raises(SystemExit, match=cause):
            run(study, "restore", "--from", backup)
        assert contents(study.state / "labels") == before
        assert not list(study.state.glob("replaced-*"))

    refused("Another server")
    refused("is no backup", study.images)
    study.state = study.folder / "other"
    study.add("a", "b", shape=(8, 8, 4)).open().close()
    refused("another study")
    next(study.folder.glob("backup/labels/*/000002.nii.gz")).write_bytes(b"junk")
    refused("backup is damaged")


def test_a_state_from_0_2_0_is_restored_with_its_model(bench):
    shutil.unpack_archive(CHECKOUT / "tests/labels/released/0.2.0.zip", bench.folder)
    bench.state.rename(bench.folder / "backup")
    seen = np.load(bench.folder / "seen.npz")
    assert np.array_equal(restore(bench).final("a"), seen["final_a"])
    assert np.array_equal(bench.uncarried("b"), seen["shown_b"])
    assert bench.study.dashboard.status().round == 1


@pytest.mark.parametrize("was_labelled_since", [False, True])
def test_a_backup_of_format_2_is_restored_with_its_boxes_signatures_and_readings(bench, was_labelled_since):
    def seen():
        labels = {case.name: bench.labels(case.name) for case in bench.store.dataset.cases}
        return {
            name: (bench.final(name).tobytes(), bool(known.signature), list(known.readings), len(known.removals))
            for name, known in labels.items()
            if name != "new"
        }

    shutil.unpack_archive(CHECKOUT / "tests/labels/released/108a81f.zip", bench.folder)
    shutil.copytree(bench.state, bench.folder / "backup")
    names = bench.open().study.classes.current.names
    before = seen()
    bench.close()
    shutil.rmtree(bench.state)
    if was_labelled_since:
        bench.add("new").open(labels=",".join(names)).submit("new", drawn(1))
    restore(bench)
    assert seen() == before
