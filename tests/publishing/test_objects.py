"""objects.csv, and a clip's masks as a PNG sequence."""

import av
import numpy as np
import PIL.Image
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage
from scipy.spatial.distance import pdist

from nextslice.offline.export.objects import parts_of
from tests.helpers import AFFINE, ORIENTATIONS, SHAPE, noise, reoriented, save
from tests.publishing.phantoms import command, table


def exported(bench, *words):
    return command(bench, "export", "--masks", "confirmed", *words, out=bench.folder / "out")


def figures(row, *names):
    return [float(row[name]) for name in names]


@pytest.mark.parametrize("orientation", ORIENTATIONS[::23])
def test_each_structure_is_measured_in_the_patients_millimetres(bench, orientation):
    voxels = noise(0)
    mask = np.zeros(SHAPE, np.uint8)
    mask[1:9, 2, 3] = 1
    mask[2, 7, 0] = mask[3, 8, 1] = 1  # they share a corner
    save(bench.images / "=a.nii.gz", *reoriented(voxels, AFFINE, orientation))
    bench.add("sparse").open(labels="liver").submit("=a", reoriented(mask, AFFINE, orientation)[0], slices="all")
    bench.submit("sparse", mask, slices=[3])
    rod, pair = table(exported(bench) / "objects.csv")
    assert (rod["case"], rod["unit"], rod["area"], pair["voxels"]) == ("'=a", "mm", "", "2")
    assert figures(rod, "volume", "longest_diameter", "mean_intensity") == pytest.approx(
        [50, 10, voxels[1:9, 2, 3].mean()]
    )
    assert figures(rod, "centre_x", "centre_y", "centre_z") == pytest.approx((AFFINE @ [4.5, 2, 3, 1])[:3])


@pytest.mark.parametrize(("tags", "unit", "side"), [({"unit": "micron"}, "um", 0.25), ({}, "px", 1)])
def test_a_micrograph_is_measured_in_micrometres_if_its_file_has_them(bench, tags, unit, side):
    pixels = noise(0, (20, 30)).astype(np.uint16)
    tifffile.imwrite(bench.images / "a.tif", pixels, imagej=True, resolution=(4, 4), metadata=tags)
    plane = np.zeros((30, 20), np.uint8)
    plane[10:18, 4] = 1
    bench.open(labels="cell").answer("a", 0, plane)
    [row] = table(exported(bench) / "objects.csv")
    assert (row["unit"], row["volume"], row["centre_z"]) == (unit, "", "")
    assert figures(row, "area", "longest_diameter", "centre_x", "centre_y", "mean_intensity") == pytest.approx(
        [8 * side**2, 8 * side, 13.5 * side, 4 * side, pixels[4, 10:18].mean()]
    )


def test_a_clip_has_rows_and_a_png_for_each_labelled_frame(bench):
    with av.open(bench.images / "clip.mkv", "w") as file:
        stream = file.add_stream("ffv1", width=32, height=16)
        for seed in range(4):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(noise(seed, (16, 32, 3)).astype(np.uint8), "rgb24")))
        file.mux(stream.encode())
    plane = np.zeros((32, 16), np.uint8)
    plane[20:24, 2:5] = 1
    bench.open(labels="polyp=7")
    for index in (0, 1, 3):
        bench.answer("clip", index, plane * (index < 3))
    out = exported(bench, "--format", "png")
    rows = [(row["frame"], row["object"], row["area"], row["unit"]) for row in table(out / "objects.csv")]
    assert rows == [("0", "1", "12", "px"), ("1", "1", "12", "px"), ("3", "", "0", "px")]
    assert sorted(path.name for path in (out / "clip").iterdir()) == [f"frame_0000{n}.png" for n in (0, 1, 3)]
    assert np.array_equal(np.asarray(PIL.Image.open(out / "clip/frame_00001.png")), 7 * plane.T)


@given(
    arrays(bool, array_shapes(min_dims=2, max_dims=3, max_side=9)), st.lists(st.floats(0.1, 5), min_size=3, max_size=3)
)
def test_the_longest_diameter_is_that_of_all_pairs_of_points(inside, spacing):
    spacing = np.array(spacing[: inside.ndim])
    numbered, count = ndimage.label(inside, np.ones((3,) * inside.ndim))
    halves = np.concatenate([np.eye(inside.ndim), -np.eye(inside.ndim)]) / 2
    every = [(np.argwhere(numbered == n)[:, None] + halves).reshape(-1, inside.ndim) for n in range(1, count + 1)]
    found = parts_of(inside, spacing, None)
    assert sorted(part.longest_diameter for part in found) == pytest.approx(
        sorted(pdist(p * spacing).max() for p in every)
    )
    assert sum(part.voxels for part in found) == inside.sum()
