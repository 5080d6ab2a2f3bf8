"""Which frames come on a sheet, and what its signatures do."""

import zlib

import numpy as np
import pytest

from nextslice.dataset.screen import stack
from nextslice.images.masks.runs import from_runs, to_runs
from nextslice.labels.assignments import Holder
from nextslice.labels.class_changes import AddClass
from nextslice.labels.service import Sender
from nextslice.study.sheets import SeenFrame
from tests.cases.test_sign_off import predicts, rod

SHAPE = (40, 40, 1)
ANN, BO = Holder("ann", "tab"), Holder("bo", "tab")


def disc(radius):
    return rod(radius, centre=(14, 22))[:, :, 2:3]


@pytest.fixture
def frames(bench):
    bench.add(*"abcd", shape=SHAPE).open(labels="organ", auto_train=False)
    predicts(bench, {"a": 0.7, "b": 0.99, "c": 0.8, "d": 0.9}, **dict.fromkeys("abcd", disc(9)))
    return bench


def look(bench, name, person="ann"):
    return bench.study.sheets.frame(bench.store.find(name), person=person)


def seen(bench, *names):
    def as_the_page_has_it(name):
        frame = look(bench, name)
        checksum = zlib.crc32(from_runs(frame.runs, frame.size[::-1]))
        ids = [each.id for each in frame.classes]
        return SeenFrame(image=name, round=frame.round, version=frame.version, hash=checksum, classes=ids)

    return [as_the_page_has_it(name) for name in names]


def test_the_surest_come_first_and_no_frame_is_with_two_people(frames):
    sheets = frames.study.sheets
    assert sheets.next(ANN, 2).frames == ["b", "d"]
    assert sheets.next(ANN, 1, keep=["b", "d"]).frames == ["c"]
    assert sheets.next(BO, 4).frames == ["a"]
    assert frames.study.assignments.hold_case(frames.store.find("d"), BO).held_by == "ann"
    assert sheets.release(Holder("ann", "another tab")) == 0
    assert sheets.release(ANN, keep=["d"]) == 2
    sheet = sheets.next(BO, 4, passed_over=["c"])
    assert (sheet.frames, sheet.passed_over, sheet.signed, sheet.total) == (["b", "a"], 1, 0, 4)


def test_a_frame_that_is_being_drawn_on_or_was_skipped_stays_off_the_sheet(frames):
    asked = frames.ask(holder="bo").name
    skipped, in_editor, free = sorted(set("abcd") - {asked})
    frames.study.labels.skip(frames.store.find(skipped), 0, Sender("bo"))
    frames.study.assignments.hold_case(frames.store.find(in_editor), Holder("ann", "editor"))
    assert frames.study.sheets.next(ANN, 4).frames == [free]


def test_what_was_seen_is_signed_once_although_a_round_has_ended_since(frames):
    sheet = seen(frames, "a", "b")
    predicts(frames, **dict.fromkeys("abcd", disc(4)))
    for _ in range(2):
        assert frames.study.sheets.sign(sheet, Sender("ann", "id")).signed == ["a", "b"]
    assert np.array_equal(frames.final("a"), disc(9))
    assert [event.kind for event in frames.labels("a").events] == ["sign"]
    assert frames.study.sheets.next(ANN, 4).signed == 2


def test_a_frame_that_has_changed_is_refused_and_the_rest_are_signed(frames):
    sheet = seen(frames, *"abcd")
    frames.answer("a", 0, disc(5)[:, :, 0], author="bo")
    frames.sign("b", "bo")
    (frames.images / "c.nii.gz").unlink()
    result = frames.study.sheets.sign(sheet, Sender("ann", "id"))
    assert (result.signed, sorted(result.refused)) == (["d"], ["a", "b", "c"])
    assert "has changed since you saw it" in result.refused["a"]
    assert np.array_equal(frames.final("a"), disc(5))


def test_a_mask_from_a_box_is_signed_as_a_correction_and_replaces_no_label_that_was_not_seen(frames):
    picture = np.ascontiguousarray(stack.pictures(frames.store.find("a").volume, disc(4))[0])
    boxed = {"runs": to_runs(picture), "hash": zlib.crc32(picture)}
    sheet = [each.model_copy(update=boxed) for each in seen(frames, "a", "b")]
    frames.answer("b", 0, disc(5)[:, :, 0], author="bo")
    assert frames.study.sheets.sign(sheet, Sender("ann", "id")).signed == ["a"]
    assert [frames.final(name).sum() for name in "ab"] == [disc(4).sum(), disc(5).sum()]
    assert np.array_equal(frames.final("a"), disc(4))
    assert (frames.labels("a").supervision(0).origin, frames.labels("a").for_training) == ("corrected", {0})


def test_a_class_that_came_after_the_look_is_not_signed_as_absent(frames):
    sheet = seen(frames, "a")
    frames.study.classes.change(AddClass(name="lesion"), author="bo")
    assert "classes have changed" in frames.study.sheets.sign(sheet, Sender("ann", "id")).refused["a"]


def test_a_frame_with_no_mask_a_draft_or_a_dispute_needs_the_editor(bench):
    bench.add(*"abcde", shape=SHAPE).open(labels="organ", auto_train=False)
    bench.answer("b", 0, disc(5)[:, :, 0], is_draft=True)
    for name in "cde":
        bench.answer(name, 0, disc(5)[:, :, 0])
    bench.answer("c", 0, disc(6)[:, :, 0], author="bo", base=0)
    bench.sign("d")
    bench.study.cases.reopen(bench.store.find("d"), Sender("a"), "too small")
    obstacles = [look(bench, name).obstacle or look(bench, name).gap for name in "abcde"]
    assert obstacles == ["It has no mask yet", "It has a draft", "It has two answers", "It needs a second look", None]
    assert bench.study.sheets.sign(seen(bench, *"abcde"), Sender("ann", "id")).signed == ["e"]


def test_a_sheet_spoils_no_second_reading(bench):
    bench.add("a", shape=SHAPE).open(labels="organ", auto_train=False, second_reading=1)
    bench.answer("a", 0, disc(5)[:, :, 0], author="ann")
    assert bench.study.sheets.next(BO, 4).frames == []
    assert bench.study.sheets.next(ANN, 4).frames == ["a"]
    look(bench, "a", "bo")
    assert bench.study.assignments.next_reading(BO) is None


def test_volumes_are_left_to_the_case_view(bench):
    sheets = bench.add("a", shape=SHAPE).add("b", "c").open(labels="organ").study.sheets
    sheet = sheets.next(ANN, 4)
    assert (sheet.frames, sheet.other_cases, sheets.has_frames, sheets.suit_the_study) == (["a"], 2, True, False)
