"""The lowest layer of a shown mask: a proposal, with the model's prediction for whatever that leaves open."""

from collections.abc import Callable, Collection

import numpy as np

from nextslice.arrays import Mask
from nextslice.dataset.cases import Volume
from nextslice.images.region import Region
from nextslice.images.slicing import planes
from nextslice.labels.classes import ClassList
from nextslice.labels.compose import Coverage, over_prediction
from nextslice.labels.labels import LabelView
from nextslice.labels.proposals import Proposal

Predict = Callable[[range], Mask | None]
"""Gives a new array with a model's class numbers on a run of slices, or None if there is no model."""


def suggested(labels: LabelView, volume: Volume, predict: Predict, run: range) -> Mask | None:
    """Return a run of slices before anyone's work is laid over them, or None if nothing suggests a mask."""
    if not (numbers := proposed_classes(labels, volume)):
        return predict(run)
    proposal = labels.proposals.by_key[volume.key]
    stack = proposed_stack(labels, proposal, numbers, run)
    predicted = None if is_wholly_proposed(labels, volume) else predict(run)
    if predicted is None:
        return stack
    classes = labels.classes
    coverage = Coverage(volume.plane_shape, {number: [Region.whole(volume.plane_shape)] for number in numbers})
    from_model = _keeping(classes, set(range(1, len(classes.classes) + 1)) - numbers)
    for index in set(run).intersection(proposal.slices):
        at = index - run.start
        predicted[at] = over_prediction(stack[at], coverage, from_model[predicted[at]], classes)
    return predicted


def proposed_classes(labels: LabelView, volume: Volume) -> frozenset[int]:
    """Return the numbers of the classes that a volume's mask takes from a proposal."""
    proposal = labels.proposals.by_key.get(volume.key)
    if proposal is None or proposal.volume.axis != volume.axis or labels.index.of(volume.key).hides_prediction:
        return frozenset()
    return labels.proposals.numbers(proposal, labels.classes) - labels.taken_over


def proposed_names(labels: LabelView, volume: Volume) -> list[str]:
    return list(labels.classes.legend.named(proposed_classes(labels, volume)))


def is_wholly_proposed(labels: LabelView, volume: Volume) -> bool:
    """Return whether a proposal leaves nothing of a volume to a model."""
    if len(proposed_classes(labels, volume)) < len(labels.classes.classes):
        return False
    return len(labels.proposals.by_key[volume.key].slices) == volume.slices


def proposed_stack(labels: LabelView, proposal: Proposal, numbers: Collection[int], run: range) -> Mask:
    """Return some of a proposal's classes on a run of slices, as today's class numbers."""
    classes = labels.classes
    table = _keeping(classes, numbers)[[0, *(classes.numbers.get(key, 0) for key in proposal.classes)]]
    stack = blank_stack(proposal.volume, len(run))
    for index, plane in labels.proposals.read(proposal, run).items():
        stack[index - run.start] = table[plane]
    return stack


def blank_stack(volume: Volume, count: int) -> Mask:
    """Return blank slices, laid out in memory as a mask file has them."""
    shape = list(volume.layout.grid.shape)
    shape[volume.axis] = count
    return planes(np.zeros(shape, np.uint8, order="F"), volume.axis)


def _keeping(classes: ClassList, numbers: Collection[int]) -> Mask:
    """Return a table that drops all other classes. A pixel that is no longer tumour is still liver."""
    table = np.zeros(1 + len(classes.classes), np.uint8)
    for number in range(1, len(table)):
        table[number] = next((each for each in (number, *classes.outer_classes(number)) if each in numbers), 0)
    return table
