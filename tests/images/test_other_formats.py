"""Detached headers, archives, video, cines and microscopy."""

import shutil
import tarfile
import zipfile
from fractions import Fraction

import av
import imagecodecs
import nibabel as nib
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import SimpleITK as sitk
import tifffile

from nextslice.errors import TooLargeError, UserError
from nextslice.images import image as limits
from nextslice.images.discover import discover
from nextslice.images.display import display_of
from nextslice.images.formats import itk
from nextslice.images.formats.files import read_file
from tests.dicom_files import write_series
from tests.helpers import AFFINE, SHAPE, drawn, noise, save


def read_all(folder):
    listing = discover(folder)
    return {source.name: source.read() for source in listing.sources}, {s.file: s.reason for s in listing.skipped}


@pytest.mark.parametrize("name", ["a.mhd", "a.nhdr", "a.hdr", "analyze.hdr", "a.mgz"])
def test_a_volume_has_the_voxels_and_the_place_that_itk_gave_it(tmp_path, name):
    theirs = sitk.ReadImage(save(tmp_path / ".original.nii", noise(0)))
    if name == "a.mgz":
        nib.save(nib.MGHImage(noise(0), AFFINE), tmp_path / name)
    elif name == "analyze.hdr":
        nib.save(nib.AnalyzeImage(noise(0), AFFINE), tmp_path / name)
        theirs = sitk.ReadImage(tmp_path / name)
    else:
        sitk.WriteImage(theirs, tmp_path / name)
    images, skipped = read_all(tmp_path)
    [image] = images.values()
    assert np.array_equal(image.voxels[0], sitk.GetArrayFromImage(theirs).T)
    assert np.allclose(image.layout.grid.matrix, itk.grid_of(theirs).matrix)
    assert (skipped, image.layout.is_converted) == ({}, True)


@pytest.mark.parametrize("named", ["../outside.raw", "link.raw", "{folder}/outside.raw", "LIST", "a%d.raw 1 2 1"])
def test_a_header_may_name_a_data_file_only_inside_the_study(tmp_path, named):
    (study := tmp_path / "study").mkdir()
    (tmp_path / "outside.raw").write_bytes(bytes(8))
    (study / "link.raw").symlink_to(tmp_path / "outside.raw")
    named = named.format(folder=tmp_path)
    (study / "a.mhd").write_text(f"NDims = 3\nDimSize = 2 2 2\nElementType = MET_UCHAR\nElementDataFile = {named}\n")
    (study / "b.nhdr").write_text(
        f"NRRD0004\ntype: uchar\ndimension: 3\nsizes: 2 2 2\nencoding: raw\ndata file: {named}\n"
    )
    listing = discover(study)
    refused = {each.file for each in listing.skipped if "in another file" in each.reason}
    for source in listing.sources:
        with pytest.raises(UserError, match="in another file"):
            source.read()
        refused.add(source.paths[0].name)
    assert refused == {"a.mhd", "b.nhdr"}


def test_a_change_to_the_data_file_is_noticed(bench):
    sitk.WriteImage(sitk.GetImageFromArray(noise(0)), bench.images / "a.mhd")
    before = bench.open().store.find("a").volume.key
    (bench.images / "a.raw").write_bytes(noise(1).tobytes())
    assert bench.store.find("a").volume.key != before


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_picture_is_read_as_viewers_show_it(tmp_path, orientation):
    exif = PIL.Image.Exif()
    exif[PIL.ExifTags.Base.Orientation] = orientation
    PIL.Image.fromarray(noise(0, (8, 12)).astype(np.uint8)).save(tmp_path / "a.jpg", exif=exif)
    with PIL.Image.open(tmp_path / "a.jpg") as file:
        assert np.array_equal(read_file(tmp_path / "a.jpg").voxels[0, :, :, 0].T, PIL.ImageOps.exif_transpose(file))


def test_colours_of_16_bits_keep_their_values(tmp_path):
    pixels = noise(0, (8, 12, 3)).astype(np.uint16)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(pixels))
    tifffile.imwrite(tmp_path / "b.tif", pixels, photometric="rgb", compression="lzw")
    for name in ("a.png", "b.tif"):
        assert np.array_equal(read_file(tmp_path / name).voxels[..., 0].T, pixels)


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "resolution": (0.5, 0.25), "metadata": {"axes": "TZCYX", "spacing": 10, "unit": "um"}},
        {"ome": True, "metadata": {"axes": "TZCYX", "PhysicalSizeX": 2, "PhysicalSizeY": 4, "PhysicalSizeZ": 10}},
    ],
)
def test_a_hyperstack_has_its_axes_and_spacing(tmp_path, options):
    tifffile.imwrite(tmp_path / "a.tif", pixels := noise(0, (2, 5, 2, 8, 12)).astype(np.uint16), **options)
    images, skipped = read_all(tmp_path)
    assert (list(images), skipped) == (["a-t000", "a-t001"], {})
    assert np.array_equal(images["a-t001"].voxels, pixels[1].transpose(1, 3, 2, 0))
    assert np.allclose(images["a-t001"].layout.grid.spacing_mm, [0.002, 0.004, 0.01])


