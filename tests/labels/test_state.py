"""Nothing that was acknowledged is lost or changes its meaning."""

import errno
import os
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from nextslice.dataset.settings import Settings
from nextslice.dataset.state.database import FILE_NAME
from nextslice.dataset.state.paths import default_state_folder
from nextslice.errors import UserError
from nextslice.server import transfer
from nextslice.study import Study
from tests.helpers import drawn, save

BOTH = drawn(1) + drawn(2, value=2)


def test_a_lost_database_is_rebuilt_from_the_label_files(bench):
    bench.add("a").open(labels="liver,tumour").submit("a", BOTH + drawn(4), slices=[1, 2, 3])
    before = bench.labels("a")
    bench.close()
    (bench.state / FILE_NAME).write_bytes(b"not a database" * 100)
    with pytest.raises(UserError, match="check --rebuild"):
        bench.open()
    (bench.state / FILE_NAME).unlink()
    assert bench.open().labels("a") == before
    assert np.array_equal(bench.final("a"), BOTH)
    assert np.array_equal(bench.show("a"), BOTH + drawn(4))


@pytest.mark.parametrize("failing_sync", range(4))
def test_a_full_disk_leaves_the_earlier_label_whole(bench, monkeypatch, failing_sync):
    bench.add("a").open().submit("a", drawn(1))
    files, calls = sorted(bench.state.rglob("labels/*/*")), iter(range(100))

    def sync(descriptor):
        if next(calls) == failing_sync:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", sync)
    with pytest.raises(OSError, match="No space"):
        bench.submit("a", drawn(2), slices="all")
    assert sorted(bench.state.rglob("labels/*/*")) == files
    assert np.array_equal(bench.final("a"), drawn(1))
    assert np.array_equal(bench.open().final("a"), drawn(1))


def test_labels_keep_their_meaning_when_classes_are_added_or_reordered(bench):
    bench.add("a").open(labels="liver,tumour").submit("a", BOTH)
    bench.open(labels="vessel,Tumour,liver")
    assert np.array_equal(bench.final("a"), drawn(1, value=3) + drawn(2, value=2))
    assert bench.known("a", 1) == {2, 3}


def test_a_start_that_drops_a_labelled_class_is_refused(bench):
    bench.add("a").open(labels="liver,tumour").submit("a", BOTH)
    with pytest.raises(UserError, match="include tumour, which --conf labels leaves out"):
        bench.open(labels="liver")
    assert bench.open().study.classes.current.names == ("liver", "tumour")


def test_a_second_server_is_refused(bench):
    bench.open()
    with pytest.raises(UserError, match="Another server"):
        Study(bench.images, Settings(state_dir=bench.state))


def test_a_newer_format_is_refused_untouched(bench):
    bench.open().close()
    with closing(sqlite3.connect(bench.state / FILE_NAME)) as connection:
        connection.execute("PRAGMA user_version = 99")
    before = (bench.state / FILE_NAME).read_bytes()
    with pytest.raises(UserError, match="newer release"):
        bench.open()
    assert (bench.state / FILE_NAME).read_bytes() == before


def test_a_read_only_folder_keeps_its_state_elsewhere_for_good(bench, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(bench.folder / "home"))
    assert default_state_folder(bench.images) == bench.images / "nextslice"
    bench.add("a").images.chmod(0o555)
    bench.open(state_dir=None).submit("a", drawn(1))
    bench.images.chmod(0o755)
    assert np.array_equal(bench.open(state_dir=None).final("a"), drawn(1))
    assert [path.name for path in bench.images.iterdir()] == ["a.nii.gz"]


def test_masks_are_imported_once_and_never_over_a_persons_work(bench):
    masks = bench.images / "labels"
    save(masks / "a.nii", drawn(1, 2))
    save(masks / "b_seg.nii.gz", drawn(3, 4))
    save(masks / "c.nii", drawn(3)[1:])
    save(masks / "stray.nii", drawn(3))
    bench.add("a", "b", "c").open().submit("a", drawn(), slices=[2])
    assert bench.store.catalog.masks == ["labels/"]
    assert not bench.labels("b").events

    skipped = bench.open(import_labels=masks).open(import_labels=masks).skipped()
    assert np.array_equal(bench.final("a"), drawn(1))
    assert (len(bench.labels("b").events), len(bench.labels("b").confirmed)) == (1, 6)
    assert "its shape is" in skipped["labels/c.nii"]
    assert "no image is called stray" in skipped["labels/stray.nii"]


def test_other_files_in_the_state_folder_are_left_alone(bench):
    mine = [save(bench.state / name, drawn(1)) for name in ("transfer/scan.nii.gz", "labels/old/01_a.nii.gz")]
    leftover = save(transfer.scratch_file(bench.state, ".nii"), drawn(1))
    bench.add("a").open().submit("a", drawn(1))
    transfer.clear(bench.state)
    assert [path.exists() for path in (*mine, leftover)] == [True, True, False]
