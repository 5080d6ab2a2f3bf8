"""The geometry and the pixels, without a browser."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from nextslice.dataset.cases import Volume
from nextslice.dataset.screen import stack
from nextslice.dataset.screen.pixels import Pixels
from nextslice.images.display import Display
from nextslice.images.grid import Grid, place
from nextslice.images.image import Image, Layout
from nextslice.images.summary import intensities
from tests.helpers import AFFINE, ORIENTATIONS, reoriented


def volume_of(voxels, affine=AFFINE, axis=2):
    image = Image(voxels[None], Layout(format="nifti", grid=Grid.of(voxels.shape, affine)))
    return Volume(key="key", layout=image.layout, axis=axis, intensity=intensities(image))


def triples(elements):
    return st.tuples(elements, elements, elements)


@st.composite
def scans(draw, degrees=180):
    """A volume, and voxels that all differ."""
    shape = draw(triples(st.integers(1, 6)))
    affine = np.eye(4)
    turn = Rotation.from_euler("xyz", draw(triples(st.floats(-degrees, degrees))), degrees=True)
    affine[:3, :3] = turn.as_matrix() * draw(triples(st.floats(0.2, 8)))
    affine[:3, 3] = draw(triples(st.floats(-500, 500)))
    voxels, affine = reoriented(np.arange(np.prod(shape)).reshape(shape), affine, draw(st.sampled_from(ORIENTATIONS)))
    return volume_of(voxels, affine, draw(st.integers(0, 2))), voxels


@given(scans())
def test_every_pixel_lies_where_its_voxel_does(scan):
    volume, voxels = scan
    for (index, row, column), value in np.ndenumerate(stack.pictures(volume, voxels)):
        (voxel,) = np.argwhere(voxels == value)
        right, anterior, superior, _ = volume.layout.grid.matrix @ [*voxel, 1]
        expected = pytest.approx([-right, -anterior, superior, 1], abs=1e-9)
        assert stack.to_lps(volume) @ [column, row, index, 1] == expected
        assert voxel[volume.axis] == index


@given(scans())
def test_a_stack_with_its_geometry_is_placed_back_on_the_file(scan):
    volume, voxels = scan
    upload = stack.pictures(volume, voxels).T
    placement = place(Grid.of(upload.shape, stack.RAS_TO_LPS @ stack.to_lps(volume)), volume.layout.grid)
    assert np.array_equal(placement.apply(upload), voxels)


@given(scans(degrees=20))
def test_slices_are_turned_as_radiologists_read_them(scan):
    directions = stack.to_lps(scan[0])[:3, :3].T
    across, down, through = (("RAI", "LPS")[int(d[abs(d).argmax()] > 0)][abs(d).argmax()] for d in directions)
    assert across + down == {"R": "PI", "L": "PI", "A": "LI", "P": "LI", "I": "LP", "S": "LP"}[through]


@given(st.sampled_from(["u1", "i1", ">i2", "u2", "i4", "f4", ">f8"]), st.integers(0, 2**32))
def test_grey_values_arrive_as_they_are(dtype, seed):
    limit = 2**24 if "f" in dtype else min(np.iinfo(dtype).max, 2**24)
    voxels = np.random.default_rng(seed).integers(0, limit, (5, 4, 3), endpoint=True).astype(dtype)
    pixels = Pixels(volume_of(voxels), voxels[None], Display("scan"))
    sent = np.frombuffer(pixels.picture(1, 0), pixels.encoding).reshape(4, 5).astype(float)
    assert sent / pixels.windows[0].gain == pytest.approx(voxels[::-1, ::-1, 1].T, rel=1e-7)


@pytest.mark.parametrize("value", [0, -3e-9, 7e20, np.nan])
def test_a_constant_image_has_a_window(value):
    voxels = np.full((2, 2, 2), value, float)
    pixels = Pixels(volume_of(voxels), voxels[None], Display("scan"))
    assert pixels.windows[0].high - pixels.windows[0].low >= 100
    assert np.isfinite(np.frombuffer(pixels.picture(0, 0), "<f4")).all()


@pytest.mark.parametrize(("given", "shown"), [((-160, 240), (-160, 240)), ((5000, 6000), (0, 100)), (None, (0, 100))])
def test_a_headers_window_is_used_unless_it_misses_the_image(given, shown):
    voxels = np.arange(64, dtype=np.int16).reshape(4, 4, 4) % 2 * 100
    [window] = Pixels(volume_of(voxels), voxels[None], Display("scan", given)).windows
    assert (window.low, window.high) == shown