def test_a_guess_at_unnamed_axes_is_said_and_pages_written_one_by_one_are_slices(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", noise(0, (2, 5, 8, 12)), photometric="minisblack")
    for page in noise(1).T:
        tifffile.imwrite(tmp_path / "b.tif", page, append=True)
    images, skipped = read_all(tmp_path)
    assert images["a"].voxels.shape == (2, 12, 8, 5)
    assert "5 slices of 2 channels" in skipped["a.tif"]
    assert np.array_equal(images["b"].voxels[0], noise(1))


@pytest.mark.parametrize(("step", "has_b_values", "count"), [(40, False, 3), (1, False, 1), (40, True, 1)])
def test_a_fourth_axis_is_time_if_the_header_says_so(tmp_path, step, has_b_values, count):
    file = nib.Nifti1Image(voxels := noise(0, (*SHAPE, 3)), AFFINE)
    file.header.set_xyzt_units("mm", "sec")
    file.header["pixdim"][4] = step
    nib.save(file, tmp_path / "a.nii.gz")
    if has_b_values:
        (tmp_path / "a.bval").write_text("0 500 1000")
    images = read_all(tmp_path)[0].values()
    assert len(images) == count
    assert np.array_equal(np.concatenate([image.voxels for image in images]), np.moveaxis(voxels, -1, 0))


def test_a_zip_is_read_like_a_folder_within_the_limits(tmp_path, monkeypatch):
    write_series(inside := tmp_path / ".inside", noise(0), AFFINE, uid="1.1")
    sitk.WriteImage(sitk.GetImageFromArray(noise(1).T), inside / "b.mhd")
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for path in inside.iterdir():
            archive.write(path, f"scans/{path.name}")
    images, skipped = read_all(tmp_path)
    titles = {display_of(source, "").title: source.name for source in discover(tmp_path).sources}
    [series] = (name for title, name in titles.items() if title.startswith("MR"))
    assert (series.endswith("/1.1"), series.startswith("a.zip"), skipped) == (True, False, {})
    assert np.array_equal([images[name].voxels[0] for name in (series, "a.zip/scans/b")], [noise(0), noise(1)])
    monkeypatch.setattr(limits, "MAX_BYTES", 2000)
    assert "limit of 2,000 bytes" in read_all(tmp_path)[1]["a.zip"]


def test_a_video_is_a_stack_of_frames_within_the_limits(tmp_path, monkeypatch):
    frames = noise(0, (5, 16, 32, 3)).astype(np.uint8)
    with av.open(tmp_path / "a.mkv", "w") as container:
        stream = container.add_stream("ffv1", rate=25, width=32, height=16, pix_fmt="bgr0")
        for frame in [*map(av.VideoFrame.from_ndarray, frames), None]:
            container.mux(stream.encode(frame))
    image = read_file(tmp_path / "a.mkv")
    assert np.array_equal(image.voxels.T, frames)
    assert image.layout.grid.slicing_axis("sagittal") == 2

    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile a.mkv\n")
    with pytest.raises(UserError, match="not what its name says"):
        read_file(tmp_path / "list.mp4")
    monkeypatch.setattr(limits, "MAX_VOXELS", frames[:4].size)
    with pytest.raises(TooLargeError, match="cut it into clips"):
        read_file(tmp_path / "a.mkv")


@pytest.mark.parametrize(("degrees", "spacing"), [(0, [4 / 3, 1]), (90, [1, 4 / 3])])
def test_anamorphic_video_has_pixels_that_are_wider_than_tall(tmp_path, degrees, spacing):
    with av.open(tmp_path / "a.mov", "w") as container:
        stream = container.add_stream("png", rate=25, width=32, height=16, pix_fmt="rgb24")
        stream.codec_context.sample_aspect_ratio = Fraction(4, 3)
        stream.set_display_rotation(degrees)
        for frame in [*map(av.VideoFrame.from_ndarray, noise(0, (2, 16, 32, 3)).astype(np.uint8)), None]:
            container.mux(stream.encode(frame))
    assert read_file(tmp_path / "a.mov").layout.grid.spacing_mm[:2] == pytest.approx(spacing)


@pytest.mark.parametrize(
    ("unit", "mm"),
    [
        ("micrometer", 1e-3),
        ("Micrometres", 1e-3),
        ("\\u00B5m", 1e-3),
        ("nanometer", 1e-6),
        ("\\u212B", 1e-7),
        ("ms", 1),
    ],
)
def test_a_tiffs_unit_is_known_however_it_is_spelt_or_else_named(tmp_path, unit, mm):
    about = {"axes": "ZYX", "unit": unit, "spacing": 3}
    tifffile.imwrite(tmp_path / "a.tif", noise(0).astype(np.uint16), imagej=True, resolution=(2, 2), metadata=about)
    assert read_file(tmp_path / "a.tif").layout.grid.spacing_mm == pytest.approx([mm / 2, mm / 2, 3 * mm])
    assert ["'ms' is not known" in each.reason for each in discover(tmp_path).skipped] == ([True] if mm == 1 else [])


def test_what_looks_like_an_image_and_is_not_read_is_listed_with_advice(tmp_path):
    advice = {
        "a.7z": "unpack",
        "f.tar.gz": "damaged",
        "b.svs": "QuPath",
        "c.npy": "NIfTI",
        "d.raw": "header",
        "e.zip": "damaged",
    }
    for name in (*advice, "notes.txt", "table.csv.gz"):
        (tmp_path / name).write_bytes(b"junk")
    skipped = read_all(tmp_path)[1]
    assert {name: advice[name] in reason for name, reason in skipped.items()} == dict.fromkeys(advice, True)


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
def test_a_data_set_in_an_archive_is_read_with_its_masks(bench, kind):
    for number in (1, 2):
        save(bench.folder / f"set/Task/imagesTr/la_{number}.nii.gz", noise(number))
        save(bench.folder / f"set/Task/labelsTr/la_{number}.nii.gz", drawn(number, number + 1))
    shutil.make_archive(bench.images / "task", kind, bench.folder / "set")
    first, second = bench.open(import_labels=bench.images).study.images.dataset.cases
    assert (first.name.endswith("/Task/imagesTr/la_1"), bench.skipped()) == (True, {})
    assert np.array_equal(second.read().voxels[0], noise(2))
    assert np.array_equal(bench.final(second.name), drawn(2, 3))


def test_an_archive_of_masks_alone_is_paired_and_its_strays_are_named(bench):
    for name in ("a", "stray_9"):
        save(bench.folder / f"set/{name}.nii.gz", drawn(1, 2))
    shutil.make_archive(bench.folder / "masks/all", "zip", bench.folder / "set")
    bench.add("a").open(import_labels=bench.folder / "masks")
    assert np.array_equal(bench.final("a"), drawn(1, 2))
    assert list(bench.skipped()) == ["masks/all.zip/stray_9.nii.gz"]


def test_a_tar_file_keeps_to_its_folder_and_to_the_limits(tmp_path, monkeypatch):
    scan = save(tmp_path / ".scan.nii", noise(0))
    for name, inner in (("a.tar", "../b.nii"), ("b.tgz", "b.nii")):
        with tarfile.open(tmp_path / name, "w:gz") as archive:
            archive.add(scan, inner)
    images, skipped = read_all(tmp_path)
    assert (list(images), skipped) == (["b.tgz/b"], {"a.tar": "it names a file outside itself"})
    monkeypatch.setattr(limits, "MAX_BYTES", 1000)
    assert "limit of 1,000 bytes" in read_all(tmp_path)[1]["b.tgz"]


@pytest.mark.parametrize("depth", [1, 5])
def test_an_ome_tiff_in_several_files_is_one_image_and_labels_on_one_file_follow(bench, depth):
    pixels, names = noise(0, (2, depth, 8, 12)).astype(np.uint16), ["a_c0.ome.tif", "a_c1.ome.tif"]
    planes = "".join(
        f'<TiffData FirstC="{c}" FirstZ="{z}" IFD="{z}" PlaneCount="1"><UUID FileName="{name}">urn:uuid:{c}</UUID>'
        "</TiffData>"
        for c, name in enumerate(names)
        for z in range(depth)
    )
    sizes = f'SizeX="12" SizeY="8" SizeZ="{depth}" SizeC="2" SizeT="1" PhysicalSizeX="2" PhysicalSizeY="2"'

    def write(c):
        header = (
            f'<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{c}">'
            f'<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYZCT" Type="uint16" {sizes}>'
            f"{planes}</Pixels></Image></OME>"
        )
        tifffile.imwrite(bench.images / names[c], pixels[c], description=header, metadata=None)

    write(1)
    bench.open().answer("a_c1.ome", depth - 1, label := drawn(0, shape=(12, 8, 1))[:, :, 0])
    write(0)
    [case] = bench.open().study.images.dataset.cases
    assert np.array_equal(case.read().voxels, pixels.transpose(0, 3, 2, 1))
    assert np.array_equal(bench.final(case.name)[:, :, depth - 1], label)


def test_the_frames_of_a_cine_are_one_recording(tmp_path):
    for name in ("a_4d", "b-two_cine"):
        save(tmp_path / f"{name}.nii", noise(0, (*SHAPE, 3)))
    save(tmp_path / "c-t000.nii", noise(1))
    assert [each.recording for each in discover(tmp_path).sources] == [*3 * ["a_4d"], *3 * ["b-two_cine"], "c-t000"]
