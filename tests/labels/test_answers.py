"""No answer is lost, replaced unseen or made up."""

import nibabel as nib
import numpy as np
import pytest

from nextslice.errors import UserError
from nextslice.images.region import Region
from nextslice.labels.assignments import Holder
from nextslice.labels.service import Sender
from tests.helpers import SHAPE, drawn, save

BLANK = np.zeros(SHAPE[:2], np.uint8)


def patch(first, value=1):
    plane = BLANK.copy()
    plane[first : first + 2, 4:7] = value
    return plane


@pytest.fixture
def one(bench):
    return bench.add("a").open(labels="liver,tumour")


def test_a_slice_that_someone_opened_is_not_handed_out_as_well(one):
    [first, *_] = one.study.dashboard.overview().queue.first
    opened = one.study.assignments.open_slice(one.study.images.find("a"), first.slice, Holder("ann"))
    assert one.ask("default").slices != opened.slices


def test_a_stale_page_cannot_replace_a_newer_label_until_its_user_chooses(one):
    request = one.ask()
    [index], ref = request.slices, one.study.images.find("a")
    first = one.answer(request.id, index, patch(1), base=0, author="ann")
    second = one.answer(request.id, index, BLANK, base=0, author="ann")
    [conflict] = second.conflicts
    assert (second.confirmed, conflict.theirs, conflict.author) == ([], first.version, "ann")
    assert np.array_equal(one.final("a")[:, :, index], patch(1))
    assert np.array_equal(one.study.masks.slice_label(ref, index, conflict.mine).mask, BLANK)

    one.study.labels.restore(ref, conflict.mine, Sender("ann"), base=conflict.mine)
    assert not one.final("a").any()
    kinds = [(each.kind, each.is_current) for each in one.study.labels.slice_versions(ref, index).versions]
    assert (kinds, one.labels("a").conflicts) == ([("restore", True), ("conflict", False), ("answer", False)], {})


def test_giving_up_ones_side_of_a_conflict_keeps_the_label_and_any_draft(one):
    one.answer("a", 1, patch(1), base=0)
    one.submit("a", drawn(1), slices=[])
    lost = one.answer("a", 1, patch(5), base=0, author="bo")
    one.study.labels.discard(one.study.images.find("a"), 1, lost.version, Sender("bo"))
    assert (one.labels("a").conflicts, list(one.labels("a").drafts)) == ({}, [1])
    assert np.array_equal(one.final("a")[:, :, 1], patch(1))


def test_equal_answers_and_ones_own_corrections_are_no_conflict(one):
    one.answer("a", 1, patch(1), base=0, answer_id="first")
    assert one.answer("a", 1, patch(1), base=0, author="bo").confirmed == [1]
    assert one.answer("a", 1, patch(3), base=0, follows="first").confirmed == [1]


def test_an_answer_that_is_sent_again_after_a_restart_is_stored_once(one):
    first = one.answer("a", 1, patch(1), base=0, answer_id="once")
    one.answer("a", 1, patch(5), base=first.version, author="bo")
    assert one.open().answer("a", 1, patch(1), base=0, answer_id="once") == first
    assert one.submit("a", drawn(1), slices=[1], answer_id="once").event.id == first.version
    assert len(one.labels("a").events) == 2
    assert np.array_equal(one.final("a")[:, :, 1], patch(5))


@pytest.mark.parametrize("downloads", [True, False])
def test_adding_a_slice_to_an_old_copy_changes_only_that_slice(one, downloads):
    one.submit("a", drawn(1), author="ann")
    copy = one.study.masks.label(one.study.images.find("a")).mask if downloads else drawn(1)
    one.submit("a", drawn(1, value=2), slices=[1], author="bo")
    assert list(one.submit("a", copy + drawn(4), author="ann").event.confirmed) == [4]
    assert np.array_equal(one.final("a"), drawn(1, value=2) + drawn(4))


def test_a_viewers_base_is_what_was_last_sent_for_its_own_request(one):
    request = one.ask()
    [index], other = request.slices, one.ask()
    one.show(request.id)
    one.answer("a", index, patch(1), base=0, author="bo")
    one.show(other.id)
    assert one.submit(request.id, drawn(index)).event.flagged == (index,)
    one.show(request.id)
    assert list(one.submit(request.id, drawn(index)).event.confirmed) == [index]


def test_a_script_that_lists_its_slices_replaces_them_unless_it_gives_a_base(one):
    one.answer("a", 1, patch(1), base=0, author="bo")
    assert one.submit("a", drawn(1), slices=[1], base=0).event.flagged == (1,)
    assert list(one.submit("a", drawn(1), slices=[1]).event.confirmed) == [1]


