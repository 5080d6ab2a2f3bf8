"""What a mask's values mean, and correcting an import."""

import nibabel as nib
import numpy as np
import pytest
import tifffile

from nextslice.dataset.cases import SliceId
from nextslice.errors import UserError
from nextslice.images.masks import files, meanings
from nextslice.images.masks.contents import Contents
from nextslice.images.masks.legend import Legend
from nextslice.offline.maintenance.check import check
from tests.helpers import AFFINE, drawn, save
from tests.images.folders import block, imported, picture, said, write

FIRST, SECOND = block(4, 3, 16, 12), block(20, 15, 30, 27)
LIVER, SPLEEN = drawn(1, 2), drawn(3, 4)
TABLES = {
    "snap.label": '# SnAP\n0 0 0 0 0 0 0 "Clear Label"\n  1  255 0 0  1 1 1  "right kidney"\n4 0 9 0 0.5 1 1 "Liver"\n',
    "colours.ctbl": "# Color table file\n0 Background 0 0 0 0\n1 right_kidney 255 0 0 255\n4 liver 0 9 0 255\n",
    "dseg.tsv": "index\tname\tabbreviation\n1\tright kidney\tRK\n4\tliver\tL\n",
    "_classes.csv": "Pixel Value, Class\r\n0, background\r\n1, right kidney\r\n4, liver\r\n",
    "labels.csv": "Name;ID\nright kidney;1\nliver;4\n",
    "label table.csv": "sep=,\nOur organs,,\n,,\n,value,name\n,1.0,right kidney\n,,\n,4.0,liver\n",
    "class_names.txt": "_background_\nright kidney\nspleen\naorta\nliver\n",
    "labels.txt": "1: right kidney\n4: liver\n",
    "labels.json": {"right kidney": 1, "liver": 4},
    "classes.json": {"labels": {"0": "background", "1": "right kidney", "4": "liver"}},
    "../labelmap.txt": "background:0,0,0::\nright kidney:1,2,3::\nx:9,9,0::\ny:0,9,9::\nliver:7,0,0::\n",
}


@pytest.mark.parametrize("name", TABLES)
def test_a_table_beside_the_masks_says_what_their_values_mean(bench, name):
    picture(bench.images / "a.png")
    picture(bench.images / "masks/a.png", FIRST + 4 * SECOND)
    write(bench.images / "masks" / name, TABLES[name], "utf-16" if name == "labels.csv" else "utf-8")
    assert np.array_equal(imported(bench, "liver,right kidney", "masks")["a"], 2 * FIRST + SECOND)


def test_a_table_that_cannot_be_read_stops_the_import_rather_than_swap_the_classes(bench):
    picture(bench.images / "a.png")
    picture(bench.images / "masks/a.png", FIRST + 2 * SECOND)
    write(bench.images / "masks/labels.csv", "value,name\n1,right kidney\n2?,liver\n")
    assert not any(mask.any() for mask in imported(bench, "liver,right kidney", "masks").values())
    assert "labels.csv names the classes, but cannot be read" in said(bench)


def test_a_table_of_colours_names_a_coloured_mask(bench):
    picture(bench.images / "a.png")
    picture(bench.images / "masks/a.png", np.uint8([(0, 0, 0), (9, 99, 0), (250, 0, 7)])[FIRST + 2 * SECOND])
    write(bench.images / "masks/class_dict.csv", "name,r,g,b\ntool,9,99,0\npolyp,250,0,7\nVoid,0,0,0\n")
    assert np.array_equal(imported(bench, folder="masks")["a"], 2 * FIRST + SECOND)


def test_the_table_in_totalsegmentators_header_is_read(bench):
    file = nib.Nifti1Image(5 * LIVER + SPLEEN + 9 * drawn(0), AFFINE)
    labels = "".join(
        f'<Label Key="{k}"><![CDATA[{n}]]></Label>' for k, n in ((1, "spleen"), (5, "liver"), (9, "aorta"))
    )
    text = f'<?xml version="1.0"?> <CaretExtension><LabelTable>{labels}</LabelTable></CaretExtension>\n'
    file.header.extensions.append(nib.nifti1.Nifti1Extension(0, text.encode()))
    nib.save(file, bench.add("a").images / "a_seg.nii.gz")
    assert np.array_equal(imported(bench, "liver,spleen")["a"], LIVER + 2 * SPLEEN)


