"""How much of an imported mask counts, and that every mask finds its image."""

from functools import partial
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest

from nextslice.dataset import arrivals, catalog
from nextslice.labels.unfinished import stops_abruptly
from tests.dicom_files import write_series
from tests.helpers import AFFINE, drawn, noise, save

X, Y, Z = np.mgrid[:24, :24, :20]
TUBE = np.hypot(X - 12, Y - 12) < 5
BALL = np.sqrt((X - 12) ** 2 + (Y - 12) ** 2 + (Z - 10) ** 2) < 6
RUN = (Z >= 8) & (Z < 12)


def imported(bench, structure, mask, **conf):
    save(bench.images / "a.nii", (noise(0, X.shape) + 1000 * structure).astype(np.int16))
    save(bench.folder / "masks/a.nii", mask.astype(np.uint8))
    bench.open(labels="aorta", import_labels=bench.folder / "masks", **conf)
    return sorted(bench.labels("a").confirmed)


@pytest.mark.parametrize(("part", "slices"), [(RUN, range(8, 12)), (Z < 9, range(9))], ids=["middle", "from one end"])
def test_a_run_of_slices_in_a_long_structure_leaves_the_rest_unknown_until_the_user_answers(bench, part, slices):
    assert imported(bench, TUBE, TUBE & part) == list(slices)
    assert "seems to go on" in bench.skipped()["masks/a.nii"]
    assert "--conf import_as complete" in bench.skipped()["masks/a.nii"]
    assert imported(bench, TUBE, TUBE & part, import_as="complete") == list(range(20))
    assert bench.skipped() == {}


@pytest.mark.parametrize("structure", [BALL, TUBE & RUN, TUBE], ids=["tapers", "ends flat", "leaves the image"])
def test_a_structure_that_really_ends_is_taken_as_complete(bench, structure):
    assert imported(bench, structure, structure) == list(range(20))
    assert bench.skipped() == {}


@pytest.mark.parametrize("name", ["msd_heart", "msd_hippocampus", "promise12", "lgg_flair", "openkbp_neck"])
def test_real_masks_are_doubted_only_once_they_are_cut(data, name):
    for path in sorted((data / name / "labels").iterdir())[:5]:
        mask = np.moveaxis(np.asarray(nib.load(path).dataobj) > 0, 2, 0)
        image = np.moveaxis(np.asarray(nib.load(data / name / "images" / path.name).dataobj), 2, 0)[:, None]
        read_image = partial(np.asarray, image)
        assert not stops_abruptly(mask, read_image)
        widest = mask.sum(axis=(1, 2)).argmax()
        mask[abs(np.arange(len(mask)) - widest) > 1] = False
        assert stops_abruptly(mask, read_image)


def test_series_that_were_just_copied_all_get_their_masks_however_long_they_take_to_read(bench, monkeypatch):
    def sleep(seconds):
        clock.now += seconds

    def read_slowly(*arguments):
        sleep(6)
        return read(*arguments)

    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now, time=lambda: 0.0, sleep=sleep)
    read = catalog.Catalog._read
    monkeypatch.setattr(catalog.Catalog, "_read", read_slowly)
    monkeypatch.setattr(arrivals, "SECONDS_TO_SETTLE", 10)
    monkeypatch.setattr(arrivals, "time", clock)
    monkeypatch.setattr(catalog, "time", clock)
    for number in range(5):
        write_series(bench.images / f"patient{number}", noise(number), AFFINE, uid=f"1.{number}")
        save(bench.folder / f"masks/patient{number}.nii", drawn(1, 2))
    bench.open(labels="liver", import_labels=bench.folder / "masks")
    assert bench.skipped() == {}
    assert [len(bench.labels(f"1.{number}").confirmed) for number in range(5)] == [6] * 5