def test_wiping_a_prediction_is_a_correction_whatever_was_sent_before(one):
    request = one.ask()
    one.show(request.id, drawn())
    one.show(request.id, drawn(*request.slices))
    assert list(one.submit(request.id, drawn()).event.confirmed.values()) == ["corrected"]


def test_a_prediction_is_recognised_however_many_masks_were_sent_since(one):
    old = one.show("a", drawn(0, 1))
    for number in range(20):
        one.show("a", np.roll(drawn(2), (number, number // 10), (0, 1)))
    assert list(one.submit("a", old + drawn(4)).event.confirmed) == [4]


@pytest.mark.parametrize("order", [1, -1])
def test_an_answer_for_one_class_never_erases_another(one, order):
    liver, tumour = np.zeros(SHAPE, np.uint8), drawn(1)
    liver[:8, :8, 1] = 1
    for name, mask in [("tumour", tumour), ("liver", liver)][::order]:
        one.submit("a", mask, names=[name], slices=[1])
    assert np.array_equal(one.final("a"), liver + tumour)
    assert one.known("a", 1) == {1, 2}


def test_one_slice_is_stored_as_one_slice_in_its_place(one):
    one.answer("a", 4, patch(1))
    file, image = nib.load(next(one.state.glob("labels/*/*.nii.gz"))), nib.load(one.images / "a.nii.gz")
    assert np.array_equal(file.dataobj, patch(1)[:, :, None])
    assert np.allclose(file.affine @ [0, 0, 0, 1], image.affine @ [0, 0, 4, 1])


def test_restoring_cannot_make_up_a_blank_answer_for_a_slice_that_a_page_never_sent(one):
    version = one.answer("a", 4, patch(1)).version
    with pytest.raises(UserError, match="says nothing about slice 3"):
        one.study.labels.restore(one.study.images.find("a"), version, Sender("ann"), slices=[3, 4])


def test_a_box_changes_and_answers_for_nothing_outside_it(one):
    top, bottom = Region(0, 4, 0, 10), Region(8, 12, 0, 10)
    one.answer("a", 1, patch(1) + patch(5), base=0, region=top)
    assert one.answer("a", 1, patch(9, 2), base=0, region=bottom, author="bo").confirmed == [1]
    assert np.array_equal(one.final("a")[:, :, 1], patch(1) + patch(9, 2))
    assert (one.known("a", 1), one.study.labels.info(one.study.images.find("a")).partial) == (set(), [1])
    shown = one.show("a", np.ones(SHAPE, np.uint8))[:, :, 1]
    assert shown[4:8].all()
    assert np.array_equal(shown[:4], patch(1)[:4])


def test_leases_are_renewed_released_and_taken_back_and_answered_ones_set_no_waiting_time(bench):
    study = bench.add("a").open().study
    first, second, *_ = (bench.ask(holder="ann") for _ in range(SHAPE[2]))
    bench.submit(first.id, drawn(*first.slices))
    study.assignments.renew(study.images.find(second.id), Holder("ann"))
    waiting = bench.ask(holder="ann")
    assert (waiting.own, bench.ask(holder="bo").own) == (5, 0)
    assert study.assignments.take_back("ann", keep=[second.id]) == 4
    assert first.slices != bench.ask().slices != second.slices


@pytest.mark.parametrize(
    ("masks", "slices", "classes"),
    [
        ({"a": drawn(2), "b": drawn(1, 2, value=2)}, [2], {1, 2}),
        ({"a": drawn(0, 2, 4), "b": drawn(1, 2, value=2)}, [0, 2, 4], {1, 2}),
        ({"a": drawn(1, 2), "b": drawn(3, 4)}, range(6), {1}),
    ],
    ids=["one slice", "every other slice", "one class"],
)
def test_an_evidently_partial_mask_is_not_taken_as_complete_until_the_user_says_so(bench, masks, slices, classes):
    for name, mask in masks.items():
        save(bench.folder / "masks" / f"{name}.nii", mask)
    conf = {"labels": "liver,tumour", "import_labels": bench.folder / "masks"}
    bench.add(*masks).open(**conf).open(**conf)
    assert (list(bench.labels("a").confirmed), bench.known("a", 2)) == (list(slices), classes)
    [note] = [note for files, note in bench.skipped().items() if files.startswith("masks/a.nii")]
    assert "import_as complete" in note
    assert bench.open(**conf, import_as="complete").skipped() == {}
    assert (len(bench.labels("a").confirmed), bench.known("a", 5)) == (6, {1, 2})
