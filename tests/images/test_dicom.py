import shutil

import nibabel as nib
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from pydicom import Dataset
from pydicom.uid import EnhancedMRImageStorage, RLELossless
from scipy.spatial.transform import Rotation

from nextslice.images.dicom import headers as dicom
from nextslice.images.dicom import seg
from nextslice.images.discover import discover
from nextslice.images.formats import itk
from nextslice.images.grid import Grid, place
from nextslice.images.masks.record import Record
from tests.dicom_files import instances, seg_of, write_series
from tests.helpers import AFFINE, ORIENTATIONS, SHAPE, drawn, noise, reoriented


def read(folder):
    [source] = discover(folder).sources
    return source.read()


@given(
    orientation=st.sampled_from(ORIENTATIONS),
    angles=st.tuples(*[st.floats(-40, 40)] * 3),
    shape=st.tuples(*[st.integers(2, 9)] * 3),
    spacing=st.tuples(*[st.floats(0.3, 5)] * 3),
)
def test_a_series_and_its_seg_keep_their_place_in_the_world(tmp_path_factory, orientation, angles, shape, spacing):
    turn = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
    voxels, affine = noise(0, shape), nib.affines.from_matvec(turn * spacing, [5, -80, 31])
    files = write_series(folder := tmp_path_factory.mktemp("series"), *reoriented(voxels, affine, orientation))
    image = read(folder)
    assert np.array_equal(place(image.layout.grid, Grid.of(shape, affine)).apply(image.voxels[0]), voxels)

    mask = (image.voxels[0] % 3).astype(np.uint8)
    record = Record(axis=2, total_slices=mask.shape[2], classes=("a", "lésion"), confirmed=[0])
    seg_of(mask, files, record).save_as(folder / "seg.dcm")
    back = seg.Seg.open(folder / "seg.dcm")
    assert np.array_equal(back.drawing(image.layout.grid, record.classes).mask, mask)
    assert back.record == record


@pytest.mark.parametrize("name", ["dicom_mr_prostate", "dicom_mr_hippocampus", "dicom_ct_liver/series"])
def test_real_series_are_read_as_itk_reads_them(data, name):
    image, reader = read(data / "formats" / name), sitk.ImageSeriesReader()
    reader.SetFileNames(reader.GetGDCMSeriesFileNames(str(data / "formats" / name)))
    theirs = reader.Execute()
    assert np.array_equal(image.voxels[0], sitk.GetArrayFromImage(theirs).T)
    assert place(itk.grid_of(theirs), image.layout.grid).is_identity


def test_series_are_found_wherever_their_files_are(tmp_path):
    first = write_series(tmp_path / "mixed", noise(0), AFFINE, uid="1.1")
    write_series(tmp_path / "mixed", noise(1), AFFINE, uid="1.2", prefix="other")
    write_series(
        tmp_path / "mixed", noise(2)[:, :, :1], np.eye(4), uid="1.2", prefix="s", ImageType=["A", "B", "LOCALIZER"]
    )
    shutil.copy(first[0], tmp_path / "copy.DCM")
    (tmp_path / "notes").write_text("not DICOM")
    (tmp_path / "broken.dcm").write_text("not DICOM either")
    listing = discover(tmp_path)
    assert [skipped.file for skipped in listing.skipped] == ["broken.dcm", "1.2"]
    assert "localizer" in listing.skipped[1].reason
    assert [source.name for source in listing.sources] == ["1.1", "1.2"]
    for seed, source in enumerate(listing.sources):
        assert np.array_equal(source.read().voxels[0], noise(seed))


def test_rescaling_compression_tilt_and_echoes(tmp_path):
    tilted = AFFINE + np.outer([0, 1, 0, 0], [0, 0, 1, 0])
    for echo in range(2):
        options = {"uid": "1.1", "InstanceNumber": echo, "RescaleSlope": 0.5, "RescaleIntercept": -1024}
        options |= {"Modality": "CT", "SOPClassUID": pydicom.uid.CTImageStorage}
        for number, dataset in enumerate(instances(noise(echo), tilted, **options)):
            dataset.compress(RLELossless)
            dataset.save_as(tmp_path / f"{number}-{1 - echo}.dcm", enforce_file_format=True)
    image = read(tmp_path)
    assert np.array_equal(image.voxels, np.stack([noise(0), noise(1)]) / 2 - 1024)
    assert np.allclose(image.layout.grid.matrix, tilted)


def test_an_enhanced_file_holds_a_whole_volume(tmp_path):
    singles = list(instances(noise(0), AFFINE, SOPClassUID=EnhancedMRImageStorage))[::-1]

    def group(source, **sequences):
        made = Dataset()
        for sequence, keywords in sequences.items():
            made.update({sequence: [Dataset({source[keyword].tag: source[keyword] for keyword in keywords})]})
        return made

    whole = singles[0]
    whole.PerFrameFunctionalGroupsSequence = [group(s, PlanePositionSequence=["ImagePositionPatient"]) for s in singles]
    shared = {"PlaneOrientationSequence": ["ImageOrientationPatient"], "PixelMeasuresSequence": ["PixelSpacing"]}
    whole.SharedFunctionalGroupsSequence = [group(whole, **shared)]
    whole.NumberOfFrames, whole.PixelData = len(singles), b"".join(single.PixelData for single in singles)
    del whole.ImagePositionPatient, whole.ImageOrientationPatient, whole.PixelSpacing
    whole.save_as(tmp_path / "all.dcm", enforce_file_format=True)
    assert np.array_equal(read(tmp_path).voxels[0], noise(0))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.unlink(), "steps of 4 to 8 mm"),
        (lambda path: path.write_bytes(path.read_bytes()[:-50]), "image number 3 is cut short"),
    ],
)
def test_a_series_with_a_hole_is_read_as_two_runs(tmp_path, damage, cause):
    damage(write_series(tmp_path, noise(0), AFFINE)[2])
    listing = discover(tmp_path)
    assert any(cause in skipped.reason for skipped in listing.skipped)
    for source, first in zip(listing.sources, (3, 0), strict=True):
        image = source.read()
        at = place(image.layout.grid, Grid.of(SHAPE, AFFINE), cropped=True)
        assert at.region[2] == slice(first, first + 2 + (first > 0))
        assert np.array_equal(image.voxels[0], noise(0)[at.region])


def test_a_restart_reads_no_header_again_and_a_renamed_folder_is_followed(bench, monkeypatch):
    write_series(bench.images / "one", noise(0), AFFINE, uid="1.1")
    bench.open().submit("1.1", drawn(2))
    with monkeypatch.context() as patch:
        patch.setattr(dicom, "header", None)
        assert bench.open().store.dataset.total_slices == SHAPE[2]
    (bench.images / "one").rename(bench.images / "two")
    assert np.array_equal(bench.store.find("1.1").on_disk().read().voxels[0], noise(0))
    assert np.array_equal(bench.final("1.1"), drawn(2))
