import json
import shutil

import nibabel as nib
import nrrd
import numpy as np
import pydicom
import pydicom_seg
import pytest

from nextslice.cli import main
from tests.dicom_files import write_series
from tests.helpers import AFFINE, drawn, noise, save

LIVER_VOXELS = 107_098


def export(bench, kind, out="out"):
    main(
        [
            "export",
            str(bench.images),
            "--state-dir",
            str(bench.state),
            "--format",
            kind,
            "--out",
            str(bench.folder / out),
        ]
    )
    return bench.folder / out


@pytest.fixture
def labelled(bench):
    """Slice 1 holds class 2 alone, slice 3 is confirmed blank, and slice 4 is only a draft. The study stays open."""
    write_series(bench.images / "series", noise(0), AFFINE, uid="1.1")
    bench.open(labels="liver,tumour").submit("1.1", drawn(1, 4, value=2), slices=[1, 3])
    return bench


@pytest.mark.parametrize("kind", ["nifti", "seg-nrrd", "dicom-seg"])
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

    result = pydicom_seg.MultiClassReader().read(pydicom.dcmread(export(labelled, "dicom-seg", "c") / "1.1.dcm"))
    assert np.array_equal(result.data.T, drawn(1, value=2)[:, :, 1:2])
    assert result.segment_infos[2].SegmentLabel == "tumour"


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


def test_the_liver_seg_is_imported_as_its_nrrd_and_overlaps_are_refused(bench, data):
    source, classes = data / "formats/dicom_ct_liver", "liver,green,orange,purple,light_blue,dark_blue"
    shutil.copytree(source / "series", bench.images / "series")
    bench.open(labels=classes, import_labels=source / "seg")
    [case] = bench.store.dataset.cases
    assert "overlap" in bench.skipped()["seg/partial_overlaps.dcm"]
    assert np.array_equal(bench.final(case.name), nrrd.read(source / "seg/liver_seg.nrrd")[0])
    assert np.count_nonzero(bench.final(case.name)) == LIVER_VOXELS
