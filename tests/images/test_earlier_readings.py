"""Studies that earlier releases wrote on files that are now read differently. The bright block was labelled."""

import json
import shutil
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

from nextslice.cli import main
from nextslice.images.formats.files import read_file
from nextslice.images.slicing import planes
from nextslice.images.source import Source
from nextslice.labels.snapshot import Snapshot
from nextslice.offline.export.labelled import labelled
from nextslice.offline.maintenance.check import check
from tests.helpers import save

CONFIRMED = {
    "turned": {str(orientation): [0] for orientation in range(2, 9)},
    "deep_colour": {"a": [0], "b": [0]},
    "tiff_spacing": {"a": [2, 3], "b.ome": [2, 3]},
    "tiff_channels": {"a": [1, 2]},
    "cine": {"a-t000": [1, 2]},
    "modalities": {"p": [1, 3, 4]},
    "numbered": {"patient_0000": [1, 2]},
    "time_points": {"1.1": [1, 2]},
    "mosaic": {"1.1": [0, 1, 2, 3]},
    "palette": {"1.1": [0]},
}


def unpack(bench, name, release="0.2.0"):
    """As if it had been served in this very folder: the catalog takes every file to be unchanged."""
    with zipfile.ZipFile(Path(__file__).with_name(f"labelled-by-{release}.zip")) as archive:
        archive.extractall(bench.folder, [member for member in archive.namelist() if member.startswith(f"{name}/")])
    shutil.copytree(bench.folder / name, bench.folder, dirs_exist_ok=True)
    with closing(sqlite3.connect(bench.state / "nextslice.sqlite")) as database, database:
        for file, text in database.execute("SELECT name, record FROM files").fetchall():
            record = json.loads(text)
            record["signature"] = Source(file, tuple(bench.images / each for each in record["files"])).signature()
            database.execute("UPDATE files SET record = ? WHERE name = ?", (json.dumps(record), file))
    return bench


@pytest.mark.parametrize("name", CONFIRMED)
def test_labels_follow_onto_the_same_anatomy(bench, name):
    unpack(bench, name).open()
    cases = [case for case in bench.store.dataset.cases if bench.labels(case.name).confirmed]
    assert {case.name: sorted(bench.labels(case.name).confirmed) for case in cases} == CONFIRMED[name]
    for case in cases:
        voxels, slices = case.read().voxels[0], CONFIRMED[name][case.name]
        block, final = (
            planes(each, case.volume.axis)[slices] for each in (2.0 * voxels > voxels.max(), bench.final(case.name))
        )
        assert block.any(axis=(1, 2)).all()
        assert np.array_equal(final, block)

    versions = bench.store.labels.index.latest
    assert bench.open().store.labels.index.latest == versions
    study = Snapshot(bench.images, bench.state)
    assert [item.name for item in labelled(study, study.labels.now(), only_signed=False)] == list(CONFIRMED[name])
    assert check(bench.state).problems == []


@pytest.mark.parametrize(("name", "spacing_mm"), [("anamorphic", [4 / 3, 1]), ("micrometer", [5e-4, 5e-4])])
def test_labels_and_signatures_follow_to_the_true_spacing(bench, name, spacing_mm):
    unpack(bench, name, "0.3.0").open()
    for case, slices in zip(bench.store.dataset.cases, ([0, 1, 2, 3], [1, 2]), strict=True):
        assert case.volume.layout.grid.spacing_mm[:2] == pytest.approx(spacing_mm)
        assert sorted(bench.labels(case.name).confirmed) == slices
        assert np.array_equal(bench.final(case.name)[:, :, slices], case.read().voxels[0][:, :, slices] > 125)
    assert bench.labels("a").signature
    assert check(bench.state).problems == []


def test_a_series_that_was_cut_to_one_slice_by_a_reused_uid_keeps_that_slices_label(bench):
    voxels = unpack(bench, "reused_uids").open().store.find("1.1").on_disk().read().voxels[0]
    [index] = bench.labels("1.1").confirmed
    assert voxels.shape[2] == 6
    assert np.array_equal(bench.final("1.1")[:, :, index], voxels[:, :, index] > 100)


def test_a_cines_labels_follow_to_its_first_frame_where_that_has_a_file_of_its_own(bench):
    frame = read_file(unpack(bench, "cine").images / "a.nii.gz").voxels[0]
    save(bench.images / "a_frame01.nii.gz", frame)
    assert np.array_equal(bench.open().final("a_frame01")[:, :, 1:3], frame[:, :, 1:3] > 100)


def test_labels_do_not_follow_onto_a_file_that_has_been_replaced(bench):
    path = unpack(bench, "turned").images / "3.jpg"
    with PIL.Image.open(path) as old:
        old.rotate(90).save(path, exif=old.getexif())
    assert not bench.open().labels("3").confirmed
    assert bench.labels("4").confirmed


def test_an_export_before_the_first_start_pairs_no_label_with_turned_pixels(bench):
    unpack(bench, "turned")
    words = ["--state-dir", str(bench.state), "--out", str(bench.folder / "out"), "--format", "nnunet"]
    with pytest.raises(SystemExit, match="3 is now read differently"):
        main(["export", str(bench.images), *words])
