"""Second readings."""

import numpy as np
import pytest

from nextslice.errors import ConflictError
from nextslice.images.region import Region
from nextslice.labels.assignments import Holder
from nextslice.labels.service import Sender
from nextslice.offline.maintenance.check import check
from tests.helpers import drawn

LABEL = drawn(2)[..., 2]


@pytest.fixture
def study(bench):
    bench.add("a", "b").open(second_reading=1, auto_train=False).answer("a", 2, LABEL, author="ann")
    return bench


def read(bench, plane, author="bo"):
    request = bench.study.assignments.next_reading(Holder(author))
    return bench.answer(request.id, request.slices[0], plane, author=author)


def test_only_another_person_reads_it_and_sees_nothing_of_the_first_answer(study):
    assert study.study.assignments.next_reading(Holder("Ann")) is None
    ref = study.study.images.find(study.study.assignments.next_reading(Holder("bo")).id)
    assert ref.assignment.slices == (2,)
    assert (study.study.masks.of_slices(ref).mask.any(), study.study.masks.of_volume(ref).mask.any()) == (False, False)
    assert study.study.assignments.next_reading(Holder("cy")) is None


def test_a_reading_never_replaces_the_label_and_agreement_goes_by_class_and_reader(study):
    read(study, np.roll(LABEL, 1, axis=0))
    study.answer("b", 2, LABEL, author="ann")
    read(study, LABEL, author="cy")
    assert np.array_equal(study.final("a"), drawn(2))
    summary = study.open().study.readings.summary()
    assert [(row.second_reader, row.slices, round(row.dice, 2)) for row in summary.agreement] == [
        (None, 2, 0.83),
        ("bo", 1, 0.67),
        ("cy", 1, 1),
    ]
    assert [(each.volume, each.slice) for each in summary.open] == [("a", 2)]
    assert study.study.cases.view(study.study.images.find("a")).state == "needs a second look"
    assert check(study.state).problems == []


@pytest.mark.parametrize("choice", ["first", "second"])
def test_a_reviewer_settles_it_once_with_a_comment(study, choice):
    readings, ref = study.study.readings, study.study.images.find("a")
    study.sign("a", "ann")
    read(study, 0 * LABEL)
    with pytest.raises(ConflictError, match="changed meanwhile"):
        readings.settle(ref, 2, choice, "", Sender("rev"), base=0)
    readings.settle(ref, 2, choice, "a vessel", Sender("rev"), base=readings.summary().open[0].base)
    with pytest.raises(ConflictError, match="settled already"):
        readings.settle(ref, 2, "first", "", Sender("other"), base=99)
    assert (study.final("a").any(), study.study.cases.view(ref).signed) == (choice == "first",) * 2
    assert [(each.reviewer, each.comment) for each in readings.summary().settled] == [("rev", "a vessel")]


def test_a_share_of_slices_or_of_whole_signed_cases_is_read(bench):
    names = [f"{number}" for number in range(12)]
    bench.add(*names).open(auto_train=False, second_reading=0.5, second_reading_of="cases")
    for name in names:
        bench.submit(name, drawn(2), slices="all")
    assert bench.study.readings.summary().waiting_slices == 0
    for name in names:
        bench.submit(name, drawn(2), signs=True)
    assert bench.study.readings.summary().waiting_slices in range(18, 55, 6)
    assert 8 <= bench.open(second_reading=0.25).study.readings.summary().waiting_slices <= 28


@pytest.mark.parametrize(
    "look",
    [
        lambda study, ref: study.masks.of_slices(ref, 1, 3, person="Bo"),
        lambda study, ref: study.masks.of_case(ref, 0, None, None, person="bo"),
        lambda study, ref: study.masks.of_volume(ref, person="bo"),
        lambda study, ref: study.masks.label(ref, person="bo"),
        lambda study, ref: study.previews.picture(ref.case, 2, "label", person="bo"),
    ],
    ids=["a neighbour", "the case", "a viewer", "a download", "the dashboard"],
)
def test_a_slice_whose_label_someone_was_shown_is_not_their_blind_reading(study, look):
    request = study.study.assignments.next_reading(Holder("bo"))
    look(study.study, study.study.images.find("a"))
    assert "no second reading" in study.answer(request.id, 2, LABEL, author="bo").message
    assignments = study.open(second_reading=1).study.assignments
    assert (study.study.readings.summary().read_slices, assignments.next_reading(Holder("bo"))) == (0, None)
    assert assignments.next_reading(Holder("cy")).slices == (2,)


def test_a_reading_of_a_box_counts_within_the_box_and_taking_it_leaves_the_rest(study):
    box, ref = Region(0, 4, 0, 10), study.study.images.find("a")
    half = np.where(np.arange(12)[:, None] < 4, LABEL, 0).astype(np.uint8)
    request = study.study.assignments.next_reading(Holder("bo"))
    study.answer(request.id, 2, half, author="bo", region=box)
    assert study.study.readings.summary().agreement[0].dice == 1

    study.answer("b", 2, LABEL, author="ann")
    request, ref = study.study.assignments.next_reading(Holder("bo")), study.study.images.find("b")
    study.answer(request.id, 2, 0 * LABEL, author="bo", region=box)
    study.study.readings.settle(ref, 2, "second", "", Sender("rev"), base=study.study.labels.version)
    assert np.array_equal(study.final("b")[..., 2], LABEL - half)
    assert study.known("b", 2) == {1}


def test_a_differences_record_describes_the_masks_that_it_shows(study):
    readings, ref = study.study.readings, study.study.images.find("a")
    read(study, np.roll(LABEL, 2, axis=0))
    redrawn = study.answer("a", 2, np.roll(LABEL, 1, axis=0), author="rev")
    [row] = readings.summary().open
    assert (row.first_reader, row.base, round(row.dice, 2)) == ("rev", redrawn.version, 0.67)
    readings.settle(ref, 2, "second", "", Sender("rev"), base=row.base)
    [settled] = readings.summary().settled
    assert (settled.first_reader, settled.base, settled.dice) == (row.first_reader, row.base, row.dice)
    assert [(each.first_reader, round(each.dice, 2)) for each in readings.summary().agreement[1:]] == [("ann", 0.33)]
