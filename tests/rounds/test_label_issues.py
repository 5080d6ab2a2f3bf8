"""What is taken for a slip in a label, and what is not."""

import numpy as np
import pytest

from nextslice.rounds.estimate.label_issues import find_mistake

ROWS, COLUMNS = np.mgrid[:48, :48]


def discs(*each):
    label = np.zeros((48, 48), np.uint8)
    for number, row, column, radius in each:
        label[np.hypot(ROWS - row, COLUMNS - column) <= radius] = number
    return label


LIVER, CORD = (1, 16, 16, 9), (2, 36, 36, 5)


def kind(label, *, sure=0.98, has_trained=False, seen=(LIVER, CORD), classes=(1, 2)):
    p = np.where(discs(*seen) == np.arange(3)[:, None, None], sure, (1 - sure) / 2)
    found = find_mistake(label, p, classes, np.array([250, 80]), has_trained=has_trained)
    return found and (found.kind, *found.classes)


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        (discs(LIVER), ("missing", 2)),
        (discs((1, 22, 20, 9), CORD), ("shifted", 1)),
        (discs((2, *LIVER[1:]), (1, *CORD[1:])), ("swapped", 1, 2)),
        (discs((1, 17, 16, 8), (2, 36, 35, 6)), None),
    ],
)
def test_each_kind_of_slip_is_named_and_a_slightly_different_outline_is_none(label, expected):
    assert kind(label) == expected


def test_what_the_model_doubts_or_a_sliver_or_an_unanswered_class_is_not_missing():
    assert kind(discs(LIVER), sure=0.7) is None
    assert kind(discs(LIVER), seen=(LIVER, (2, 36, 36, 1))) is None
    assert kind(discs(LIVER), classes=(1,)) is None


def test_a_structure_that_the_model_misses_is_suspect_only_once_it_has_trained_on_it():
    assert kind(discs(LIVER, CORD), seen=(LIVER,)) is None
    assert kind(discs(LIVER, CORD), seen=(LIVER,), has_trained=True) == ("differs", 2)
