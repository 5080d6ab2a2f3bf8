import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from nextslice.errors import UserError
from nextslice.images.formats.files import read_file, write_mask
from nextslice.images.grid import Grid, misfit, place
from nextslice.images.intensity import Intensity
from nextslice.images.masks.reading import read_mask
from nextslice.images.slicing import Slicing, planes
from nextslice.model.inference.plan import is_ct
from tests.helpers import AFFINE, ORIENTATIONS, SHAPE, drawn, noise, reoriented, save

orientations = st.sampled_from(ORIENTATIONS)


@st.composite
def affines(draw, max_degrees=180):
    affine = np.eye(4)
    angles = draw(st.tuples(*[st.floats(-max_degrees, max_degrees)] * 3))
    affine[:3, :3] = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
    affine[:3, :3] *= draw(st.tuples(*[st.floats(0.3, 6)] * 3))
    affine[:3, 3] = draw(st.tuples(*[st.floats(-300, 300)] * 3))
    return affine


@given(affines(), st.tuples(*[st.integers(1, 7)] * 3), orientations, st.sampled_from([".nii.gz", ".nrrd"]))
def test_a_mask_stored_with_any_axes_is_the_same_in_the_world(tmp_path, affine, shape, orientation, suffix):
    mask = (noise(0, shape) % 3).astype(np.uint8)
    image = read_file(save(tmp_path / "image.nii.gz", noise(1, shape), affine))
    turned = read_file(save(tmp_path / "turned.nii.gz", *reoriented(mask, affine, orientation)))
    write_mask(tmp_path / f"mask{suffix}", turned.voxels[0], turned.layout)
    assert np.array_equal(read_mask(tmp_path / f"mask{suffix}", image.layout, ["a", "b"]).mask, mask)


@given(affines(max_degrees=15), orientations, st.sampled_from(["axial", "coronal", "sagittal"]))
def test_the_same_slices_are_seen_however_a_volume_is_stored(affine, orientation, plane):
    def stack(voxels, affine):
        grid = Grid.of(voxels.shape, affine)
        slicing = Slicing.of(grid, grid.slicing_axis(plane))
        assert np.array_equal(slicing.upright(planes(voxels, slicing.axis)[1]), slicing.stack(voxels)[1])
        return slicing.stack(voxels)

    first, second = stack(noise(0), affine), stack(*reoriented(noise(0), affine, orientation))
    assert np.array_equal(first, second) or np.array_equal(first, second[::-1])


@pytest.mark.parametrize(
    ("spacing", "plane", "axis"),
    [((1, 1, 1), "axial", 2), ((1, 1, 1), "sagittal", 0), ((1, 5, 1), "axial", 1), ((1, 3, 3), "coronal", 1)],
)
def test_the_coarsest_axis_is_sliced_else_the_plane(spacing, plane, axis):
    assert Grid.of(SHAPE, np.diag([*spacing, 1])).slicing_axis(plane) == axis


def test_a_shift_of_half_a_voxel_is_not_the_same_grid():
    shifted = AFFINE.copy()
    shifted[2, 3] += 2
    assert place(Grid.of(SHAPE, shifted), Grid.of(SHAPE, AFFINE)) is None


def with_forms(path, *, sform, qform, codes):
    file = nib.Nifti1Image(noise(0), None)
    file.set_qform(qform, codes[0])
    file.set_sform(sform, codes[1])
    nib.save(file, path)
    return path


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd"])
@pytest.mark.parametrize(("shear", "codes"), [(1e-5, (0, 2)), (0.05, (1, 1)), (0.05, (1, 2)), (0, (0, 0)), (0, (1, 0))])
def test_simpleitk_opens_our_mask_on_its_grid_for_the_image_and_we_take_it_back(tmp_path, shear, codes, suffix):
    sform = AFFINE.copy()
    sform[0, 2] = shear * 4
    path = with_forms(tmp_path / "image.nii", sform=sform, qform=AFFINE, codes=codes)
    layout = read_file(path).layout
    write_mask(tmp_path / f"mask{suffix}", drawn(1), layout)

    image, mask = sitk.ReadImage(path), sitk.ReadImage(tmp_path / f"mask{suffix}")
    for part in ("GetSize", "GetOrigin", "GetSpacing", "GetDirection"):
        assert getattr(mask, part)() == pytest.approx(getattr(image, part)(), abs=1e-4)
    sitk.WriteImage(mask, tmp_path / "from_viewer.nii.gz")
    assert np.array_equal(read_mask(tmp_path / "from_viewer.nii.gz", layout, ["a"]).mask, drawn(1))


def test_an_image_that_viewers_would_mirror_is_refused(tmp_path):
    _, mirrored = reoriented(noise(0), AFFINE, np.array([[0, -1], [1, 1], [2, 1]]))
    with pytest.raises(UserError, match="qform and sform"):
        read_file(with_forms(tmp_path / "image.nii", sform=AFFINE, qform=mirrored, codes=(1, 2)))


@pytest.mark.parametrize(
    ("spacing", "plane", "axis"), [((0.8, 0.8, 0.625), "axial", 2), ((1, 1, 1), "coronal", 1), ((3, 1, 1), "axial", 0)]
)
def test_the_plane_decides_unless_the_slices_are_thick(spacing, plane, axis):
    assert Grid.of((9, 9, 9), np.diag([*spacing, 1])).slicing_axis(plane) == axis


def test_an_axis_that_is_reversed_about_its_first_slice_is_named():
    assert "towards RAI, the image's towards RAS" in misfit(
        *(Grid.of((9, 9, 9), np.diag([1, 1, z, 1])) for z in (-1, 1))
    )


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [(-8192, 900, True), (-120, 700, True), (30, 180, True), (0, 900, False), (-4096, 4094, False)],
)
def test_a_padded_or_cropped_ct_leaves_a_pool_ct_and_an_mr_does_not(low, high, expected):
    assert is_ct([[Intensity(-1000, 900, -400, 450)], [Intensity(low, high, 0, 100)]]) == expected
