"""Classes change, and labels and models keep their meaning."""

import json

import numpy as np
import pytest

from nextslice.cli import main
from nextslice.errors import ConflictError
from nextslice.images.formats import nrrd
from nextslice.images.formats.files import read_file
from nextslice.images.region import Region
from nextslice.labels.class_changes import AddClass, EditClass, MergeClass
from nextslice.labels.service import Sender
from tests.helpers import SHAPE, drawn, save

BOTH = drawn(1) + drawn(2, value=2)
LIVER = np.zeros(SHAPE, np.uint8)
LIVER[:8, :8, 1] = 1


def run(bench, command, *words):
    main([*command.split(), str(bench.images), *map(str, words), "--state-dir", str(bench.state)])


@pytest.fixture
def one(bench):
    bench.add("a").open(labels="livr,tumour").submit("a", BOTH)
    return bench


def test_a_renamed_class_keeps_its_labels_and_answers_to_its_old_name(one, capsys):
    run(one, "classes rename", "livr", "liver")
    assert "  1  #4de479  liver" in capsys.readouterr().out
    assert one.study.classes.current.names == ("liver", "tumour")
    one.submit("a", drawn(3), names=["livr"], slices=[3])
    for labels in ("livr,tumour", "liver,tumour", None):
        assert one.open(labels=labels).study.classes.current.names == ("liver", "tumour")
        assert np.array_equal(one.final("a"), BOTH + drawn(3))


def test_a_class_that_was_added_while_serving_outlasts_the_same_start_command(one):
    run(one, "classes add", "vessel")
    summary = one.open(labels="livr,tumour").study.classes.summaries().classes
    assert [(c.name, c.has_example, c.missing_slices) for c in summary][1:] == [
        ("tumour", True, 0),
        ("vessel", False, 2),
    ]
    assert [card.missing for card in one.study.dashboard.overview().incomplete.first] == [["vessel"]] * 2


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("add", "Tumour"), "called tumour already"),
        (("add", "a,b"), "none of"),
        (("add", "background"), "cannot name a class"),
        (("add", "vessel", "--value", 2), "value 2 already"),
        (("add", "vessel", "--colour", "red"), "colour red"),
        (("set", "livr", "--inside", "livr"), "inside itself"),
        (("merge", "livr", "spleen"), "The classes are livr, tumour"),
    ],
)
def test_a_bad_change_is_named_and_changes_nothing(one, words, cause):
    before = one.study.classes.current
    with pytest.raises(SystemExit, match=cause):
        run(one, f"classes {words[0]}", *words[1:])
    assert one.study.classes.current is before


def test_a_change_from_a_stale_page_is_refused(one):
    revision = one.study.classes.current.revision
    one.study.classes.change(AddClass(name="vessel"), author="ann", revision=revision)
    with pytest.raises(ConflictError):
        one.study.classes.change(EditClass(id="livr", value=9), author="bo", revision=revision)


def test_merged_classes_are_one_and_a_slice_that_knew_only_one_of_them_is_no_negative(one):
    one.submit("a", drawn(3), names=["livr"], slices=[3])
    run(one, "classes merge", "tumour", "livr", "--different-structures")
    one.answer("a", 4, drawn(0, value=2)[:, :, 0], classes=["livr", "tumour"])  # from a page that was open before
    assert np.array_equal(one.open().final("a"), drawn(1, 2, 3, 4))
    assert [one.known("a", index) for index in (1, 3, 4)] == [{1}, set(), {1}]
    one.submit("a", drawn(), slices=[2])
    assert np.array_equal(one.final("a"), drawn(1, 3, 4))


def test_merging_away_a_class_that_was_never_drawn_leaves_every_label_complete(one):
    run(one, "classes add", "tumor")
    run(one, "classes merge", "tumor", "tumour")
    assert one.known("a", 1) == {1, 2}


def test_a_draft_of_a_class_that_has_been_merged_since_can_be_accepted(one):
    draft = one.submit("a", drawn(4), names=["tumour"], slices=[]).event
    run(one, "classes merge", "tumour", "livr")
    one.study.labels.accept_draft(one.study.images.find("a"), 4, draft.id, Sender("ann"))
    assert np.array_equal(one.final("a"), drawn(1, 2, 4))


def test_a_prediction_from_before_a_merge_is_not_taken_for_new_work(one):
    old = one.show("a", drawn(4, value=2))
    run(one, "classes merge", "tumour", "livr")
    assert one.submit("a", old, names=["livr", "tumour"]).event.confirmed == {}


