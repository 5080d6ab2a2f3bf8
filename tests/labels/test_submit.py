"""What a submit means."""

import time

import numpy as np
import pytest

from nextslice.errors import UserError
from tests.helpers import SHAPE, drawn

EVERY = range(SHAPE[2])
BLANK = drawn()


@pytest.fixture
def one(bench):
    return bench.add("a").open(labels="liver,tumour")


def others(request):
    return [index for index in EVERY if index not in request.slices]


def test_slices_that_were_not_requested_stay_unknown(one):
    request = one.ask()
    version = one.submit(request.id, BLANK).event
    assert version.confirmed == {request.slices[0]: "drawn"}
    assert list(one.labels("a").confirmed) == list(request.slices)


def test_an_unchecked_prediction_is_neither_label_nor_draft(one):
    request = one.ask()
    version = one.submit(request.id, one.show("a", drawn(*EVERY))).event
    assert (version.confirmed, version.drafts) == ({request.slices[0]: "accepted"}, ())
    assert np.array_equal(one.final("a"), drawn(*request.slices))


def test_an_older_prediction_is_recognised_after_a_restart(one):
    request, old = one.ask(), one.show("a", drawn(*EVERY))
    one.show("a", drawn(*EVERY, value=2))
    one.open(labels="liver,tumour")
    old[9, 9, request.slices[0]] = 1
    version = one.submit(request.id, old).event
    assert (version.confirmed, version.drafts) == ({request.slices[0]: "corrected"}, ())


def test_drawing_or_erasing_elsewhere_makes_drafts_that_are_shown_again(one):
    request, mask = one.ask(), one.show("a", drawn(*EVERY))
    changed, erased = others(request)[:2]
    mask[9, 9, [request.slices[0], changed]] = 2
    mask[:, :, erased] = 0
    assert one.submit(request.id, mask).event.drafts == (changed, erased)
    assert np.array_equal(one.show("a", drawn(*EVERY)), mask)
    assert not one.final("a")[:, :, changed].any()

    one.submit("a", mask, slices=[changed])
    assert list(one.labels("a").drafts) == [erased]
    assert one.final("a")[9, 9, changed] == 2


def test_a_client_that_ignores_the_prediction_erases_nothing(one):
    request = one.ask()
    one.show("a", drawn(*EVERY))
    assert one.submit(request.id, drawn(*request.slices)).event.drafts == ()


def test_a_draft_never_hides_a_confirmed_slice(one):
    one.submit("a", drawn(0))
    request = one.ask()
    assert one.submit(request.id, drawn(0, *request.slices, value=2)).event.drafts == (0,)
    assert np.array_equal(one.show("a")[:, :, 0], drawn(0)[:, :, 0])


def test_the_wrong_slice_is_kept_as_a_draft_and_the_request_stays_open(one):
    request = one.ask()
    wrong = others(request)[0]
    result = one.submit(request.id, drawn(wrong))
    assert (result.missed, result.event.confirmed, result.event.drafts) == (list(request.slices), {}, (wrong,))

    assert not one.submit(request.id, drawn(*request.slices)).missed
    assert np.array_equal(one.show("a"), drawn(*request.slices))


def test_submitting_again_insists_that_the_requested_slice_is_right(one):
    request = one.ask()
    mask = drawn(others(request)[0])
    assert one.submit(request.id, mask).missed
    assert list(one.submit(request.id, mask).event.confirmed) == list(request.slices)


def test_wiping_a_false_prediction_is_an_answer(one):
    request = one.ask()
    mask = one.show("a", drawn(*EVERY))
    mask[:, :, request.slices[0]] = 0
    mask[9, 9, others(request)[0]] = 1
    result = one.submit(request.id, mask)
    assert (result.missed, result.event.confirmed) == ([], {request.slices[0]: "corrected"})


def test_without_a_request_only_new_foreground_is_confirmed(one):
    mask = one.show("a", drawn(0, 1))
    mask[9, 9, [1, 4]] = 1
    assert one.submit("a", mask).event.confirmed == {1: "corrected", 4: "drawn"}


def test_listed_slices_overrule_the_request(one):
    request = one.ask()
    listed = others(request)[:2]
    assert list(one.submit(request.id, BLANK, slices=listed).event.confirmed) == listed
    assert list(one.submit(request.id, BLANK, slices="all").event.confirmed) == list(EVERY)
    with pytest.raises(UserError, match="slices names 6, but the slices of a are 0 to 5"):
        one.submit("a", BLANK, slices=[6])


def test_the_later_answer_is_current_and_the_earlier_is_kept_whole(one):
    one.submit("a", drawn(2, 3), slices=[2], author="first")
    one.show("a", client="second")
    one.submit("a", drawn(2, value=2), author="second", client="second")
    assert np.array_equal(one.final("a"), drawn(2, value=2))
    first, second = one.labels("a").events
    assert (first.author, second.author) == ("first", "second")
    assert first.time <= second.time
    assert np.array_equal(one.store.labels.now().whole(first), drawn(2, 3))


def test_a_late_answer_counts_unless_someone_else_has_answered(bench):
    bench.add("a").open(labels="liver,tumour", lease_minutes=0.02)
    overtaken, merely_late = bench.ask(), bench.ask()
    time.sleep(max(0, merely_late.expires - time.time()) + 0.01)
    again = bench.ask()
    assert again.slices == overtaken.slices
    bench.submit(again.id, drawn(*again.slices, value=2))

    version = bench.submit(overtaken.id, drawn(*overtaken.slices)).event
    assert (version.confirmed, version.flagged) == ({}, overtaken.slices)
    bench.submit(merely_late.id, drawn(*merely_late.slices))
    assert np.array_equal(bench.final("a"), drawn(*again.slices, value=2) + drawn(*merely_late.slices))


def test_a_deleted_segment_is_unknown_and_makes_no_drafts(one):
    prediction = drawn(*EVERY)
    prediction[8, 8] = 2
    request = one.ask()
    one.show("a", prediction)
    version = one.submit(request.id, (prediction == 2).astype(np.uint8), names=["tumour"]).event
    assert (version.answered, version.drafts) == (("tumour",), ())
    assert one.known("a", request.slices[0]) == {2}
    assert np.array_equal(one.show("a", prediction), prediction)


def test_answers_for_different_classes_add_up(one):
    tumour = np.roll(drawn(1), 5, axis=0)
    one.submit("a", drawn(1), names=["liver"])
    one.submit("a", tumour, names=["tumour"])
    assert np.array_equal(one.final("a"), drawn(1) + 2 * tumour)