@pytest.mark.parametrize(("labels", "expected"), [("whole", [1, 1, 1]), ("core", [0, 1, 1]), ("whole,core", [1, 2, 2])])
def test_a_region_is_all_of_its_values_and_lies_inside_a_larger_one(bench, labels, expected):
    parts = np.array([drawn(0, 1), drawn(2, 3), drawn(4, 5)])
    save(bench.add("imagesTr/a_0000").images / "labelsTr/a.nii.gz", np.tensordot(np.uint8([1, 2, 3]), parts, 1))
    write(bench.images / "dataset.json", {"labels": {"background": 0, "whole": [1, 2, 3], "core": [2, 3], "rim": 3}})
    assert np.array_equal(imported(bench, labels, "labelsTr")["imagesTr/a"], np.tensordot(expected, parts, 1))
    assert bench.study.classes.current.legend.nested == ({(2, 1)} if "," in labels else set())


@pytest.mark.parametrize("palette", [None, [(0, 0, 0), (128, 0, 0), *[(0, 9, 0)] * 253, (224, 224, 192)]])
@pytest.mark.parametrize("labels", ["polyp", "polyp,tool"])
def test_a_void_border_is_neither_the_class_nor_learnt_as_background(bench, palette, labels):
    border = block(2, 1, 18, 14) - FIRST
    picture(bench.images / "a.png")
    picture(bench.images / "SegmentationClass/a.png", FIRST + 255 * border, palette)
    assert np.array_equal(imported(bench, labels)["a"], FIRST)
    label, coverage = bench.store.labels.now().taught(SliceId(bench.store.find("a").volume.key, 0))
    assert np.array_equal([label, coverage.flags(1)], [FIRST, border == 0])
    assert bench.labels("a").supervision(0).is_exact
    assert check(bench.state).problems == []


def test_an_inverting_look_up_table_changes_no_value(bench):
    for name in "abc":
        picture(bench.images / f"{name}.png")
    picture(bench.images / "masks/a.png", 255 * FIRST, np.repeat(np.arange(255, -1, -1), 3))
    tifffile.imwrite(bench.images / "masks/b.tif", 255 * FIRST.T, photometric="miniswhite")
    tifffile.imwrite(bench.images / "masks/c.tif", FIRST.T > 0)
    assert np.array_equal(list(imported(bench, "cell", "masks").values()), [FIRST] * 3)


def cells(count, dtype):
    plane = np.zeros((60, 60), dtype)
    for number in range(count):
        x, y = 3 * np.array(divmod(number, 19))
        plane[x : x + 3, y : y + 3] = number + 1
    return plane


@pytest.mark.parametrize(
    ("name", "count", "dtype", "labels"),
    [
        ("a_cp_masks.png", 300, np.uint16, "x"),
        ("a_masks.tif", 200, np.uint8, "x"),
        ("a_seg.png", 3, np.uint8, "nuclei"),
    ],
)
def test_numbered_objects_are_their_one_class_and_never_an_image(bench, name, count, dtype, labels):
    picture(bench.images / "a.png", np.random.default_rng(0).integers(0, 255, (60, 60), np.uint8))
    picture(bench.images / name, cells(count, dtype))
    found = imported(bench, labels)
    assert list(found) == ["a"]
    assert np.array_equal(found["a"], cells(count, dtype) > 0)


@pytest.mark.parametrize("labels", ["liver", "lesion"])
def test_an_organ_and_its_tumour_are_not_joined_as_numbered_objects(bench, labels):
    save(bench.add("a").images / "masks/a.nii.gz", LIVER + 2 * SPLEEN)
    imported(bench, labels, "masks")
    assert bench.study.images.imports.is_asking
    assert not bench.labels("a").confirmed


def masks(*values, **more):
    return [Contents(frozenset(each), **more) for each in values]


@pytest.mark.parametrize(
    ("rule", "contents", "legend", "expected"),
    [
        ("chosen_in_the_settings", masks({1, 5}), Legend(("a",), (5,), has_chosen_values=True), {5: "a"}),
        ("said_by_the_user", masks({7}), Legend.of(["a", "b"]), {7: "b"}),
        ("the_classes_own_values", masks({2}), Legend.of(["a", "b"]), {1: "a", 2: "b"}),
        (
            "as_in_brats",
            masks({1, 4}, is_brats=True),
            Legend.of(["ET", "edema", "NCR"]),
            {1: "NCR", 2: "edema", 4: "ET"},
        ),
        ("one_value_for_one_class", masks({1}, {255}), Legend.of(["a"]), {1: "a", 255: "a"}),
        ("numbered_objects", masks({1, 2}, {1, 2, 3}, {1, 2, 3, 4}, is_in_pieces=True), Legend.of(["a"]), {4: "a"}),
        ("a_few_stray_masks", masks({1, 2}, {1}, {2}, {1, 9}), Legend.of(["a", "b"]), {1: "a", 2: "b"}),
    ],
)
def test_each_rule_decides_its_own_case(rule, contents, legend, expected):
    folder = meanings.Folder(contents, legend, {7: "b"})
    first = next(each for each in meanings.RULES if each(folder))
    assert first.__name__ == rule
    assert first(folder)[0].items() >= expected.items()