@pytest.mark.parametrize("kind", ["nifti", "seg-nrrd"])
def test_mask_values_and_boxes_hold_in_uploads_and_exports_and_come_back(one, kind):
    run(one, "classes set", "tumour", "--value", 4)
    one.submit("a", drawn(3, value=4), slices=[3])
    one.answer("a", 5, LIVER[:, :, 1], region=Region(0, 4, 0, 4))
    run(one, "export", "--masks", "confirmed", "--format", kind, "--out", out := one.folder / "out")
    expected = one.final("a")
    assert np.array_equal(read_file(next(out.glob("a.[ns]*[zd]"))).voxels[0], np.where(expected == 2, 4, expected))
    assert json.loads((out / "a.slices.json").read_text())["confirmed"] == [1, 2, 3]
    one.open(state_dir=one.folder / "second", labels="livr,tumour", import_labels=out)
    assert np.array_equal(one.final("a"), expected)
    assert one.study.labels.info(one.study.images.find("a")).partial == [5]


def test_a_nested_class_may_overlap_its_parent_and_gives_its_pixels_back(bench):
    bench.add("a").open(labels="liver,tumour")
    run(bench, "classes set", "tumour", "--inside", "liver")
    ref, path = bench.study.images.find("a"), bench.folder / "masks" / "a.seg.nrrd"
    path.parent.mkdir()
    nrrd.write(path, np.stack([drawn(1), LIVER]), ref.volume.layout)
    tags = "".join(f"Segment{n}_Name:={name}\n" for n, name in enumerate(["tumour", "liver"]))
    path.write_bytes(path.read_bytes().replace(b"\n\n", f"\n{tags}\n".encode(), 1))
    assert np.array_equal(bench.open(import_labels=path.parent, import_as="partial").final("a"), LIVER + drawn(1))
    bench.submit("a", drawn(), names=["tumour"], slices=[1])
    assert np.array_equal(bench.final("a"), LIVER)


def test_nnunet_gets_regions_and_ignores_where_a_class_could_hide(bench):
    bench.add("a").open(labels="liver").submit("a", LIVER)
    run(bench, "classes add", "tumour", "--inside", "liver", "--value", 7)
    bench.answer("a", 2, (LIVER + drawn(1))[:, :, 1], region=Region(0, 6, 0, 10))
    run(bench, "export", "--format", "nnunet", "--out", out := bench.folder / "out")
    described, mask = json.loads((out / "dataset.json").read_text()), read_file(out / "labelsTr/a.nii.gz").voxels[0]
    assert described["labels"] == {"background": 0, "liver": [1, 2], "tumour": 2, "ignore": 3}
    assert np.array_equal(mask[:6, :, 2], (LIVER + drawn(1))[:6, :, 1])
    assert (mask[6:, :, 2] == 3).all()
    assert (mask[:, :, 1] == 3).all()


def test_the_model_keeps_what_it_knew_and_learns_a_new_class_from_the_slices_that_it_asks_for(bench):
    truth = np.zeros((32, 32, 8), np.uint8)
    for index in range(8):
        truth[4 + index : 22 + index, 6:26, index] = 1
        truth[9 + index : 16 + index, 11:19, index] = 2
    save(bench.images / "a.nii", (100 * truth + np.random.default_rng(0).normal(0, 5, truth.shape)).astype(np.float32))
    study = bench.open(labels="liver", threads=1, auto_train=False, strategy="random", batch_size=4).study
    study.start()

    def dice(value, among):
        predicted = np.isin(
            bench.scheduler.state.predictor.of_case(study.images.dataset.cases[0], study.classes.current), value
        )
        return 2 * (predicted & among).sum() / (predicted.sum() + among.sum())

    bench.submit("a", np.minimum(truth, 1), slices="all")
    study.rounds.train(wait=True)
    study.classes.change(AddClass(name="tumour", parent="liver"), author="ann")
    for trains in (False, True):
        if trains:
            study.rounds.train(steps=5, wait=True)
        assert dice(1, truth > 0) > 0.9
        assert dice(2, truth == 2) == 0
        assert "no example of tumour" in study.dashboard.status().advice.message

    for _ in range(2):
        request = bench.ask()
        assert (request.strategy, "no example of tumour" in request.reason) == ("revisit", True)
        bench.submit(request.id, truth, slices=request.slices)
    study.rounds.train(wait=True)
    # Six slices still call the tumour liver. Had they taught that it is no tumour, Dice would be 0.4 at best.
    assert dice(2, truth == 2) > 0.8
    assert dice([1, 2], truth > 0) > 0.9
    assert "the model sees some here" in bench.ask().reason


