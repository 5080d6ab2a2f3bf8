import csv
import errno
import json
import shutil
import signal
import subprocess
import sys
from datetime import UTC, datetime

import anyio
import matplotlib.path
import nibabel as nib
import nrrd
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from fastapi import Request
from hypothesis import given
from hypothesis.extra.numpy import arrays
from hypothesis.strategies import sampled_from, text

from nextslice.cli import main
from nextslice.errors import UserError
from nextslice.images.masks.contours import polygons
from nextslice.labels.events import SplitMark
from nextslice.offline.export import writer
from nextslice.server import download, transfer
from nextslice.spreadsheets import as_text, from_text
from tests import needs
from tests.dicom_files import write_series
from tests.helpers import AFFINE, SHAPE, drawn, noise, save

LIVER_VOXELS = 107_098


def export(bench, kind, out="out", masks="confirmed"):
    words = ["--state-dir", str(bench.state), "--format", kind, "--out", str(bench.folder / out)]
    main(["export", str(bench.images), *words, *(["--masks", masks] if masks else [])])
    return bench.folder / out


def volumes(out):
    return list(csv.DictReader((out / "volumes.csv").read_text().splitlines()))


def segments_of(seg):
    """Read a SEG as viewers do, without our reader or its writer's: frames lie apart by the spacing that it states."""
    shared = seg.SharedFunctionalGroupsSequence[0]
    frames = seg.PerFrameFunctionalGroupsSequence
    normal = np.cross(*np.reshape(shared.PlaneOrientationSequence[0].ImageOrientationPatient, (2, 3)))
    heights = np.array([frame.PlanePositionSequence[0].ImagePositionPatient for frame in frames]) @ normal
    indices = np.rint((heights - heights.min()) / shared.PixelMeasuresSequence[0].SpacingBetweenSlices).astype(int)
    shape = (seg.Columns, seg.Rows, indices.max() + 1)
    segments = {each.SegmentNumber: np.zeros(shape, np.uint8) for each in seg.SegmentSequence}
    for frame, index, pixels in zip(frames, indices, seg.pixel_array.reshape(-1, seg.Rows, seg.Columns), strict=True):
        [segment] = frame.get("SegmentIdentificationSequence") or shared.SegmentIdentificationSequence
        segments[segment.ReferencedSegmentNumber][:, :, index] = pixels.T
    return segments


@pytest.fixture
def labelled(bench):
    """Slice 1 holds class 2 alone, slice 3 is confirmed blank, and slice 4 is only a draft. The study stays open."""
    write_series(bench.images / "series", noise(0), AFFINE, uid="1.1")
    bench.open(labels="liver,tumour").submit("1.1", drawn(1, 4, value=2), slices=[1, 3])
    return bench


@pytest.mark.parametrize("kind", ["nifti", "seg-nrrd", "dicom-seg", "rtstruct"])
def test_an_export_imports_as_the_same_confirmed_slices(labelled, kind):
    labelled.submit("1.1", drawn(), slices=[5], names=["liver"])
    out = export(labelled, kind)
    assert json.loads((out / "1.1.slices.json").read_text())["confirmed"] == [1, 3, 5]
    labelled.open(state_dir=labelled.folder / "second", labels="tumour,liver", import_labels=out)
    assert labelled.skipped() == {}
    answered = {index: layers[-1].answered for index, layers in labelled.labels("1.1").confirmed.items()}
    assert answered == {1: ("tumour", "liver"), 3: ("tumour", "liver"), 5: ("liver",)}
    assert np.array_equal(labelled.final("1.1"), drawn(1, value=1))


