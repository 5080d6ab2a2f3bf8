"""Several scans of one patient, masks that nearly fit, and units."""

import shutil

import nibabel as nib
import numpy as np
import pydicom
import pytest
import tifffile
from pydicom.uid import RTStructureSetStorage

from nextslice.images.formats import nifti
from nextslice.images.formats.files import read_file, write_mask
from nextslice.images.masks.record import Record
from nextslice.labels.standing import voxel_ml
from nextslice.offline.maintenance.check import check
from tests.dicom_files import LPS, PATIENT, instances, item, seg_of, write_series
from tests.helpers import AFFINE, SHAPE, drawn, noise, save
from tests.images.folders import imported, said

COARSE = AFFINE @ [[2, 0, 0, 0.5], [0, 2, 0, 0.5], [0, 0, 1, 0], [0, 0, 0, 1]]
COARSE_SHAPE = (6, 5, 6)
SPOT = np.zeros(COARSE_SHAPE, np.uint8)
SPOT[1:3, 2:4, 2:4] = 1
FINE_SPOT = SPOT.repeat(2, 0).repeat(2, 1)


def series(bench, patient, description, *, is_coarse=False, **more):
    uid = f"1.{patient}.{sum(description.encode())}"
    seed = [patient, *description.encode()]
    voxels, affine = (noise(seed, COARSE_SHAPE), COARSE) if is_coarse else (noise(seed), AFFINE)
    facts = {"PatientID": patient * "x", "FrameOfReferenceUID": f"2.{patient}", "SeriesDescription": description}
    return uid, write_series(bench.images / f"p{patient}" / description, voxels, affine, uid=uid, **facts | more)


def channels(bench):
    return [case.source.channel_names for case in bench.store.dataset.cases]


