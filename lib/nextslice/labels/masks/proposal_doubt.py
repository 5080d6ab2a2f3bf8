"""How likely a proposal is to be wrong, and on which slices. It comes with no probabilities to go by."""

import math
from itertools import islice

import numpy as np
from scipy import ndimage

from nextslice.arrays import Array, Floats, Mask
from nextslice.labels.labels import LabelView
from nextslice.labels.masks.proposed import proposed_stack
from nextslice.labels.proposals import Proposal
from nextslice.model.inference.doubt import FEW_PIXELS

SIDE = 64
"""A structure's shape is judged on at most about this many pixels a side."""
SMOOTHING = 2 / 3
"""The width over which an outline is smoothed, in radii of the structure."""
NEIGHBOURHOOD = 5
"""The slices that vote on each pixel of the middle one, so that a gap of two is noticed."""
COMPARED = 200
"""So many of the study's proposals say how common each class is."""


def proposal_errors(labels: LabelView, proposal: Proposal, numbers: frozenset[int], predicted: Mask | None) -> Floats:
    """Return each slice's part of the Dice that some classes of a proposal may be expected to lose.

    A structure is doubted where smoothing would change it, as on a stray part, a hole or a slice that is unlike its
    neighbours. One that is missing is doubted as much as it is common in the other proposals. If a model has
    `predicted` these slices, half of the doubt is where it disagrees.
    """
    volume = proposal.volume
    stack = proposed_stack(labels, proposal, numbers, range(volume.slices))
    boxes = ndimage.find_objects(stack, max(numbers))
    by_class = []
    for number in numbers:
        errors: Floats = np.zeros(volume.slices)
        if box := boxes[number - 1]:
            errors = _shape_errors(stack, number, box)
        else:
            errors += _share_that_has(labels, number) / volume.slices
        if predicted is not None:
            errors = (errors + _disagreement(stack == number, predicted == number)) / 2
        by_class.append(errors)
    return np.mean(by_class, axis=0)


def _shape_errors(stack: Mask, number: int, box: tuple[slice, ...]) -> Floats:
    stride = math.ceil(max(side.stop - side.start for side in box[1:]) / SIDE)
    inside = stack[:, box[1], box[2]][:, ::stride, ::stride] == number
    areas = inside.sum(axis=(1, 2))
    width = 1 + 2 * max(1, round(SMOOTHING * math.sqrt(areas.max() / math.pi) / 2))
    shares = inside.astype(np.float32)
    in_plane = ndimage.uniform_filter(shares, (1, width, width), mode="constant") > 0.5
    across = ndimage.uniform_filter1d(shares, NEIGHBOURHOOD, axis=0, mode="nearest") > 0.5
    is_odd = (in_plane != inside) | (across != inside)
    # However smooth an outline is, it may be off by half a pixel, which costs a small structure more.
    edge = inside & ~ndimage.binary_erosion(inside, np.ones((1, 3, 3), bool))
    wrong = is_odd.sum(axis=(1, 2)) + edge.sum(axis=(1, 2)) / (2 * stride)
    return wrong / (2 * areas.sum() + wrong.sum() + FEW_PIXELS)


def _disagreement(proposed: Array, predicted: Array) -> Floats:
    sizes = np.count_nonzero(proposed) + np.count_nonzero(predicted)
    return np.count_nonzero(proposed != predicted, axis=(1, 2)) / (sizes + FEW_PIXELS)


def _share_that_has(labels: LabelView, number: int) -> float:
    classes = labels.classes
    ids = set(classes.classes[number - 1].ids)
    proposals = labels.proposals
    answering = (each for each in proposals.by_key.values() if number in proposals.numbers(each, classes))
    has_it = [not ids.isdisjoint(each.found) for each in islice(answering, COMPARED)]
    return sum(has_it) / max(1, len(has_it))
