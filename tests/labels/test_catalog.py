import shutil

import numpy as np
import PIL.Image
import pytest

from nextslice.errors import ConflictError, NotFoundError
from nextslice.images.source import Source
from tests.helpers import SHAPE, drawn, noise, save


def names(bench):
    return [case.name for case in bench.store.dataset.cases]


def test_bad_files_are_named_and_the_rest_goes_on(bench):
    bench.add("a", "b", "cut")
    (bench.images / "cut.nii.gz").write_bytes((bench.images / "cut.nii.gz").read_bytes()[:500])
    (bench.images / "gone.nii").symlink_to(bench.folder / "nowhere")
    shutil.copy(bench.images / "a.nii.gz", bench.images / "twin.nii.gz")
    save(bench.images / "two.nii", noise(0, (*SHAPE, 2)))
    save(bench.images / "pair01_0000.nii", noise(1))
    save(bench.images / "pair01_0001.nii", noise(2)[1:])
    skipped = bench.open().skipped()
    assert names(bench) == ["a", "b"]
    assert "cut short" in skipped["cut.nii.gz"]
    assert "cannot be opened" in skipped["gone.nii"]
    assert "same image as a" in skipped["twin.nii.gz"]
    assert "2 channel(s), and the pool's images have 1" in skipped["two.nii"]
    assert "pair01_0001.nii is named as another channel" in skipped["pair01_0000.nii"]


def test_grey_pictures_join_colour_ones(bench):
    for number, shape in enumerate([(8, 8), (8, 9), (8, 8, 3)]):
        PIL.Image.fromarray(noise(number, shape).astype(np.uint8)).save(bench.images / f"{number}.png")
    assert (bench.open().skipped(), bench.store.dataset.channels) == ({}, 3)


def test_labels_follow_voxels_not_names(bench):
    bench.add("a").open().submit("a", drawn(1))
    (bench.images / "a.nii.gz").rename(bench.images / "renamed.nii.gz")
    save(bench.images / "a.nii.gz", noise(7))
    assert not bench.labels("a").events
    assert np.array_equal(bench.final("renamed"), drawn(1))


def test_an_answer_for_an_image_that_has_changed_stays_with_the_old_voxels(bench):
    request = bench.add("a").open().ask()
    save(bench.images / "a.nii.gz", noise(7))
    with pytest.raises(ConflictError, match="changed or gone"):
        bench.study.masks.of_volume(bench.store.find(request.id))
    bench.submit(request.id, drawn(*request.slices))
    assert not bench.final("a").any()
    assert np.array_equal(bench.add("a").final("a"), drawn(*request.slices))


def test_a_removed_image_is_not_handed_out(bench):
    bench.add("a", "b").open().ask()
    (bench.images / "a.nii.gz").unlink()
    assert {bench.ask().name for _ in range(4)} == {"b"}
    with pytest.raises(NotFoundError, match="The images are b"):
        bench.store.find("a")


def test_a_restart_reads_no_unchanged_image(bench, monkeypatch):
    bench.add("a").open()
    monkeypatch.setattr(Source, "read", lambda source: pytest.fail(f"read {source.name}"))
    assert names(bench.open()) == ["a"]


def test_the_axis_is_fixed_at_first_sight(bench):
    save(bench.images / "a.nii", noise(0), np.eye(4))
    bench.open(plane="coronal")
    (bench.images / "a.nii").rename(bench.images / "b.nii")
    assert bench.open(plane="axial").store.find("b").volume.axis == 1


def test_a_state_among_the_images_is_not_scanned(bench):
    bench.add("a").open(state_dir=bench.images / "work").submit("a", drawn(1))
    assert (names(bench.open()), bench.skipped()) == (["a"], {})
