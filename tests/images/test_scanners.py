"""DICOM as scanners and archives write it."""

import gzip
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pydicom
import pytest
from pydicom.data import get_testdata_file
from pydicom.uid import EnhancedCTImageStorage, NuclearMedicineImageStorage

from nextslice.images.discover import discover
from nextslice.images.grid import Grid
from tests.dicom_files import LPS, instances, item, write_series
from tests.helpers import AFFINE, SHAPE, noise

UNPLACED = {"ImagePositionPatient": None, "ImageOrientationPatient": None, "PixelSpacing": None}


def volumes(folder):
    listing = discover(folder)
    return [source.read() for source in listing.sources], " ".join(each.reason for each in listing.skipped)


def assert_holds(images, *expected):
    assert len(images) == len(expected)
    for image, voxels in zip(images, expected, strict=True):
        assert np.array_equal(image.voxels, voxels if np.ndim(voxels) == 4 else [voxels])


def multiframe(path, voxels, **attributes):
    whole = next(instances(voxels, AFFINE, NumberOfFrames=voxels.shape[2], **attributes))
    whole.PixelData = voxels.T.astype("<i2").tobytes()
    whole.save_as(path, enforce_file_format=True)


def raised(slices):
    return Grid.of(SHAPE, AFFINE).part((0, 0, slices), SHAPE).matrix


@pytest.mark.parametrize("tag", ["TemporalPositionIdentifier", "EchoTime", "DiffusionBValue", "TriggerTime"])
def test_channels_follow_their_tag_whatever_the_instance_numbers(tmp_path, tag):
    for channel in range(2):
        for index, dataset in enumerate(instances(noise(channel), AFFINE, uid="1.1", **{tag: 1 + channel})):
            dataset.InstanceNumber = 2 * index + (index + channel) % 2
            dataset.save_as(tmp_path / f"{index}{channel}", enforce_file_format=True)
    assert_holds(volumes(tmp_path)[0], [noise(0), noise(1)])


def test_each_phase_of_a_cine_is_a_volume(tmp_path):
    phases = [noise(phase)[:, :, :2] for phase in range(9)]
    for phase, voxels in enumerate(phases):
        write_series(tmp_path, voxels, AFFINE, uid="1.1", prefix=f"{9 - phase}-", TriggerTime=40 * phase)
    assert_holds(volumes(tmp_path)[0], *phases)


def test_stacks_are_told_apart_and_a_stray_image_or_a_side_file_sinks_none(tmp_path):
    sagittal = AFFINE[[2, 0, 1, 3]]
    write_series(tmp_path, noise(0), AFFINE, uid="1.1", AcquisitionNumber=1)
    write_series(tmp_path, noise(1)[:, :, :4], raised(1), uid="1.1", prefix="late", AcquisitionNumber=2)
    write_series(tmp_path, noise(2)[:, :, :3], sagittal, uid="1.1", prefix="sagittal")
    write_series(tmp_path, noise(3, (5, 5, 1)), AFFINE, uid="1.1", prefix="screen", InstanceNumber=99, **UNPLACED)
    raw = next(instances(noise(4), AFFINE, uid="1.1", SOPClassUID=pydicom.uid.RawDataStorage))
    del raw.PixelData
    raw.save_as(tmp_path / "XX_0001", enforce_file_format=True)
    multiframe(tmp_path / "dose", noise(5), Modality="RTDOSE")
    images, notes = volumes(tmp_path)
    assert_holds(images, noise(0), noise(1)[:, :, :4], noise(2)[:, :, :3])
    assert ("number 99 belongs to no stack" in notes, "dose grid" in notes, "damaged" in notes) == (True, True, False)


def test_a_file_whose_compressed_pixels_are_damaged_is_left_out_of_its_series(bench):
    for index, dataset in enumerate(instances(noise(0), AFFINE, uid="1.1")):
        dataset.compress(pydicom.uid.RLELossless)
        if index == 5:
            dataset.file_meta.TransferSyntaxUID = pydicom.uid.JPEG2000Lossless
        dataset.save_as(bench.images / str(index), enforce_file_format=True)
    bench.open().study.images.rescan()
    assert np.array_equal(bench.store.find("1.1").on_disk().read().voxels[0], noise(0)[:, :, :5])
    assert "damaged" in bench.open().skipped()["5"]


def test_a_slice_in_which_two_acquisitions_meet_is_used_once(tmp_path):
    write_series(tmp_path, noise(0)[:, :, :4], AFFINE, uid="1.1", AcquisitionNumber=1)
    write_series(tmp_path, noise(0)[:, :, 3:], raised(3), uid="1.1", prefix="next", AcquisitionNumber=2)
    images, notes = volumes(tmp_path)
    assert_holds(images, noise(0))
    assert "repeats the place" in notes


