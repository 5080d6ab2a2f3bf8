import gzip

import nibabel as nib
import nrrd
import numpy as np
import PIL.Image
import pytest
import SimpleITK as sitk

from nextslice.errors import TooLargeError, UserError
from nextslice.images.formats.files import OWN_MASK_SUFFIX, read_file, write_mask
from nextslice.images.masks.reading import read_mask
from nextslice.images.summary import content_key, intensities, thumbnails
from tests.helpers import AFFINE, SHAPE, drawn, noise, save


@pytest.mark.parametrize(("extra", "channels"), [((), 1), ((1,), 1), ((2,), 2), ((1, 3), 3)])
def test_further_axes_are_channels(tmp_path, extra, channels):
    voxels = noise(0, SHAPE + extra)
    image = read_file(save(tmp_path / "a.nii.gz", voxels))
    assert image.voxels.shape == (channels, *SHAPE)
    assert np.array_equal(image.voxels[-1], voxels.reshape(*SHAPE, -1)[..., -1])


@pytest.mark.parametrize("channel_axis", [0, 3])
def test_an_nrrd_with_channels(tmp_path, channel_axis):
    voxels = noise(0, (2, *SHAPE))
    kinds, directions = ["domain"] * 3, AFFINE[:3, :3].tolist()
    kinds.insert(channel_axis, "list")
    directions.insert(channel_axis, [np.nan] * 3)
    header = {"space": "RAS", "kinds": kinds, "space directions": np.array(directions), "space origin": AFFINE[:3, 3]}
    nrrd.write(str(tmp_path / "a.nrrd"), np.moveaxis(voxels, 0, channel_axis), header)
    image = read_file(tmp_path / "a.nrrd")
    assert np.array_equal(image.voxels, voxels)
    assert np.allclose(image.layout.grid.matrix, AFFINE)


@pytest.mark.parametrize(
    ("name", "shape", "dtype", "channels"),
    [
        ("grey.png", (8, 12), np.uint8, 1),
        ("deep.png", (8, 12), np.uint16, 1),
        ("colour.PNG", (8, 12, 3), np.uint8, 3),
        ("alpha.png", (8, 12, 4), np.uint8, 3),
        ("photo.jpeg", (8, 12, 3), np.uint8, 3),
    ],
)
def test_a_picture_is_a_volume_of_one_slice(tmp_path, name, shape, dtype, channels):
    PIL.Image.fromarray(noise(0, shape).astype(dtype)).save(tmp_path / name)
    image = read_file(tmp_path / name)
    assert image.voxels.shape == (channels, 12, 8, 1)
    assert np.array_equal(image.voxels[0, :, :, 0].T, np.atleast_3d(PIL.Image.open(tmp_path / name))[..., 0])


def test_the_mask_of_a_scaled_image_is_plain_uint8(tmp_path):
    file = nib.Nifti1Image(noise(0), AFFINE)
    file.header.set_slope_inter(0.5, -100)
    nib.save(file, tmp_path / "a.nii")
    image = read_file(tmp_path / "a.nii")
    assert np.array_equal(image.voxels[0], noise(0) * 0.5 - 100)
    write_mask(tmp_path / "mask.nii", drawn(1), image.layout)
    mask = np.asarray(nib.load(tmp_path / "mask.nii").dataobj)
    assert mask.dtype == np.uint8
    assert np.array_equal(mask, drawn(1))


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.nrrd", "a.png"])
@pytest.mark.parametrize(("keep", "cause"), [(0, "empty"), (0.6, "cut short"), (0.01, "cut short|header")])
def test_a_damaged_file_is_refused_with_the_cause(tmp_path, name, keep, cause):
    path = tmp_path / name
    sitk.WriteImage(sitk.GetImageFromArray(noise(0, (64, 64)).astype(np.uint16)), path)
    path.write_bytes(path.read_bytes()[: int(keep * path.stat().st_size)])
    with pytest.raises(UserError, match=cause):
        read_file(path)


def test_a_header_past_the_limit_is_refused_before_any_voxel_is_read(tmp_path):
    header = nib.Nifti1Header()
    header.set_data_shape((20000, 20000, 2000))
    header["vox_offset"] = 352
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(8)))
    (tmp_path / "a.nrrd").write_text(
        "NRRD0004\ntype: short\ndimension: 3\nsizes: 9000 9000 9000\nencoding: gzip\nendian: little\n\nx"
    )
    PIL.Image.new("1", (9000, 9000)).save(tmp_path / "a.png")
    for name in ("a.nii.gz", "a.nrrd", "a.png"):
        with pytest.raises(TooLargeError, match="limit"):
            read_file(tmp_path / name)


@pytest.mark.parametrize("field", ["\ndata file: ", "\ndatafile: ", "\nData File: ", "\n# note\rdata file: "])
def test_an_nrrd_cannot_name_another_file_as_its_voxels(tmp_path, field):
    (tmp_path / "other").write_bytes(bytes(8))
    text = f"NRRD0004\ntype: uchar\ndimension: 3\nsizes: 2 2 2\nencoding: raw{field}{tmp_path / 'other'}\n\n"
    (tmp_path / "a.nrrd").write_bytes(text.encode())
    with pytest.raises(UserError, match="another file"):
        read_file(tmp_path / "a.nrrd")


def test_the_key_follows_voxels_and_geometry_but_not_the_format(tmp_path):
    def key(name, voxels, affine=AFFINE):
        return content_key(read_file(save(tmp_path / name, voxels, affine)))

    original = key("a.nii.gz", noise(0))
    sitk.WriteImage(sitk.ReadImage(tmp_path / "a.nii.gz"), tmp_path / "a.nrrd")
    assert original == key("b.nii", noise(0).astype(np.float32)) == content_key(read_file(tmp_path / "a.nrrd"))
    assert len({original, key("c.nii", noise(1)), key("d.nii", noise(0), np.eye(4))}) == 3


def test_the_key_never_changes_since_stored_labels_depend_on_it(tmp_path):
    voxels = np.arange(24, dtype=np.int16).reshape(2, 3, 4)
    assert content_key(read_file(save(tmp_path / "a.nii", voxels))) == "b96aca78c92f8d18d701ecc884e66f80"


def test_real_odd_files_are_read_and_take_their_own_mask_back(data, tmp_path):
    paths = [*(data / "formats/nifti").glob("*.nii*"), data / "formats/slicer/CTChest4.nrrd"]
    assert len(paths) == 7
    for path in paths:
        image = read_file(path)
        assert np.isfinite(thumbnails(image, image.layout.grid.slicing_axis("axial"), intensities(image))).all()
        mask = (image.voxels[0] > np.nanmean(image.voxels[0])).astype(np.uint8)
        for suffix in (OWN_MASK_SUFFIX[image.layout.format], ".nrrd"):
            write_mask(tmp_path / f"mask{suffix}", mask, image.layout)
            assert np.array_equal(read_mask(tmp_path / f"mask{suffix}", image.layout, ["a"]).mask, mask), path.name


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.nrrd", "a.mha", "a.tif"])
def test_no_reader_makes_up_the_end_of_a_file_that_is_cut_short(tmp_path, name, compressed):
    sitk.WriteImage(sitk.GetImageFromArray(noise(0, (6, 40, 40))), path := tmp_path / name, useCompression=compressed)
    whole = path.read_bytes()
    assert read_file(path).voxels.shape == (1, 40, 40, 6)
    for share in (0.1, 0.5, 0.9):
        path.write_bytes(whole[: int(share * len(whole))])
        with pytest.raises(UserError, match="cut short"):
            read_file(path)
