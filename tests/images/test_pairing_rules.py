"""Each rule by which a mask or an outline finds its image, with a case that no earlier rule takes."""

import numpy as np
import pytest

from nextslice.images.grid import Grid
from nextslice.images.image import Layout
from nextslice.images.masks.legend import Legend
from nextslice.images.masks.pairing import by_name, by_outline
from nextslice.images.masks.pairing.index import NameIndex
from nextslice.images.masks.sets import Target
from nextslice.images.outlines.sheet import Sheet
from nextslice.images.source import Source

FILES = {
    "a/case7": "a/case7.nii",
    "volume-008": "volume-008.nii",
    "21_training": "21_training.png",
    "kits9/imaging": "kits9/imaging.nii",
    "1.2": "patient3/IM12",
    "film": "film.mp4",
    "well5/images/x": "well5/images/x.png",
}
MASKS = {
    "same_path": ("a/case7_seg.nii", "a/case7"),
    "same_words": ("segmentation-8.nii", "volume-008"),
    "picture_named_as_a_slice": ("IM12.png", "1.2"),
    "named_as_a_folder": ("patient3.nii", "1.2"),
    "named_as_a_slice": ("IM12.nii", "1.2"),
    "name_and_more": ("case7_liver.nii", "a/case7"),
    "in_the_cases_folder": ("kits9/liver.nii", "kits9/imaging"),
    "an_object_of_the_case": ("well5/masks/3fa1.png", "well5/images/x"),
    "same_number": ("21_manual1.png", "21_training"),
}
OUTLINES = {
    "named_as_its_file": ("21_training.json", Sheet("labelme", (), "case7.png"), "21_training"),
    "at_the_path_it_gives": ("x.json", Sheet("COCO", (), "D:\\data\\21_training.jpg"), "21_training"),
    "by_the_name_it_gives": ("x.json", Sheet("COCO", (), "IM12.dcm"), "1.2"),
    "a_frame_of_a_video": ("x.xml", Sheet("CVAT", (), "frame_000001", video=("", 1)), "film"),
    "as_a_mask_would": ("21_training_RoiSet.zip", Sheet("ImageJ", ()), "21_training"),
}


@pytest.fixture
def index(tmp_path):
    def layout(file):
        return Layout(format="nifti", grid=Grid.of((4, 4, 1 if file.endswith(".png") else 4), np.eye(4)))

    targets = [Target(name, name, Source(name, (tmp_path / file,)), layout(file)) for name, file in FILES.items()]
    return NameIndex(tmp_path / "masks", targets, Legend.of(["liver"]))


@pytest.mark.parametrize("rule", by_name.RULES, ids=lambda rule: rule.__name__)
def test_a_rule_for_a_masks_name(index, rule):
    name, image = MASKS[rule.__name__]
    mask = by_name.MaskName(index.folder / name, name.rpartition(".")[0])
    assert next(each for each in by_name.RULES if each(index, mask)) is rule
    assert [target.name for target in rule(index, mask).targets] == [image]
    assert rule(index, by_name.MaskName(index.folder / "case99_seg.png", "case99_seg")) is None


@pytest.mark.parametrize("rule", by_outline.RULES, ids=lambda rule: rule.__name__)
def test_a_rule_for_outlines(index, rule):
    name, sheet, image = OUTLINES[rule.__name__]
    assert next(each for each in by_outline.RULES if each(index, index.folder / name, sheet)) is rule
    assert rule(index, index.folder / name, sheet).target.name == image
    assert rule(index, index.folder / "case99.json", Sheet(sheet.tool, (), "case99.png")) is None