def two_organs(bench):
    save(bench.add("a", "b").images / "masks/a.nii.gz", LIVER + 5 * SPLEEN)
    save(bench.images / "masks/b.nii.gz", LIVER)


def test_a_guess_imports_nothing_until_it_is_answered_and_the_answer_lasts_and_can_be_changed(bench, monkeypatch):
    two_organs(bench)
    imported(bench, "liver,spleen", "masks")
    imports = bench.study.images.imports
    assert bench.store.labels.index.latest == 0
    assert [(each.value, each.meaning, each.masks) for each in imports.question().values] == [
        (1, "liver", 2),
        (5, "spleen", 1),
    ]
    for wrong in ({1: "liver"}, {1: "liver", 5: "aorta"}, {1: "background", 5: "background"}):
        with pytest.raises(UserError):
            imports.answer(wrong)
    imports.answer({1: "spleen", 5: "liver"})
    assert np.array_equal(bench.final("a"), 2 * LIVER + SPLEEN)
    imports.answer({1: "liver", 5: "liver"})
    assert np.array_equal(bench.final("a"), LIVER + SPLEEN)
    assert bench.known("a", 1) == {1}
    monkeypatch.setattr(files.MaskFile, "read", None)  # a restart reads no mask
    assert np.array_equal(imported(bench, "liver,spleen", "masks")["a"], LIVER + SPLEEN)
    assert not bench.study.images.imports.is_asking


def test_other_settings_replace_only_what_the_import_wrote(bench):
    two_organs(bench)
    imported(bench, "liver=1,spleen=5", "masks")
    own = np.ones((12, 10), np.uint8)
    bench.answer("a", 1, own)
    bench.sign("b")
    expected = 2 * LIVER + SPLEEN
    expected[:, :, 1] = own
    found = imported(bench, "liver=5,spleen=1", "masks")
    assert np.array_equal([found["a"], found["b"]], [expected, LIVER])
    assert "keep their labels" in said(bench)
    imported(bench, "liver=5,spleen=1", "masks", import_as="partial")
    assert sorted(bench.labels("a").confirmed) == [1, 2, 3, 4]
    versions = bench.store.labels.index.latest
    imported(bench, "liver=5,spleen=1", "masks")
    assert bench.store.labels.index.latest == versions
    assert check(bench.state).problems == []


def test_another_order_or_a_new_table_imports_again_but_a_new_class_does_not(bench):
    save(bench.add("a").images / "masks/a.nii.gz", LIVER + 2 * SPLEEN)

    def liver(labels):
        return imported(bench, labels, "masks")["a"] == labels.split(",").index("liver") + 1

    assert np.array_equal(liver("liver,spleen"), LIVER)
    assert np.array_equal(liver("spleen,liver"), SPLEEN)
    assert np.array_equal(liver("aorta,spleen,liver"), SPLEEN)
    write(bench.images / "masks/labels.txt", "1 liver\n2 spleen\n")
    assert np.array_equal(liver("aorta,spleen,liver"), LIVER)


@pytest.mark.parametrize("folder", [".", "masks"])
def test_swapped_names_move_no_label_unless_the_user_says_so(bench, folder):
    save(bench.add("a", "b").images / "masks/a.nii.gz", LIVER)
    save(bench.images / "masks/b.nii.gz", SPLEEN)
    imported(bench, "liver", "masks")
    keys = {name: bench.store.find(name).volume.key for name in "ab"}
    home = bench.images / folder
    for old, new in ("ac", "ba", "cb"):
        (home / f"{old}.nii.gz").rename(home / f"{new}.nii.gz")

    def of_first_image(**conf):
        return imported(bench, "liver", "masks", **conf)[bench.store.case(keys["a"]).name]

    assert np.array_equal(of_first_image(), LIVER)
    assert "keeps its label" in bench.skipped()["masks/a.nii.gz"]
    assert np.array_equal(of_first_image(import_again=True), SPLEEN)
    assert np.array_equal(of_first_image(), SPLEEN)
    assert "not imported" not in said(bench)
