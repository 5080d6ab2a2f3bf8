"""How likely a case's mask is to be wrong, and on which slices."""

import numpy as np

from nextslice.arrays import Array, Floats, Mask
from nextslice.dataset.cases import Volume
from nextslice.images.slicing import planes
from nextslice.labels.events import End
from nextslice.labels.labels import LabelView
from nextslice.labels.masks.carrying import steps_of
from nextslice.labels.masks.window import radius_mm
from nextslice.labels.slice_hashes import drawn_slices

HINT_ERROR = 0.15
"""The Dice that a structure may be expected to lack when it has only been pointed out."""
ROUGH_ERROR = 0.1
"""The same for a rough label."""


def gap_errors(stack: Mask) -> Floats:
    """Return what stands in for a model's errors while there is none.

    Every slice from a structure's first to its last is a guess, and so are the two beyond, as it may go on there.
    """
    errors = np.zeros(len(stack))
    if drawn := drawn_slices(stack, 0):
        errors[max(0, drawn[0] - 1) : drawn[-1] + 2] = 1 / len(stack)
    return errors


def slice_doubts(labels: LabelView, volume: Volume, mask: Mask, errors: Floats) -> Floats:
    """Return what is left of a prediction's `errors`, given the labels. Slices near a labelled one have less."""
    known = labels.index.of(volume.key)
    indices = np.arange(volume.slices)
    places = np.array([index for index, history in sorted(known.confirmed.items()) if labels.is_whole(history, index)])
    areas = np.count_nonzero(planes(mask, volume.axis), axis=(1, 2))
    left = np.ones(volume.slices)
    if len(places):
        # The variance that kriging leaves between the nearest labelled slices on each side.
        rate = steps_of(volume)[0] / radius_mm(areas, steps_of(volume))
        ends = np.array([-np.inf, *places, np.inf])
        after = np.searchsorted(places, indices, side="right")
        down = np.exp(-2 * rate * (indices - ends[after]))
        up = np.exp(-2 * rate * (ends[after + 1] - indices))
        left = (1 - down) * (1 - up) / (1 - down * up)
    beyond = [index for each in known.removals if isinstance(each, End) for index in each.slices]
    for hint in known.hints:
        if not hint.is_section:
            errors = _with_hint(errors, list(hint.covers), areas)
    # An empty rough label beside a structure may be a slip, and is as much in doubt as its neighbour is large.
    beside = np.maximum(np.pad(areas, (1, 0))[:-1], np.pad(areas, (0, 1))[1:])
    rough = np.isin(indices, known.rough) * np.sqrt(np.where(areas, areas, beside)) / max(1, np.sqrt(areas).sum())
    return errors * left * ~(np.isin(indices, beyond) & (areas == 0)) + ROUGH_ERROR * rough


def _with_hint(errors: Floats, slices: list[int], areas: Array) -> Floats:
    """A pointed-out structure's slices are guesses, however sure a model is that there is nothing."""
    outlines = np.zeros(len(errors))
    outlines[slices] = np.sqrt(areas[slices])
    is_past_end = np.isin(np.arange(len(errors)), [min(slices) - 1, max(slices) + 1]) & (areas == 0)
    return errors * ~is_past_end + HINT_ERROR * outlines / max(1, outlines.sum())
