"""Files as they come, through Next Sample, inference and Submit."""

import shutil

import nibabel as nib
import numpy as np
import PIL.Image
import pytest
import SimpleITK as sitk
import tifffile

from nextslice.images.discover import discover
from nextslice.images.formats import itk
from nextslice.images.formats.files import read_file
from nextslice.images.grid import place
from tests.helpers import noise


@pytest.fixture(scope="module")
def server(new_server):
    """With a model for one channel. Images with more get what is drawn so far."""
    with new_server(strategy="random", auto_train=False, steps=2) as server:
        server.answer(server.client.next_sample())
        server.client.call("POST", "/train/?run_sync=true")
        for path in server.studies.glob("*.nii.gz"):
            path.unlink()
        yield server


def round_trip(server):
    """As a client that reads with ITK would: its mask takes its geometry from what the server sent."""
    assert server.client.status().skipped == []
    sample = server.client.next_sample()
    image, path = server.image(sample.id), server.folder / "mask.nrrd"
    form = {"params": '{"result_extension": ".nrrd"}'}
    path.write_bytes(
        server.client.call("POST", f"/infer/segmentation?image={sample.id}&output=image", data=form).content
    )
    sent, channel = sitk.ReadImage(path), np.nan_to_num(image.voxels[0])
    assert place(read_file(path).layout.grid, image.layout.itk_grid or image.layout.grid).is_identity

    drawn = (channel > np.median(channel)).astype(np.uint8) * 2
    mine = sitk.GetImageFromArray(drawn.T.reshape(sent.GetSize()[::-1]))
    mine.CopyInformation(sent)
    sitk.WriteImage(mine, path)
    server.put(sample.id, path.read_bytes(), name="mask.nrrd", slices=sample.slices).raise_for_status()
    on_slice = np.indices(drawn.shape)[sample.axis] == sample.slices[0]
    assert np.array_equal(server.final(sample.volume), drawn * on_slice)


def test_every_real_image_goes_through(server, data):
    listing = discover(data / "formats")
    assert listing.skipped == []
    assert len(listing.sources) >= 9
    label = data / "formats/nifti/prostate_00_label.nii"  # named like a mask, so it goes in under another name
    for paths in [*(source.paths for source in listing.sources), (label,)]:
        server.replace_images(
            lambda folder, paths=paths: [shutil.copy(p, folder / p.name.replace("_label", "")) for p in paths]
        )
        round_trip(server)


def write_mha(folder):
    image = sitk.GetImageFromArray(noise(1).T)
    itk.set_grid(image, itk.Grid.of(image.GetSize(), nib.affines.from_matvec(np.diag([1, -2, -3]), [4, 5, 6])))
    sitk.WriteImage(image, folder / "volume.mha", useCompression=True)


def write_pages(folder):
    first, *rest = (PIL.Image.fromarray(plane.astype(np.uint16)) for plane in noise(2).T)
    first.save(folder / "stack.TIFF", save_all=True, append_images=rest)


def write_float_frame(folder):
    PIL.Image.fromarray(noise(3, (20, 30)).astype(np.float32) / 7).save(folder / "frame.tif", compression="tiff_lzw")


def write_detached(folder):
    sitk.WriteImage(sitk.GetImageFromArray(noise(4).T), folder / "volume.mhd")


def write_turned(folder):
    exif = PIL.Image.Exif()
    exif[PIL.ExifTags.Base.Orientation] = 6
    PIL.Image.fromarray(noise(5, (20, 30, 3)).astype(np.uint8)).save(folder / "photo.jpg", exif=exif)


def write_hyperstack(folder):
    sizes = {"axes": "ZCYX", "PhysicalSizeX": 0.2, "PhysicalSizeY": 0.2, "PhysicalSizeZ": 1}
    tifffile.imwrite(folder / "cells.ome.tif", noise(6, (5, 2, 8, 12)), metadata=sizes)


@pytest.mark.parametrize(
    "write", [write_mha, write_pages, write_float_frame, write_detached, write_turned, write_hyperstack]
)
def test_other_formats_go_through(server, write):
    server.replace_images(write)
    round_trip(server)


def test_a_header_cannot_name_another_file_as_its_voxels(server, tmp_path):
    (secret := tmp_path / "secret.raw").write_bytes(bytes(8))
    header = f"NDims = 3\nDimSize = 2 2 2\nElementType = MET_UCHAR\nElementDataFile = {secret}\n"
    reply = server.http.post("/infer/segmentation", files={"file": ("a.mha", header.encode())})
    assert (reply.status_code, "in another file" in reply.text) == (400, True)