@pytest.mark.parametrize("patients", [("1", "1"), ("1", "2")])
def test_scans_that_share_all_their_uids_stay_apart(tmp_path, patients):
    scans = [noise(seed) * (np.arange(SHAPE[2]) > 0) for seed in range(2)]  # their first slices are alike
    for number, voxels in enumerate(scans):
        write_series(
            tmp_path / str(number), voxels, AFFINE, uid="1.1", SOPInstanceUID="1.2", PatientID=patients[number]
        )
    assert_holds(volumes(tmp_path)[0], *scans)


def test_radiographs_and_loops_need_no_position(tmp_path):
    for view in range(2):
        options = {"Modality": "DX", "ImagerPixelSpacing": [0.2, 0.1], "InstanceNumber": view, **UNPLACED}
        write_series(tmp_path, noise(view)[:, :, :1], AFFINE, uid="1.1", prefix=f"view{view}", **options)
    multiframe(tmp_path / "loop", noise(2), uid="1.2", Modality="US", FrameTime=33, **UNPLACED)
    images, notes = volumes(tmp_path)
    assert_holds(images, noise(0)[:, :, :1], noise(1)[:, :, :1], noise(2))
    assert (images[0].layout.grid.spacing_mm[:2].tolist(), notes) == ([0.1, 0.2], "")
    assert images[2].layout.grid.slicing_axis("coronal") == 2


def test_a_tomogram_of_nuclear_medicine_is_placed_by_its_detector(tmp_path):
    first = next(instances(noise(0), AFFINE))
    detector = item(
        ImagePositionPatient=first.ImagePositionPatient, ImageOrientationPatient=first.ImageOrientationPatient
    )
    options = {"SOPClassUID": NuclearMedicineImageStorage, "Modality": "NM", "SliceVector": [1, 2, 3, 4, 5, 6]}
    options |= {"DetectorInformationSequence": [detector], "SpacingBetweenSlices": -4}
    multiframe(tmp_path / "a", noise(0), ImagePositionPatient=None, ImageOrientationPatient=None, **options)
    [image], _ = volumes(tmp_path)
    assert_holds([image], noise(0)[:, :, ::-1])
    assert np.allclose(image.layout.grid.matrix, raised(-5))


def test_an_enhanced_file_has_a_scale_and_a_time_point_for_each_frame(tmp_path):
    groups = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=(LPS @ raised(frame % 3))[:3, 3].tolist())],
            PixelValueTransformationSequence=[item(RescaleSlope=1 + frame, RescaleIntercept=-frame)],
            FrameContentSequence=[item(TemporalPositionIndex=2 - frame // 3)],
        )
        for frame in range(6)
    ]
    multiframe(tmp_path / "a", noise(0), SOPClassUID=EnhancedCTImageStorage, PerFrameFunctionalGroupsSequence=groups)
    values = noise(0) * np.arange(1, 7) - np.arange(6)
    assert_holds(volumes(tmp_path)[0], [values[:, :, 3:], values[:, :, :3]])


def test_floats_no_preamble_and_gzip(tmp_path):
    for index, dataset in enumerate(instances(noise(0), AFFINE, uid="1.1", BitsAllocated=32)):
        dataset.FloatPixelData = (noise(0)[:, :, index].T / 8).astype("<f4").tobytes()
        del dataset.PixelData, dataset.BitsStored, dataset.HighBit, dataset.PixelRepresentation
        dataset.save_as(tmp_path / f"map{index}", enforce_file_format=True)
    for index, dataset in enumerate(instances(noise(1), AFFINE, uid="1.2")):
        del dataset.file_meta
        dataset.save_as(tmp_path / f"bare{index}", implicit_vr=True)
    for path in write_series(tmp_path, noise(2), AFFINE, uid="1.3"):
        path.with_suffix(".dcm.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    assert_holds(volumes(tmp_path)[0], noise(0) / 8, noise(1), noise(2))


@pytest.mark.filterwarnings("ignore:The DICOM readers")
def test_a_real_mosaic_is_read_as_nibabel_reads_it(tmp_path):
    from nibabel.nicom.dicomwrappers import wrapper_from_file

    path = shutil.copy(Path(nib.__file__).parent / "nicom/tests/data/siemens_dwi_1000.dcm.gz", tmp_path)
    [image], theirs = volumes(tmp_path)[0], wrapper_from_file(path)
    assert np.array_equal(image.voxels[0], theirs.get_data().swapaxes(0, 1))
    assert np.allclose(image.layout.grid.matrix, LPS @ theirs.affine[:, [1, 0, 2, 3]])


@pytest.mark.parametrize("name", ["SC_rgb_rle_16bit_2frame.dcm", "SC_rgb_rle_2frame.dcm", "image_dfl.dcm"])
def test_real_files_with_no_position_have_pydicoms_values(tmp_path, name):
    path = shutil.copy(get_testdata_file(name, download=False), tmp_path)
    [image], _ = volumes(tmp_path)
    assert np.array_equal(image.voxels.T.squeeze(), pydicom.dcmread(path).pixel_array)
