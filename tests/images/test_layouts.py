"""Data sets as they are published, with their masks."""

import json

import numpy as np
import PIL.Image
import pydicom
import pytest
import SimpleITK as sitk
from pydicom.uid import RTStructureSetStorage

from nextslice.benchmark.cases import pair
from nextslice.images.grid import Grid
from nextslice.images.masks.record import Record
from tests.dicom_files import LPS, instances, item, seg_of, write_series
from tests.helpers import AFFINE, SHAPE, drawn, noise, save

LIVER, TUMOUR = drawn(1, 2), drawn(3, 4)
BOTH = LIVER + 2 * TUMOUR
LAYOUTS = {
    "lits": (["volume-{}"], {"segmentation-{}": BOTH}),
    "numbers": (["2{}_training"], {"first/2{}_manual1": BOTH}),
    "btcv": (["img/img000{}"], {"label/label000{}": BOTH}),
    "kits": (["case_0{}/imaging"], {"case_0{}/segmentation": BOTH, "case_0{}/instances/liver_instance-1": LIVER}),
    "bids": (
        ["sub-0{0}/anat/sub-0{0}_T1w", "sub-0{0}/anat/sub-0{0}_FLAIR"],
        {"derivatives/manual/sub-0{0}/anat/sub-0{0}_T1w_seg-manual": BOTH},
    ),
    "brats": (
        [f"B-{{0}}/B-{{0}}-{name}" for name in ("t1c", "t1n", "t2f", "t2w")],
        {"B-{0}/B-{0}-seg": LIVER + 4 * TUMOUR},
    ),
    "nnunet": (["imagesTr/c{}_0000", "imagesTr/c{}_0001"], {"labelsTr/c{}": BOTH}),
    "totalsegmentator": (
        ["s0{}/ct"],
        {"s0{}/segmentations/Liver": LIVER, "s0{}/segmentations/tumour": TUMOUR, "s0{}/segmentations/aorta": drawn(0)},
    ),
    "organs beside": (["p{}/ct"], {"p{}/liver": LIVER * 255, "p{}/tumour": TUMOUR}),
    "organs by ending": (["p{}"], {"masks/p{}_liver": LIVER, "masks/p{}_tumour_mask": TUMOUR}),
    "organs by folder": (["p{}"], {"masks/liver/p{}": LIVER, "masks/tumour/p{}": TUMOUR}),
}


def lay_out(folder, name):
    images, masks = LAYOUTS[name]
    for case in (1, 2):
        for channel, pattern in enumerate(images):
            save(folder / f"{pattern.format(case)}.nii.gz", noise([case, channel]))
        for pattern, mask in masks.items():
            save(folder / f"{pattern.format(case)}.nii.gz", np.roll(mask, case, 0))
    return len(images)


def imported(bench, folder=".", labels="liver,tumour"):
    bench.open(labels=labels, import_labels=bench.images / folder)
    return [bench.final(case.name) for case in bench.store.dataset.cases]


def said(bench):
    return " ".join(each.reason for each in bench.study.images.skipped)