def test_a_pet_is_resampled_onto_its_ct_by_its_place_and_its_mask_with_it(bench):
    flipped = COARSE @ [[-1, 0, 0, 5], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    save(bench.add("a_CT").images / "a_PET.nii.gz", np.float32(np.indices(COARSE_SHAPE)[0] * 2 + 0.5)[::-1], flipped)
    save(bench.images / "a_seg.nii.gz", SPOT, COARSE)
    assert np.array_equal(imported(bench, "lesion")["a"], FINE_SPOT)
    assert channels(bench) == [("ct", "pet")]
    assert bench.store.find("a").on_disk().read().voxels[1, 1:-1, 0, 0] == pytest.approx(range(1, 11))


def test_a_seg_of_the_coarser_series_goes_to_the_case(bench):
    t2, _ = series(bench, 1, "t2_tse_tra")
    _, files = series(bench, 1, "ep2d_diff_ADC", is_coarse=True)
    record = Record(axis=2, total_slices=6, classes=("lesion",), confirmed=list(range(6)))
    seg_of(SPOT, files, record).save_as(bench.images / "seg.dcm")
    assert np.array_equal(imported(bench, "lesion")[t2], FINE_SPOT)
    assert channels(bench) == [("adc", "t2")]


def test_where_it_is_unclear_a_note_says_so_and_the_setting_decides(bench):
    for description in ("t2 tra", "t2 sag Zaphod", "ADC"):
        series(bench, 1, description)
    [note] = bench.open().study.dashboard.first_look().undecided
    assert len(bench.store.dataset.cases) == 3
    assert "--conf channels" in note.reason
    assert "Zaphod" in PATIENT
    assert "zaphod" not in note.file.lower()
    assert channels(bench.open(channels="T2 tra, adc")) == [("adc", "t2 tra")]
    assert channels(bench.open()) == [("adc", "t2 tra")]
    assert not bench.open(channels="none").study.dashboard.first_look().undecided
    assert len(bench.store.dataset.cases) == 3


def test_scans_in_two_frames_of_reference_stay_apart(bench):
    series(bench, 1, "t2")
    series(bench, 1, "adc", is_coarse=True, FrameOfReferenceUID="2.9")
    assert channels(bench.open()) == [(), ()]
    assert "one frame of reference" in said(bench)


def test_labels_follow_into_the_joined_case_and_out_again(bench):
    t2, _ = series(bench, 1, "t2")
    adc, _ = series(bench, 1, "adc", is_coarse=True)
    bench.open(channels="none")
    bench.answer(t2, 1, drawn(1)[:, :, 1], author="Ann")
    bench.answer(t2, 3, drawn(3)[:, :, 3], author="Ann")
    bench.answer(adc, 2, SPOT[:, :, 2], author="Bo")
    bench.answer(adc, 3, SPOT[:, :, 3], author="Bo")
    expected = drawn(1, 3)
    expected[:, :, 2] = FINE_SPOT[:, :, 2]
    assert np.array_equal(bench.open().final(t2), expected)
    assert (bench.labels(t2).supervision(2).author, list(bench.labels(t2).conflicts)) == ("Bo", [3])
    versions = bench.store.labels.index.latest
    assert bench.open().store.labels.index.latest == versions
    bench.answer(t2, 5, drawn(5)[:, :, 5])
    assert np.array_equal(bench.open(channels="none").final(t2), expected + drawn(5))
    assert check(bench.state).problems == []


def test_a_labelled_scan_is_not_dropped_to_join_the_others_and_a_new_patient_parts_none(bench):
    for patient in (1, 2, 3):
        alone, _ = series(bench, patient, "t2")
    bench.open().answer(alone, 1, drawn(1)[:, :, 1])
    for patient in (1, 2):
        series(bench, patient, "adc", is_coarse=True)
    assert len(bench.open().store.dataset.cases) == 5
    series(bench, 3, "adc", is_coarse=True)
    assert np.array_equal(bench.open().final(alone), drawn(1))
    for patient in (4, 5, 6):
        series(bench, patient, "t2")
    assert channels(bench.open()) == [("adc", "t2")] * 3


def test_labels_do_not_follow_a_swapped_channel_to_another_patient(bench):
    for seed, name in enumerate("ab"):
        save(bench.add(f"{name}_ct").images / f"{name}_pet.nii.gz", noise(seed, COARSE_SHAPE), COARSE)
    bench.open().answer("a", 1, drawn(1)[:, :, 1])
    for old, new in ("ac", "ba", "cb"):
        shutil.move(bench.images / f"{old}_pet.nii.gz", bench.images / f"{new}_pet.nii.gz")
    assert np.array_equal([bench.open().final(name) for name in "ab"], [drawn(1), 0 * drawn(1)])


def structure_set(bench, *contours):
    write_series(bench.images / "series", noise(0), AFFINE, uid="1.1")
    file = next(instances(noise(0), AFFINE, uid="1.2", SOPClassUID=RTStructureSetStorage, Modality="RTSTRUCT"))
    file.StructureSetROISequence = [item(ROINumber=1, ROIName="liver")]
    points = ([(LPS @ AFFINE @ [*point, 1])[:3] + 0.004 for point in contour] for contour in contours)
    items = [item(ContourGeometricType="CLOSED_PLANAR", ContourData=np.ravel(each).tolist()) for each in points]
    file.ROIContourSequence = [item(ReferencedROINumber=1, ContourSequence=items)]
    pydicom.dcmwrite(bench.images / "RS.dcm", file, enforce_file_format=True)
    return imported(bench, "liver", import_as="complete")["1.1"]


def square(low, high, z):
    return [(low, low, z), (high, low, z), (high, high, z), (low, high, z)]


def test_contours_through_centres_keep_their_edges_holes_and_single_pixels(bench):
    expected = np.zeros(SHAPE)
    expected[1:8, 1:8, 2], expected[4, 4, 2], expected[10, 9, 2] = 1, 0, 1
    hole = [(3, 4, 2), (4, 3, 2), (5, 4, 2), (4, 5, 2)]
    assert np.array_equal(structure_set(bench, square(1, 7, 2), hole, [(10, 9, 2)]), expected)


def test_contours_between_and_beyond_the_slices_give_each_slice_its_nearest(bench):
    expected = np.zeros(SHAPE)
    expected[2:5, 2:5, 4:] = 1
    assert np.array_equal(structure_set(bench, *(square(1.5, 4.5, z) for z in np.arange(4, 7, 1 / 3))), expected)
    assert "beyond the end of the scan" in said(bench)


@pytest.mark.parametrize("kind", ["seg", "nifti"])
def test_a_mask_on_a_finer_grid_is_resampled(bench, kind):
    finer = AFFINE @ [[0.5, 0, 0, -0.25], [0, 0.5, 0, -0.25], [0, 0, 0.5, -0.25], [0, 0, 0, 1]]
    mask = drawn(1, 2, 4).repeat(2, 0).repeat(2, 1).repeat(2, 2)
    write_series(bench.images / "a", noise(0), AFFINE, uid="1.1")
    if kind == "nifti":
        save(bench.images / "masks/a.nii.gz", mask, finer)
    else:
        files = write_series(bench.folder / "finer", noise(1, mask.shape), finer, uid="1.1")
        record = Record(axis=2, total_slices=6, classes=("liver",), confirmed=list(range(6)))
        seg_of(mask, files, record).save_as(bench.images / "seg.dcm")
    assert np.array_equal(imported(bench, "liver")["1.1"], drawn(1, 2, 4))
    assert "resampled" in said(bench)


def in_unit(path, unit, scale):
    file = nib.Nifti1Image(noise(0), np.diag([scale] * 3 + [1]) @ AFFINE)
    file.header.set_xyzt_units(unit, "sec")
    nib.save(file, path)
    return file


@pytest.mark.parametrize(("unit", "scale"), [("micron", 1000), ("meter", 0.001), ("meter", 1), ("unknown", 1)])
def test_a_niftis_unit_gives_its_volumes_and_its_masks_fit_with_or_without_it(bench, unit, scale):
    file = in_unit(bench.images / "a.nii.gz", unit, scale)
    save(bench.images / "a_seg.nii.gz", drawn(1, 2), file.affine)
    assert np.array_equal(imported(bench, "liver")["a"], drawn(1, 2))
    layout = bench.store.find("a").volume.layout
    assert voxel_ml(layout) == pytest.approx(1.25 * 1.25 * 4 / 1000)
    write_mask(bench.folder / "out.nii", drawn(1), layout)
    assert read_file(bench.folder / "out.nii").layout.grid == layout.grid


def test_labels_from_when_micrometres_were_millimetres_follow(bench, monkeypatch):
    in_unit(bench.images / "a.nii.gz", "micron", 80)
    with monkeypatch.context() as earlier:
        earlier.setattr(nifti, "MM_PER_UNIT", {})
        earlier.setattr("nextslice.dataset.file_records.READING", 3)
        bench.open().answer("a", 1, drawn(1)[:, :, 1])
    assert np.array_equal(bench.open().final("a"), drawn(1))
    assert bench.store.find("a").volume.layout.grid.spacing_mm[0] == pytest.approx(0.1)


@pytest.mark.parametrize(("metadata", "ml"), [({"unit": "um", "spacing": 10}, 4e-11), ({"spacing": 10}, None)])
def test_a_tiff_has_volumes_if_it_names_its_unit(tmp_path, metadata, ml):
    options = {"imagej": True, "resolution": (0.5, 0.5), "metadata": {"axes": "ZYX"} | metadata}
    tifffile.imwrite(tmp_path / "a.tif", noise(0).T.astype(np.uint16), **options)
    assert voxel_ml(read_file(tmp_path / "a.tif").layout) == (ml and pytest.approx(ml, rel=1e-6, abs=0))


def test_a_slide_is_left_out_with_advice(bench):
    write_series(bench.images / "slide", noise(0), AFFINE, Modality="SM", TotalPixelMatrixColumns=24)
    description = "Aperio Image Library v10\n64x64"
    tifffile.imwrite(
        bench.images / "b.tif", np.zeros((64, 64, 3), np.uint8), tile=(16, 16), description=description, metadata=None
    )
    assert not bench.open().store.dataset.cases
    assert {"whole slide" in reason for reason in bench.skipped().values()} == {True}