def test_our_sparse_seg_is_not_taken_as_complete_once_its_private_tag_is_gone(labelled):
    labelled.submit("1.1", drawn(2, value=2), slices=[2])
    out = export(labelled, "dicom-seg")
    seg = pydicom.dcmread(out / "1.1.dcm")
    seg.remove_private_tags()
    seg.save_as(out / "1.1.dcm")
    labelled.open(state_dir=labelled.folder / "second", labels="liver,tumour", import_labels=out)
    assert (list(labelled.labels("1.1").confirmed), labelled.known("1.1", 1)) == ([1, 2], {2})


def test_other_readers_find_class_2_where_it_was_drawn(labelled):
    file = nib.load(export(labelled, "nifti", "a") / "1.1.nii.gz")
    assert np.array_equal(file.dataobj, drawn(1, value=2))
    assert np.allclose(file.affine, AFFINE)

    voxels, header = nrrd.read(export(labelled, "seg-nrrd", "b") / "1.1.seg.nrrd")
    assert np.array_equal(voxels, drawn(1, value=2))
    assert (header["Segment1_Name"], header["Segment1_LabelValue"]) == ("tumour", "2")

    seg = pydicom.dcmread(export(labelled, "dicom-seg", "c") / "1.1.dcm")
    assert np.array_equal(segments_of(seg)[2], drawn(1)[:, :, 1:2])
    assert not segments_of(seg)[1].any()
    assert seg.SegmentSequence[1].SegmentLabel == "tumour"


def test_an_empty_mask_is_a_seg_too(bench):
    write_series(bench.images / "series", noise(0), AFFINE, uid="1.1")
    bench.open().submit("1.1", drawn(), slices=[2])
    bench.open(state_dir=bench.folder / "second", import_labels=export(bench, "dicom-seg"))
    assert list(bench.labels("1.1").confirmed) == [2]


def test_nnunet_ignores_what_nobody_answered_for(bench):
    save(bench.images / "sub/my case.nii", voxels := noise(0, (12, 10, 6, 2)))
    bench.open(labels="liver,tumour").submit("sub/my case", drawn(1), slices=[1])
    bench.submit("sub/my case", drawn(2), slices=[2], names=["tumour"])
    out = export(bench, "nnunet")
    description = json.loads((out / "dataset.json").read_text())
    assert description["labels"] == {"background": 0, "liver": 1, "tumour": 2, "ignore": 3}
    assert (description["numTraining"], len(description["channel_names"])) == (1, 2)
    assert np.array_equal(nib.load(out / "imagesTr/sub_my_case_0001.nii.gz").dataobj, voxels[..., 1])
    expected = np.where(drawn(2), 2, 3)
    expected[:, :, 1] = drawn(1)[:, :, 1]
    assert np.array_equal(nib.load(out / "labelsTr/sub_my_case.nii.gz").dataobj, expected)