@pytest.fixture
def duplicate(one):
    """Two slices from before a duplicate of tumour was added, and one on which that was drawn. The case was signed."""
    one.sign("a")
    run(one, "classes add", "tumor")
    one.study.cases.reopen(one.study.images.find("a"), Sender("ann"))
    one.submit("a", drawn(4, value=3), slices=[4])
    return one


def test_a_merge_that_would_cost_labels_asks_whether_the_two_are_one_structure(duplicate):
    with pytest.raises(SystemExit, match=r"5 labelled slice.* --same-structure"):
        run(duplicate, "classes merge", "tumor", "tumour")
    effects = [
        duplicate.study.classes.effect_of(MergeClass(id="tumor", into="tumour", is_same_structure=is_same))
        for is_same in (True, False)
    ]
    assert [each.slices_unknown for each in effects] == [0, 5]
    run(duplicate, "classes merge", "tumor", "tumour", "--same-structure")
    assert [duplicate.known("a", index) for index in range(6)] == [{1, 2}] * 6
    assert np.array_equal(duplicate.final("a"), BOTH + drawn(4, value=2))


def test_merging_a_duplicate_brings_back_the_signatures_that_adding_it_ended(one):
    one.add("b").study.images.rescan()
    one.sign("a")
    assert one.study.classes.effect_of(AddClass(name="tumor")).signatures_ended == 1
    run(one, "classes add", "tumor")
    one.submit("b", drawn(4, value=3))
    merge = MergeClass(id="tumour", into="tumor", is_same_structure=True)
    assert one.study.classes.effect_of(merge).signatures_back == 1
    one.study.classes.change(merge, author="ann")
    assert one.study.cases.view(one.study.images.find("a")).state == "signed"


def test_an_undone_merge_gives_back_the_class_and_no_label_made_meanwhile_denies_it(one):
    run(one, "classes set", "tumour", "--inside", "livr", "--value", 7)
    before = one.study.classes.current.classes
    run(one, "classes merge", "tumour", "livr")
    one.answer("a", 4, drawn(4)[:, :, 4])
    run(one, "classes unmerge", "tumour")
    assert one.open().study.classes.current.classes == before
    assert np.array_equal(one.final("a"), BOTH + drawn(4))
    assert [one.known("a", index) for index in (2, 4)] == [{1, 2}, {1}]
    with pytest.raises(SystemExit, match="not merged"):
        run(one, "classes unmerge", "tumour")


def test_merges_into_one_class_are_undone_last_first(duplicate):
    for name in ("tumor", "tumour"):
        run(duplicate, "classes merge", name, "livr", "--different-structures")
    with pytest.raises(SystemExit, match="Undo that one first"):
        run(duplicate, "classes unmerge", "tumor")
    for name in ("tumour", "tumor"):
        run(duplicate, "classes unmerge", name)
    assert duplicate.study.classes.current.names == ("livr", "tumour", "tumor")


def test_a_class_that_was_merged_away_never_stands_for_the_one_that_holds_it(duplicate):
    run(duplicate, "classes merge", "tumor", "tumour", "--same-structure")
    for change in (
        EditClass(id="tumor", name="x"),
        MergeClass(id="tumor", into="livr"),
        AddClass(name="y", parent="tumor"),
    ):
        with pytest.raises(ConflictError, match="merged into tumour"):
            duplicate.study.classes.change(change, author="bo")
    with pytest.raises(SystemExit, match="merged into tumour"):
        run(duplicate, "classes rename", "tumor", "x")


@pytest.mark.parametrize("words", [("set", "b", "--value", 9), ("merge", "a", "b"), ("merge", "b", "a")])
def test_the_same_start_command_keeps_the_classes_as_they_now_are(bench, words):
    bench.add("a").open(labels="a=1,b=2,c=5")
    run(bench, f"classes {words[0]}", *words[1:])
    changed = bench.study.classes.current.classes
    assert bench.open(labels="a=1,b=2,c=5").study.classes.current.classes == changed
    assert bench.open(labels="a=1,b=2,c=6").study.classes.current.named("c").value == 6


def test_a_predicted_inner_class_is_not_shown_where_a_label_says_that_its_outer_one_is_absent(bench):
    bench.add("a").open(labels="liver", auto_train=False).submit("a", drawn(2), slices=[2])
    bench.study.classes.change(AddClass(action="add", name="tumour", parent="liver"), author="a")
    shown = bench.show("a", np.full(SHAPE, 2, np.uint8))[:, :, 2]
    assert np.array_equal(shown > 0, drawn(2)[:, :, 2] > 0)
