"""What is painted on screen lands on the voxels that the screen showed there."""

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from tests.helpers import AFFINE, reoriented
from tests.ohif.annotator import CLASSES, centre, green, pink, white
from tests.pool import SHAPE, dim_noise

OBLIQUE = np.eye(4)
OBLIQUE[:3, :3] = Rotation.from_euler("xyz", (20, -15, 25), degrees=True).as_matrix()
SHEARED = np.array([[1, 0.1, 0, 0], [0, 1, 0.3, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
AS_IT_IS = [(0, 1), (1, 1), (2, 1)]

# Each affine puts the first in-plane axis towards R (or A, if sagittal), and the second towards A (or S).
SCANS = {
    "left-handed": (AFFINE, [(0, -1), (1, 1), (2, 1)]),
    "oblique": (OBLIQUE @ AFFINE, AS_IT_IS),
    "oblique, left-handed, sliced along axis 0": (OBLIQUE @ AFFINE, [(2, 1), (1, 1), (0, 1)]),
    "coronal, sliced along axis 1": (AFFINE[[0, 2, 1, 3]], [(0, 1), (2, -1), (1, -1)]),
    "sagittal, oblong pixels": (AFFINE[[2, 0, 1, 3]] @ np.diag([1, 1.2, 1, 1]), AS_IT_IS),
    "sheared": (SHEARED @ AFFINE, AS_IT_IS),
}


def marked(shape=SHAPE):
    """A scan with a bright 3 × 3 spot, and the spots' centres. No flip or other slice has a spot in the same place."""
    spots = np.zeros(shape, bool)
    for index in range(shape[2]):
        spots[4 + 3 * index, 25, index] = True
    voxels = np.where(ndimage.binary_dilation(spots, np.ones((3, 3, 1))), 1000, dim_noise(shape))
    return voxels.astype(np.int16), spots


def dot_the_spot(annotator):
    """With a brush of one pixel. Returns where the spot is, as fractions of the viewport."""
    spot = annotator.sees(white)
    annotator.drag(centre(spot))
    assert centre(annotator.sees(green)) == pytest.approx(centre(spot), abs=2)
    return centre(spot) / spot.shape[::-1]


def only(mask, axis, index):
    return mask * (np.indices(mask.shape)[axis] == index)


@pytest.mark.parametrize("scan", SCANS)
def test_a_dot_on_a_bright_spot_is_stored_on_that_spot(annotator, pool, scan):
    affine, orientation = SCANS[scan]
    voxels, spots = marked()
    pool.holds(*reoriented(voxels, affine, np.array(orientation)))
    sample = annotator.next_sample(brush=1)
    x, y = dot_the_spot(annotator)
    annotator.press("Submit Label")

    assert x > 0.5, "the patient's left, or back, is on the right"
    assert y < 0.5, "the patient's front, or head, is at the top"
    stored_spots, _ = reoriented(spots, affine, np.array(orientation))
    assert np.array_equal(pool.final(), only(stored_spots, orientation[2][0], sample["slices"][0]))


@pytest.mark.parametrize("scale", [1e-7, 1e9])
def test_floats_of_any_size_show_despite_nan(annotator, pool, scale):
    voxels, spots = marked()
    voxels = (voxels - 500.5) * scale
    voxels[30:, :4], voxels[20, 10] = np.nan, -np.inf
    pool.holds(voxels)
    sample = annotator.next_sample(brush=1)
    dot_the_spot(annotator)
    annotator.press("Submit Label")
    assert np.array_equal(pool.final(), only(spots, 2, sample["slices"][0]))


def test_channels_share_one_mask(annotator, pool):
    voxels, spots = marked()
    pool.holds(np.stack([voxels[::-1], voxels * 20], axis=-1))
    sample = annotator.next_sample(brush=1)
    dot_the_spot(annotator)
    first = centre(annotator.sees(green))
    annotator.press("Channel")
    assert centre(annotator.sees(green)) == pytest.approx(first, abs=1)
    annotator.press(CLASSES[1])
    annotator.drag(centre(annotator.sees(white)))
    annotator.type("c")
    annotator.press("Submit Label")
    assert np.array_equal(pool.final(), only(spots[::-1] + 2 * spots, 2, sample["slices"][0]))


def test_a_volume_of_one_slice_works(annotator, pool):
    voxels, spots = marked((*SHAPE[:2], 1))
    pool.holds(voxels)
    annotator.next_sample(brush=1)
    dot_the_spot(annotator)
    annotator.press("Submit Label")
    assert np.array_equal(pool.final(), spots)


def test_a_colour_frame_shows_upright_and_in_colour(annotator, pool):
    frame = np.full((31, 41, 3), 60, np.uint8)
    frame[4:7, 9:12] = (250, 20, 20)
    pool.holds(frame, suffix=".png")
    annotator.next_sample(brush=1)
    spot = annotator.sees(pink)
    assert (centre(spot) / spot.shape[::-1] < 0.4).all()
    annotator.drag(centre(spot))
    annotator.press("Submit Label")
    assert np.argwhere(pool.final_picture()).tolist() == [[5, 10]]


def test_a_stroke_on_a_real_heart_covers_the_anatomy_that_it_covered_on_screen(annotator, pool, data):
    file = nib.load(sorted((data / "msd_heart" / "images").iterdir())[0])
    pool.holds(np.asarray(file.dataobj), file.affine)
    sample = annotator.next_sample(brush=50)
    assert sample["strategy"] == "random"
    bare = annotator.screen()[..., 0]
    annotator.drag((170, 220), (280, 290))
    far_end = np.indices(bare.shape)[1] > 300
    annotator.sees(lambda screen: green(screen) & far_end)
    on_screen = ndimage.find_objects(annotator.sees(green).astype(int))[0]
    annotator.press("Submit Label")

    stored = pool.final()
    assert np.flatnonzero(stored.any(axis=(0, 1))).tolist() == sample["slices"]
    image, mask = (pool.facing_ras(array)[::-1, ::-1].T for array in (np.asarray(file.dataobj), stored))
    index = np.flatnonzero(mask.any(axis=(1, 2)))[0]
    in_file = ndimage.find_objects(mask[index])[0]
    grey_range = np.percentile(image, (0.5, 99.5))

    def likeness(picture):
        patch = picture[in_file].clip(*grey_range)
        seen = ndimage.zoom(bare[on_screen], np.divide(patch.shape, bare[on_screen].shape), order=1)
        return np.corrcoef(patch.ravel(), seen.ravel())[0, 1]

    rivals = [np.roll(image[index], shift, axis) for shift in (-2, 2) for axis in (0, 1)]
    rivals += [image[other] for other in (index - 1, index + 1) if 0 <= other < len(image)]
    assert likeness(image[index]) > max(0.9, *map(likeness, rivals))