def picture(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    PIL.Image.fromarray(np.uint8(pixels).swapaxes(0, 1)).save(path, **options)


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_layout_gives_its_cases_with_their_channels_and_masks(bench, name):
    channels = lay_out(bench.images, name)
    labels = "liver=1,tumour=4" if name == "brats" else "liver,tumour"
    assert np.array_equal(imported(bench, labels=labels), [np.roll(BOTH, case, 0) for case in (1, 2)])
    assert bench.store.dataset.channels == channels
    versions = bench.store.labels.index.latest
    imported(bench, labels=labels)
    assert bench.store.labels.index.latest == versions


@pytest.mark.parametrize("name", ["lits", "brats", "totalsegmentator"])
def test_the_benchmark_pairs_them_in_the_same_way(tmp_path, name):
    lay_out(tmp_path, name)
    truths = [case.truth() for case in pair(tmp_path, tmp_path, ["liver", "tumour"])]
    assert np.array_equal(truths, [np.roll(BOTH, case, 0) for case in (1, 2)])


def test_a_cine_takes_a_mask_for_all_its_frames_or_that_of_one_frames_own_file(bench):
    for name in ("a", "b"):
        save(bench.images / f"{name}_4d.nii.gz", cine := noise(ord(name), (*SHAPE, 3)))
    save(bench.images / "a_4d_gt.nii.gz", np.stack([BOTH, LIVER, 0 * BOTH], -1))
    save(bench.images / "b_frame02.nii.gz", cine[..., 1])
    save(bench.images / "b_frame02_gt.nii.gz", BOTH)
    imported(bench)
    for name, mask in {"a_4d-t000": BOTH, "a_4d-t001": LIVER, "b_4d-t000": 0 * BOTH, "b_4d-t001": BOTH}.items():
        assert np.array_equal(bench.final(name), mask)


def test_numbered_patients_and_images_with_a_masks_word_are_images(bench):
    bench.add("patient_0000", "patient_0001", "patient_0002", "label_free_7", "e_t1", "e_t2", "e_t3").open()
    assert (len(bench.store.dataset.cases), bench.store.dataset.channels) == (7, 1)
    assert "used as separate images" in bench.skipped()["patient_0000.nii.gz"]


def test_a_case_that_lacks_a_modality_is_not_given_another_in_its_place(bench):
    bench.add("a_t1", "a_t2", "b_t1", "b_t2", "c_t1", "c_flair").open()
    assert [case.name for case in bench.store.dataset.cases] == ["a", "b"]
    assert {"c_t1.nii.gz", "c_flair.nii.gz"} == bench.skipped().keys()


@pytest.mark.parametrize("mask", ["p2.nii.gz", "p2/ct.nii.gz", "p2/seg.nii.gz", "p1_2.nii.gz", "other.nii.gz"])
def test_another_cases_mask_is_not_imported_though_it_is_on_the_grid(bench, mask):
    save(bench.add("p1/ct").images / "masks" / mask, BOTH)
    assert not np.any(imported(bench, "masks"))
    assert "no image is called" in said(bench)


@pytest.mark.parametrize(
    "labels",
    [{"background": 0, "cyst": 1, "tumour": 2, "liver": 3}, {"0": "bg", "1": "cyst", "2": "Tumour", "3": "liver"}],
)
def test_dataset_json_says_what_the_values_mean(bench, labels):
    save(bench.add("imagesTr/a_0000").images / "labelsTr/a.nii.gz", 3 * LIVER + 2 * TUMOUR + drawn(0))
    (bench.images / "dataset.json").write_text(json.dumps({"labels": labels}))
    assert np.array_equal(imported(bench, "labelsTr"), [BOTH])
    assert "cyst, which is no class" in said(bench)
    assert np.array_equal(imported(bench, "labelsTr", "liver,tumour,cyst"), [BOTH + 3 * drawn(0)])


def test_chosen_values_are_imported_and_others_passed_over(bench):
    save(bench.add("a").images / "masks/a.nii.gz", 6 * LIVER + TUMOUR + 9 * drawn(0))
    assert not np.any(imported(bench, "masks"))
    assert np.array_equal(imported(bench, "masks", "liver=6,tumour=1"), [BOTH])
    assert "the value 9" in said(bench)


def test_a_blank_margin_beyond_the_image_is_cut_off_but_a_drawn_one_is_not(bench):
    wider = Grid.of(SHAPE, AFFINE).part((-2, -2, -2), SHAPE).matrix
    for name, edge in (("a", 0), ("b", 1)):
        save(bench.add(name).images / f"masks/{name}.nii.gz", np.pad(BOTH, 2, constant_values=edge), wider)
    assert np.array_equal(imported(bench, "masks"), [BOTH, 0 * BOTH])
    assert "its shape is 16 × 14 × 10" in bench.skipped()["masks/b.nii.gz"]


@pytest.mark.parametrize("name", ["patient_01.mhd", "Untitled.nii.gz"])
def test_a_viewers_mask_of_a_tilted_series_is_paired_by_folder_or_grid(bench, name):
    tilted = AFFINE + np.outer([0, 1, 0, 0], [0, 0, 1, 0])
    files = write_series(bench.images / "patient01", noise(0), tilted, uid="1.1")
    write_series(bench.images / "patient02", noise(1), np.eye(4), uid="1.2")
    mask = sitk.GetImageFromArray(BOTH.T)
    mask.CopyInformation(sitk.ReadImage(files, imageIO="GDCMImageIO"))
    (bench.images / "masks").mkdir()
    sitk.WriteImage(mask, bench.images / "masks" / name)
    assert np.array_equal(imported(bench, "masks"), [BOTH, 0 * BOTH])


def test_pictures_named_after_a_series_files_are_its_slices(bench):
    files = write_series(bench.images / "series", noise(0), AFFINE, uid="1.1")
    for index in (0, 1, 2):
        picture(bench.images / "Ground" / f"{files[index].name}.png", LIVER[:, :, index] * 255)
    assert np.array_equal(imported(bench, labels="liver"), [LIVER])
    assert sorted(bench.labels("1.1").confirmed) == [0, 1, 2]


def test_a_smaller_segment_lies_on_top_and_an_extra_one_is_passed_over(bench):
    files = write_series(bench.images / "series", noise(0), AFFINE, uid="1.1")
    liver, tumour = np.zeros((2, *SHAPE), np.uint8)
    liver[1:9, 1:9, 1:4], tumour[3:5, 3:5, 2] = 1, 1
    record = Record(axis=2, total_slices=6, classes=("Tumour", "liver", "aorta"), confirmed=[])
    layers = np.stack([tumour, liver, drawn(5)])
    file = seg_of(layers, files, record)
    file.remove_private_tags()
    file.Manufacturer = file.ManufacturerModelName = "other"
    file.save_as(bench.images / "seg.dcm")
    assert np.array_equal(imported(bench, labels="tumour,liver"), [2 * liver - tumour])
    assert "aorta" in said(bench)


@pytest.mark.parametrize("names_its_series", [True, False])
def test_contours_are_filled_with_their_holes(bench, names_its_series):
    def contour(low, high, index):
        corners = [(low, low), (high + 2, low), (high + 2, high), (low, high)]
        points = [(LPS @ AFFINE @ [x - 0.5, y - 0.5, index, 1])[:3] for x, y in corners]
        return item(ContourGeometricType="CLOSED_PLANAR", ContourData=np.ravel(points).tolist())

    write_series(bench.images / "series", noise(0), AFFINE, uid="1.1")
    file = next(instances(noise(0), AFFINE, uid="1.2", SOPClassUID=RTStructureSetStorage, Modality="RTSTRUCT"))
    series = item(RTReferencedSeriesSequence=[item(SeriesInstanceUID="1.1")])
    file.ReferencedFrameOfReferenceSequence = [item(RTReferencedStudySequence=[series] if names_its_series else [])]
    file.StructureSetROISequence = [item(ROINumber=7, ROIName="LIVER"), item(ROINumber=8, ROIName="tumour")]
    file.ROIContourSequence = [
        item(ReferencedROINumber=7, ContourSequence=[contour(1, 8, 1), contour(1, 8, 2), contour(3, 5, 2)]),
        item(ReferencedROINumber=8),
    ]
    pydicom.dcmwrite(bench.images / "RS.dcm", file, enforce_file_format=True)
    expected = np.zeros(SHAPE)
    expected[1:10, 1:8, 1:3], expected[3:7, 3:5, 2] = 1, 0
    assert np.array_equal(imported(bench), [expected])
    assert bench.known("1.1", 0) == {1}


FRAME = np.zeros((32, 24), np.uint8)
FRAME[4:12, 3:9], FRAME[18:28, 12:20] = 1, 2


def test_colours_are_read_by_cvats_table(bench):
    picture(bench.images / "a.png", noise(0, FRAME.shape))
    picture(bench.images / "cvat/SegmentationClass/a.png", np.array([(0, 0, 0), (9, 99, 0), (250, 0, 7)])[FRAME])
    (bench.images / "cvat/labelmap.txt").write_text("# label\nbackground:0,0,0::\ntumour:250,0,7::\nliver:9,99,0::\n")
    assert np.array_equal(imported(bench, "cvat"), [FRAME[..., None]])


def test_one_class_may_be_a_jpeg_or_in_several_files_but_not_in_several_shades(bench):
    for seed, name in enumerate("abc"):
        picture(bench.images / f"{name}.png", noise(seed, FRAME.shape))
    picture(bench.images / "masks/a.jpg", (FRAME > 0) * 255)
    picture(bench.images / "b_mask.png", (FRAME == 1) * 255)
    picture(bench.images / "b_mask_1.png", (FRAME == 2) * 255)
    picture(bench.images / "masks/c.png", np.array([0, 189, 252])[FRAME])
    assert np.array_equal(np.squeeze(imported(bench, labels="liver")), [FRAME > 0, FRAME > 0, 0 * FRAME])
    assert "several things" in bench.skipped()["images/masks/c.png"]
