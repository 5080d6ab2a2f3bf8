"""A DICOM series that is still being copied, or that gains slices after it was labelled."""

from types import SimpleNamespace

import numpy as np
import pytest

from nextslice.cli import main
from nextslice.dataset import arrivals, catalog
from nextslice.errors import UnavailableError
from nextslice.labels.labels import Labels
from nextslice.labels.service import Sender
from nextslice.offline.maintenance.check import check
from tests.dicom_files import write_series
from tests.helpers import AFFINE, drawn, noise, save

UID, SHAPE = "1.5", (12, 10, 9)


def copier(bench, voxels=None, affine=AFFINE):
    """Return a function that lets some slices of a series arrive in the studies folder."""
    paths = write_series(bench.folder / "source", noise(0, SHAPE) if voxels is None else voxels, affine, uid=UID)

    def arrive(slices):
        for index in slices:
            paths[index].replace(bench.images / paths[index].name)
        if bench.study:
            bench.study.images.rescan()

    return arrive


def patch(*slices, value=1, count=SHAPE[2]):
    return drawn(*slices, value=value, shape=(*SHAPE[:2], count))


@pytest.fixture
def clock(monkeypatch):
    """Only `clock.sleep` lets time pass for arriving series."""
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now, time=lambda: 0.0)
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds)
    monkeypatch.setattr(arrivals, "SECONDS_TO_SETTLE", 10)
    for module in (arrivals, catalog):
        monkeypatch.setattr(module, "time", clock)
    return clock


def test_a_series_waits_until_its_files_have_stopped_arriving(bench, clock):
    arrive = copier(bench)
    bench.open()
    assert bench.ask() is None
    for part in (range(3), range(3, 6), range(6, 9)):
        arrive(part)
        clock.sleep(9)
        bench.study.images.rescan()
        assert bench.skipped() == {UID: catalog.STILL_ARRIVING}
        with pytest.raises(UnavailableError, match="still be arriving"):
            bench.ask()
    clock.sleep(1)
    assert bench.store.find(UID).volume.slices == 9
    assert (bench.ask().name, bench.skipped()) == (UID, {})


def test_a_start_waits_for_a_series_that_was_just_copied(bench, clock):
    copier(bench)(range(9))
    assert (bench.open().store.dataset.total_slices, clock.now) == (9, 10)
    assert (bench.open().store.dataset.total_slices, clock.now) == (9, 10)


@pytest.mark.parametrize(("first", "step_mm"), [([0, 1, 2, 3], 4), ([4, 5, 6, 7], 4), ([1, 3, 5, 7], 1)], ids=str)
def test_labels_drafts_and_skips_follow_their_slices(bench, first, step_mm):
    """With its gaps filled, the last series would be sliced along another axis if it were new."""
    arrive = copier(bench, affine=AFFINE @ np.diag([1, 1, step_mm / 4, 1]))
    arrive(first)
    bench.open(labels="liver,tumour").submit(UID, patch(0, 1, count=4), slices=[0], author="ann")
    bench.submit(UID, patch(0, value=2, count=4), slices=[0], author="bob")
    bench.study.labels.skip(bench.store.find(UID), 3, Sender("cy"))
    before = bench.labels(UID).events
    arrive(set(range(9)) - set(first))

    for _ in range(2):
        known = bench.labels(UID)
        assert [(e.author, e.time) for e in known.events] == [(e.author, e.time) for e in before]
        assert np.array_equal(bench.final(UID), patch(first[0], value=2))
        assert (list(known.confirmed), list(known.drafts), set(known.skipped)) == ([first[0]], [first[1]], {first[3]})
        assert bench.study.dashboard.status().labelled_volumes_gone == []
        bench.open()
    assert check(bench.state).problems == []
    main(
        [
            "export",
            str(bench.images),
            "--masks",
            "confirmed",
            "--state-dir",
            str(bench.state),
            "--out",
            str(bench.folder / "out"),
        ]
    )
    assert [path.name for path in bench.folder.glob("out/*.nii.gz")] == [f"{UID}.nii.gz"]


def test_a_label_across_the_slices_covers_only_the_part_that_was_there(bench):
    arrive = copier(bench, affine=AFFINE @ np.diag([1, 1, 0.25, 1]))
    arrive(range(2, 6))
    assert bench.open(plane="coronal").store.find(UID).volume.axis == 1
    bench.submit(UID, patch(0, count=4), slices=[1, 2])
    arrive([0, 1, 6, 7, 8])
    assert np.array_equal(bench.final(UID), patch(2))
    assert bench.labels(UID).confirmed[1][-1].region(1) == (0, 12, 2, 6)


def test_a_late_answer_follows_too_but_replaces_no_newer_label(bench):
    arrive = copier(bench)
    arrive([3, 4, 5])
    request = bench.open().ask(count=2)
    taken, free = request.slices
    arrive([2])
    bench.submit(UID, patch(count=4), slices=[taken + 1], author="new")
    bench.submit(request.id, patch(taken, free, count=3), author="late")
    for part, shift in (([], 1), ([0, 1], 3)):
        arrive(part)
        known = bench.labels(UID)
        assert np.array_equal(bench.final(UID), patch(free + shift, count=3 + shift))
        assert {index: [e.author for e in each] for index, each in known.conflicts.items()} == {taken + shift: ["late"]}
        assert len(known.events) == 2


def test_a_crash_while_labels_follow_loses_and_repeats_nothing(bench, monkeypatch):
    arrive, add, calls = copier(bench), Labels.add, iter([True, False])
    arrive(range(4))
    bench.open()
    for index in range(3):
        bench.submit(UID, patch(index, count=4), slices=[index])
    with monkeypatch.context() as patched:
        patched.setattr(Labels, "add", lambda *words: add(*words) if next(calls) else 1 / 0)
        with pytest.raises(ZeroDivisionError):
            arrive(range(4, 9))
    assert len(bench.labels(UID).events) == 1
    assert len(bench.open().labels(UID).events) == 3
    assert np.array_equal(bench.final(UID), patch(0, 1, 2))


@pytest.mark.parametrize("change", ["nothing", "a voxel", "the position"])
def test_labels_follow_only_identical_pixels_in_the_same_place(bench, change):
    voxels, affine = noise(0, SHAPE), AFFINE.copy()
    save(bench.images / "a.nii.gz", voxels[:, :, :4])
    bench.open().submit("a", patch(1, count=4))
    voxels[0, 0, 3] += change == "a voxel"
    affine[2, 3] += 2 * (change == "the position")
    save(bench.images / "a.nii.gz", voxels, affine)
    assert bench.open().final("a").any() == (change == "nothing")
    assert bench.study.dashboard.status().labelled_volumes_gone == ([] if change == "nothing" else ["a"])