def test_nnunet_gets_sparse_ct_unchanged_with_the_window_of_the_labelled_structure(bench, monkeypatch):
    organ = drawn(1, 2, 3) > 0
    ct = np.where(organ, 70 + noise(0) // 20, 2 * noise(1) - 1000)
    save(bench.images / "ct.nii", ct)
    bench.open().submit("ct", drawn(2), slices=[2])
    for name in ("raw", "preprocessed"):
        monkeypatch.setenv(f"nnUNet_{name}", str(bench.folder / name))
    out = export(bench, "nnunet", "raw/Dataset001_Organ", masks=None)
    assert np.array_equal(nib.load(out / "imagesTr/ct_0000.nii.gz").dataobj, ct)
    labelled = (70 + noise(0) // 20)[drawn(2) > 0]
    fingerprint = json.loads((bench.folder / "preprocessed/Dataset001_Organ/dataset_fingerprint.json").read_text())
    found = fingerprint["foreground_intensity_properties_per_channel"]["0"]
    assert [found["percentile_00_5"], found["percentile_99_5"]] == [labelled.min(), labelled.max()]
    assert [found["mean"], found["std"]] == pytest.approx([labelled.mean(), labelled.std()], abs=0.2)


@pytest.mark.parametrize("stated", [{}, {"SpacingBetweenSlices": -4}])
def test_a_seg_of_overlapping_slices_says_their_true_step(bench, stated):
    write_series(bench.images / "series", noise(0), AFFINE, uid="1.1", SliceThickness=8, **stated)
    bench.open().submit("1.1", drawn(1, 4), slices=[1, 4])
    segments = segments_of(pydicom.dcmread(export(bench, "dicom-seg") / "1.1.dcm"))
    assert np.array_equal(segments[1], drawn(1, 4)[:, :, 1:5])


def test_itk_opens_the_exports_of_a_tilted_gantry_and_they_import_again(bench):
    tilted = AFFINE + np.outer([0, 1.3, 0, 0], [0, 0, 1, 0])
    files = write_series(bench.images / "series", noise(0), tilted, uid="1.1")
    bench.open().submit("1.1", drawn(4), slices=[4])
    series, out = sitk.ReadImage(files, imageIO="GDCMImageIO"), export(bench, "nifti")
    for path in (out / "1.1.nii.gz", *export(bench, "nnunet", "nnunet").glob("*/*.nii.gz")):
        assert sitk.ReadImage(path).IsSameImageGeometryAs(series, 1e-4, 1e-4)
        assert np.allclose(nib.load(path).affine, tilted, atol=1e-4)
    assert np.array_equal(bench.open(state_dir=bench.folder / "second", import_labels=out).final("1.1"), drawn(4))


def test_nothing_is_written_over_and_what_is_left_out_is_named(labelled):
    for out, cause in (("images/masks", "inside the study"), (".", "not empty")):
        with pytest.raises(SystemExit, match=cause):
            export(labelled, "nifti", out)
    labelled.add("plain").submit("plain", drawn(0))
    with pytest.raises(SystemExit, match="plain: a SEG refers to a DICOM series"):
        export(labelled, "dicom-seg")
    assert (labelled.folder / "out/1.1.dcm").exists()

    shutil.rmtree(labelled.images / "series")
    labelled.store.scan()
    assert len(list(export(labelled, "nifti", "later").glob("*.nii.gz"))) == 2


def test_the_liver_seg_is_imported_as_its_nrrd_beside_one_whose_segments_overlap(bench, data):
    source, classes = data / "formats/dicom_ct_liver", "liver,green,orange,purple,light_blue,dark_blue"
    shutil.copytree(source / "series", bench.images / "series")
    bench.open(labels=classes, import_labels=source / "seg")
    [case] = bench.store.dataset.cases
    liver, final = nrrd.read(source / "seg/liver_seg.nrrd")[0], bench.final(case.name)
    assert np.count_nonzero(liver) == LIVER_VOXELS
    assert set(np.unique(final)) == set(range(7))
    assert np.array_equal(final[final < 2], liver[final < 2])


@pytest.mark.parametrize("kind", ["nifti", "seg-nrrd", "dicom-seg", "rtstruct"])
def test_unknown_slices_are_never_written_as_background_unasked(labelled, kind):
    with pytest.raises(SystemExit, match=r"(?s)such as 1\.1.*--masks complete.*--masks signed.*--masks confirmed"):
        export(labelled, kind, masks=None)
    assert not (labelled.folder / "out").exists()
    assert [row["ml"] for row in volumes(export(labelled, kind, "sparse"))] == ["", ""]

    labelled.submit("1.1", drawn(1, 4, value=2), slices="all")
    assert [float(row["ml"]) for row in volumes(export(labelled, kind, masks=None))] == [0, 12 * 1.25 * 1.25 * 4 / 1000]


def test_signed_cases_are_exported_alone_and_their_names_stay_text(bench):
    bench.add("=a", "b").open(labels="liver,tumour").submit("b", drawn(1), slices="all")
    with pytest.raises(SystemExit, match="no signed case"):
        export(bench, "nifti", masks="signed")
    main(["classes", "set", str(bench.images), "tumour", "--inside", "liver", "--state-dir", str(bench.state)])
    bench.submit("=a", mask := drawn(1, 2) + drawn(2), author="@ann", signs=True)
    out = export(bench, "nifti", masks="signed")
    assert [np.array_equal(nib.load(path).dataobj, mask) for path in out.glob("*.gz")] == [True]
    assert [(r["case"], r["class"], r["voxels"], r["state"], r["who"]) for r in volumes(out)] == [
        ("'=a", "liver", "12", "signed", "'@ann"),
        ("'=a", "tumour", "6", "signed", "'@ann"),
    ]
    assert "only signed cases" in (out / "README.txt").read_text()


def test_dicom_exports_carry_the_codes_that_the_user_gave(labelled):
    study = [str(labelled.images), "--state-dir", str(labelled.state)]
    with pytest.raises(SystemExit, match="SCHEME:VALUE"):
        main(["classes", "set", *study, "liver", "--code", "10200004"])
    for name, code in (("liver", "SCT:10200004"), ("tumour", "SCT:108369006:Neoplasm")):
        main(["classes", "set", *study, name, "--code", code])
    liver, tumour = pydicom.dcmread(export(labelled, "dicom-seg") / "1.1.dcm").SegmentSequence
    assert liver.SegmentedPropertyTypeCodeSequence[0].CodeValue == "10200004"
    assert [each.SegmentedPropertyCategoryCodeSequence[0].CodeValue for each in (liver, tumour)] == [
        "91723000",
        "49755003",
    ]
    observed = pydicom.dcmread(export(labelled, "rtstruct", "rt") / "1.1.dcm").RTROIObservationsSequence
    assert observed[1].RTROIIdentificationCodeSequence[0].CodeMeaning == "Neoplasm"


@given(arrays(bool, (9, 11)), sampled_from([8, 1000]))
def test_contours_hold_exactly_their_pixels_whatever_the_holes(inside, max_corners):
    found = list(polygons(inside, max_corners))
    assert all(len(corners) <= max_corners for corners in found)
    centres = np.argwhere(np.ones_like(inside)) + 1e-3
    counts = sum(matplotlib.path.Path(corners).contains_points(centres) for corners in found)
    assert np.array_equal(counts + np.zeros(inside.size), inside.ravel())


def test_plastimatch_reads_a_structure_set_as_the_mask_holes_and_all(bench):
    write_series(bench.images / "series", noise(0), AFFINE, uid="1.1", SliceThickness=4)
    mask = (noise(1) < 750).astype(np.uint8)
    bench.open(labels="organ").submit("1.1", mask, signs=True)
    out, image = export(bench, "rtstruct", masks="signed"), save(bench.folder / "image.nii", noise(0))
    words = ["--input", out / "1.1.dcm", "--fixed", image, "--output-prefix", out / "read", "--prefix-format", "nii"]
    subprocess.run([needs.program("plastimatch"), "convert", *words], check=True, capture_output=True)
    assert np.array_equal(np.asarray(nib.load(out / "read/organ.nii").dataobj).reshape(SHAPE), mask)


@pytest.mark.parametrize("kind", ["dicom-seg", "rtstruct"])
def test_a_name_that_dicom_cannot_hold_is_shortened_and_comes_back(bench, kind):
    write_series(bench.images / "series", noise(0), AFFINE, uid="1.1")
    bench.open(labels=(name := "lésion\\left " + 70 * "x")).submit("1.1", drawn(2), slices=[2])
    bench.open(state_dir=bench.folder / "second", labels=name, import_labels=export(bench, kind))
    assert np.array_equal(bench.final("1.1"), drawn(2))


def nest_tumour(bench, *words):
    study = [str(bench.images), "--state-dir", str(bench.state)]
    main(["classes", "set", *study, "tumour", "--inside", "liver", *words])


def test_a_class_includes_the_one_inside_it_in_every_format_that_can_say_so_and_has_its_colour(labelled):
    nest_tumour(labelled, "--colour", "#ff0000")
    mask = drawn(1, 2)
    mask[3, 1, 2] = 2
    labelled.submit("1.1", mask, slices="all")
    out = export(labelled, "dicom-seg", "seg")
    assert [int(row["voxels"]) for row in volumes(out)] == [12, 1]

    seg = pydicom.dcmread(out / "1.1.dcm")
    segments = segments_of(seg)
    assert np.array_equal(segments[1], mask[:, :, 1:3] > 0)
    assert np.array_equal(segments[2], mask[:, :, 1:3] == 2)
    lab = np.array(seg.SegmentSequence[1].RecommendedDisplayCIELabValue) / 0xFFFF * [100, 255, 255] - [0, 128, 128]
    assert lab == pytest.approx([53.24, 80.09, 67.20], abs=0.02)

    layers, header = nrrd.read(export(labelled, "seg-nrrd", "nrrd") / "1.1.seg.nrrd")
    for number, expected in enumerate([mask > 0, mask == 2]):
        layer, value = (int(header[f"Segment{number}_{tag}"]) for tag in ("Layer", "LabelValue"))
        assert np.array_equal(layers[layer] == value, expected)
    assert header["Segment1_Color"] == "1.000 0.000 0.000"

    liver, tumour = pydicom.dcmread(export(labelled, "rtstruct", "rt") / "1.1.dcm").ROIContourSequence
    assert len({contour.NumberOfContourPoints for contour in liver.ContourSequence}) == 1  # no hole on either slice
    assert tumour.ROIDisplayColor == [255, 0, 0]
    assert "2 is tumour (a part of liver)" in (export(labelled, "nifti", "nifti") / "README.txt").read_text()

    for name in ("seg", "nrrd", "rt"):
        labelled.open(
            state_dir=labelled.folder / f"{name}-state", labels="liver,tumour", import_labels=labelled.folder / name
        )
        assert np.array_equal(labelled.final("1.1"), mask), name


@pytest.mark.parametrize("kind", ["dicom-seg", "rtstruct"])
def test_the_same_content_has_the_same_uids_and_any_other_content_has_others(labelled, kind):
    def uids(out):
        file = pydicom.dcmread(export(labelled, kind, out) / "1.1.dcm")
        assert file.file_meta.MediaStorageSOPInstanceUID == file.SOPInstanceUID
        return [file.SeriesInstanceUID, file.SOPInstanceUID]

    seen = uids("first")
    assert uids("again") == seen
    nest_tumour(labelled)
    seen += uids("nested")
    nest_tumour(labelled, "--colour", "#123456")
    seen += uids("coloured")
    for path in (labelled.images / "series").iterdir():
        image = pydicom.dcmread(path)
        image.PatientID = "another pseudonym"
        image.save_as(path)
    labelled.store.scan()
    seen += uids("pseudonymised")
    labelled.submit("1.1", np.roll(drawn(1, value=2), 1, axis=0), slices=[1])
    seen += uids("redrawn")
    assert len(set(seen)) == len(seen)


@pytest.mark.filterwarnings("ignore:The value for the data element .* exceeds the size of 64 kByte")
def test_a_contour_over_64_kb_imports_from_explicit_vr_and_ours_stay_below_that(bench):
    comb = np.zeros((100, 100, 2), np.uint8)
    comb[:, :, 1] = noise(0, (100, 100)) < 800
    write_series(bench.images / "series", noise(0, comb.shape), AFFINE, uid="1.1")
    bench.open(labels="organ").submit("1.1", comb, slices="all")
    out = export(bench, "rtstruct")
    ours = pydicom.dcmread(out / "1.1.dcm")
    contours = ours.ROIContourSequence[0].ContourSequence
    assert {contour["ContourData"].VR for contour in contours} == {"DS"}

    # Another program's, with the same pixels in one long contour.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("nextslice.images.dicom.rtstruct.MAX_CORNERS", 10**6)
        theirs = export(bench, "rtstruct", "theirs")
    contours = pydicom.dcmread(theirs / "1.1.dcm").ROIContourSequence[0].ContourSequence
    assert "UN" in {contour["ContourData"].VR for contour in contours}
    for folder in (out, theirs):
        bench.open(state_dir=bench.folder / f"{folder.name}-state", labels="organ", import_labels=folder)
        assert np.array_equal(bench.final("1.1"), comb)


@pytest.mark.parametrize("existed", [False, True])
def test_an_export_that_fills_the_disk_leaves_nothing(bench, monkeypatch, existed):
    def write_mask(path, *words):
        if path.name.endswith("b.nii.gz"):
            raise OSError(errno.ENOSPC, "No space left on device")
        path.touch()

    for name in bench.add("a", "b").open().store.dataset.by_name:
        bench.submit(name, drawn(1))
    if existed:
        (bench.folder / "out").mkdir(0o700)
    before = set(bench.folder.iterdir())
    with monkeypatch.context() as patch:
        patch.setattr(writer, "write_mask", write_mask)
        with pytest.raises(SystemExit, match="No space left"):
            export(bench, "nifti")
    assert (set(bench.folder.iterdir()), list(bench.folder.glob("out/*"))) == (before, [])
    assert len(list(export(bench, "nifti").glob("*.nii.gz"))) == 2
    assert not existed or (bench.folder / "out").stat().st_mode & 0o077 == 0


KILLED = """
import os, signal, sys
from pathlib import Path
from nextslice.offline.export.folder import filling
with filling(Path(sys.argv[1])) as folder:
    (folder / "a.nii.gz").touch()
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_an_export_that_is_killed_never_has_its_name(tmp_path):
    assert subprocess.run([sys.executable, "-c", KILLED, tmp_path / "out"], check=False).returncode == -signal.SIGKILL
    [left] = tmp_path.iterdir()
    assert left.name.startswith("out.incomplete-")
    assert (left / "INCOMPLETE.txt").exists()


def downloaded(study, client_sends="http.request"):
    async def receive():
        return {"type": client_sends}

    request = Request({"type": "http"}, receive)
    with anyio.from_thread.start_blocking_portal() as portal:  # Playwright may have a loop in this thread
        return portal.call(anyio.to_thread.run_sync, download.exported, study, "confirmed", "nifti", request)


def test_a_download_is_made_inside_the_state_where_a_start_deletes_what_a_kill_has_left(labelled, monkeypatch):
    killed = labelled.folder / "killed"
    monkeypatch.setattr(download, "_zip", lambda folder, path: shutil.copytree(labelled.state, killed))
    downloaded(labelled.study)
    assert [path.name for path in killed.glob("transfer/*/*.nii.gz")] == ["1.1.nii.gz"]
    transfer.clear(killed)
    assert [*killed.glob("transfer/*"), *labelled.state.glob("transfer/*")] == []


def test_a_download_stops_when_its_client_has_gone(labelled):
    with pytest.raises(UserError, match="cancelled"):
        downloaded(labelled.study, client_sends="http.disconnect")
    assert list(labelled.state.glob("transfer/*")) == []
    assert downloaded(labelled.study).status_code == 200


@given(text('a=+@-;," \t\r\n\x0b\u2028'))
def test_no_text_begins_a_formula_or_a_row(typed):
    cell = as_text(typed)
    assert len(f"{cell}.".splitlines()) == 1
    assert not any(part.lstrip('" ').startswith(("=", "+", "-", "@")) for part in cell.split(";"))
    assert from_text(cell) == typed.replace("\u2028", "\u2424")


def test_the_table_has_the_title_that_the_list_shows_and_a_stored_author_stays_in_one_cell(labelled):
    labelled.submit("1.1", drawn(2), slices=[2], author="a\r=1+1")
    assert [(row["case"], row["title"], row["who"]) for row in volumes(export(labelled, "nifti"))] == 2 * [
        ("1.1", "MR (…1.1)", "a␍=1+1")
    ]


def add_event(bench, kind, name, pixels=None, **fields):
    """Store an event that no page makes."""
    volume = bench.store.find(name).volume
    header = {"time": datetime.now(UTC), "author": "a", "name": name, "volume": volume, "side": "training"}
    bench.store.labels.add(kind(id=bench.store.labels.index.latest + 1, **header, **fields), pixels)
    bench.open()


def test_an_export_says_how_each_slice_was_made(bench):
    bench.add("a").open().answer("a", 1, drawn(1)[:, :, 1], origin="drawn")
    bench.answer("a", 2, drawn(1)[:, :, 1], origin="accepted")
    bench.sign("a")
    out = export(bench, "nifti", masks="signed")
    origins = json.loads((out / "a.slices.json").read_text())["origins"]
    assert origins == dict.fromkeys("0345", "only_signed") | {"1": "drawn", "2": "accepted"}
    [row] = volumes(out)
    counts = [row[f"{each}_slices"] for each in ("confirmed", "drawn", "corrected", "accepted", "only_signed")]
    assert counts == ["6", "1", "0", "1", "4"]


def test_a_rough_label_or_a_proposal_never_leaves_as_confirmed(bench):
    plane = drawn(0)[:, :, 0]
    bench.add("a", "b").open(labels="organ").submit("a", drawn(1), slices="all")
    bench.answer("a", 2, plane, is_rough=True)
    bench.open(proposals=save(bench.folder / "proposals" / "b.nii.gz", drawn(3)).parent)
    with pytest.raises(SystemExit, match="only a rough label"):
        export(bench, "nifti", masks=None)

    out = export(bench, "nifti")
    assert [np.array_equal(nib.load(path).dataobj, drawn(1)) for path in out.glob("*.gz")] == [True]
    assert json.loads((out / "a.slices.json").read_text())["confirmed"] == [0, 1, 3, 4, 5]
    assert [(row["confirmed_slices"], row["voxels"]) for row in volumes(out)] == [("5", "")]
    assert (nib.load(export(bench, "nnunet", "nnunet") / "labelsTr/a.nii.gz").dataobj[:, :, 2] == 2).all()

    out = export(bench, "nifti", "complete", masks="complete")
    assert np.array_equal(nib.load(out / "b.nii.gz").dataobj, drawn(3))
    confirmed = [json.loads((out / f"{name}.slices.json").read_text())["confirmed"] for name in "ab"]
    assert confirmed == [[0, 1, 3, 4, 5], []]


def test_a_test_case_is_not_among_nnunets_training_cases(bench):
    for name in bench.add("a", "b").open().store.dataset.by_name:
        bench.submit(name, drawn(1))
    add_event(bench, SplitMark, "b", is_test=True)
    out = export(bench, "nnunet")
    assert {path.relative_to(out).as_posix() for path in out.glob("labels*/*")} == {
        "labelsTr/a.nii.gz",
        "labelsTs/b.nii.gz",
    }
    assert json.loads((out / "dataset.json").read_text())["numTraining"] == 1


@pytest.mark.parametrize(("step_mm", "is_warned"), [(3, False), (1, False), (0.5, True)])
def test_an_export_for_nnunet_says_if_its_2d_slices_would_cut_across_the_labels(bench, capsys, step_mm, is_warned):
    save(bench.images / "a.nii.gz", noise(0), np.diag([1, 1, step_mm, 1]))
    bench.open(labels="organ").submit("a", drawn(2), slices=[2])
    export(bench, "nnunet")
    assert ("3d_fullres" in capsys.readouterr().out) == is_warned
