"""What is shown between labelled slices while there is no model."""

import numpy as np
import pytest
from scipy import ndimage

from nextslice.labels.class_changes import EditClass, edited
from nextslice.labels.classes import ClassList
from nextslice.labels.masks.body import Scan
from nextslice.labels.masks.carrying import improved
from nextslice.labels.masks.neighbours import TOUCHING

SHAPE = (24, 80, 80)
STEPS_MM = (4, 1.25, 1.25)
CLASSES = ClassList.of(["organ", "lesion"])


def disc(row, column, radius):
    rows, columns = np.indices(SHAPE[1:])
    return np.hypot(rows - row, columns - column) <= radius


def filled(labels, classes=CLASSES):
    anchors = {index: (label.astype(np.uint8), {1, 2}) for index, label in labels.items()}
    return improved(np.zeros(SHAPE, np.uint8), anchors, classes, Scan(STEPS_MM), has_model=False)


def shown_on(stack):
    return np.flatnonzero(stack.any(axis=(1, 2))).tolist()


def test_a_first_middle_and_last_slice_give_one_body_though_no_two_overlap():
    labels = {0: disc(10, 10, 2), 11: disc(40, 40, 16), 23: disc(70, 45, 1)}
    stack = filled(labels)
    assert shown_on(stack) == list(range(24))
    assert ndimage.label(stack, TOUCHING)[1] == 1
    assert (np.diff(stack[:12].sum(axis=(1, 2), dtype=int)) > 0).all()
    assert all(np.array_equal(stack[index], label) for index, label in labels.items())


@pytest.mark.parametrize(
    "labels",
    [{2: disc(40, 40, 6), 20: disc(40, 40, 6)}, {2: disc(10, 10, 8), 6: disc(70, 70, 8)}],
    ids=["many slices apart", "on opposite sides"],
)
def test_two_findings_far_apart_are_not_joined(labels):
    stack = filled(labels)
    assert ndimage.label(stack, TOUCHING)[1] == 2
    assert not stack[:, ~np.logical_or(*labels.values())].any()


def test_a_finding_beside_an_organ_ends_while_the_organ_goes_on():
    organ, finding = disc(30, 30, 15), disc(30, 58, 7)
    stack = filled({2: organ | finding, 8: organ})
    assert stack[3][finding].any()
    assert np.array_equal(stack[6], organ)


def test_a_ring_keeps_its_hole_and_a_nested_class_stays_inside():
    ring, core = disc(40, 40, 20) & ~disc(40, 40, 12), disc(40, 40, 12)
    assert np.array_equal(filled({2: ring, 6: ring})[4], ring)
    nested = edited(CLASSES, EditClass(id="lesion", parent="organ"))
    assert np.array_equal(filled({2: ring + 2 * core, 6: ring + 2 * core}, nested)[4], ring + 2 * core)
