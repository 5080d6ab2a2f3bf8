"""The one rule for which mask is shown. Pages, viewers, previews, signatures and exports all call `shown_mask`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import scipy

from nextslice.arrays import Array, Mask
from nextslice.dataset.cases import Volume
from nextslice.images.slicing import planes
from nextslice.labels.compose import over_prediction
from nextslice.labels.events import End, Island
from nextslice.labels.labels import LabelView
from nextslice.labels.masks.body import Scan
from nextslice.labels.masks.carrying import improved, steps_of
from nextslice.labels.masks.hints import hints_of
from nextslice.labels.masks.neighbours import TOUCHING
from nextslice.labels.masks.proposed import Predict, blank_stack, suggested

QUICK_SLICES = 64
"""A volume of up to this many slices is quick to predict whole."""

Voxels = Callable[[], Array]
"""Gives a volume's (C, X, Y, Z). It is called only if labels are to be carried through the image."""


@dataclass(frozen=True)
class Layered:
    """A run of slices as people are shown them: class numbers, with the slices along the first axis."""

    stack: Mask
    covered: dict[int, Mask]
    """What lies under each slice that has a label or a draft, by the slice's number."""
    has_suggestion: bool
    """Whether a prediction, a proposal or another slice has put anything there."""

    def as_stored(self, volume: Volume) -> Mask:
        """Return a view of a whole volume's stack with the file's own axes."""
        return np.moveaxis(self.stack, 0, volume.axis)


def shown_mask(
    labels: LabelView,
    volume: Volume,
    voxels: Voxels,
    predict: Predict,
    wanted: range | None = None,
    *,
    is_finishing: bool = False,
) -> Layered:
    """Lay the layers in order: prediction or proposal, what labels and hints carry, removals, drafts, labels.

    Args:
        wanted: The slices to show. By default, all.
        is_finishing: Whether the whole case is being checked or exported. See `spans_volume`.
    """
    every = range(volume.slices)
    wanted = every if wanted is None else wanted
    spans = spans_volume(labels, volume, is_finishing=is_finishing)
    run = every if spans else wanted
    suggestion = suggested(labels, volume, predict, run)
    stack = blank_stack(volume, len(run)) if suggestion is None else suggestion
    if spans:
        _carry(labels, volume, scan_of(volume, voxels), stack, has_model=suggestion is not None)
        _remove(labels, volume, stack)
        stack = stack[wanted.start : wanted.stop]
    has_suggestion = suggestion is not None or bool(spans and stack.any())
    covered = _lay_work_over(labels, volume, stack, wanted)
    return Layered(stack, covered, has_suggestion)


def spans_volume(labels: LabelView, volume: Volume, *, is_finishing: bool) -> bool:
    """Return whether one slice's mask depends on the others, and so takes a prediction of the whole volume.

    A long volume takes too long to predict for the sake of one requested slice. So there, labels are carried to
    other slices only once the case is being finished: in its view, or after a removal or a hint.
    """
    known = labels.index.of(volume.key)
    if known.removals or known.hints:
        return True
    return volume.slices > 1 and bool(known.confirmed) and (is_finishing or volume.slices <= QUICK_SLICES)


def complete_mask(labels: LabelView, volume: Volume, voxels: Voxels, prediction: Callable[[], Mask | None]) -> Mask:
    """Return a finished case's mask with the file's own axes. `prediction` is not called if labels cover it all."""
    if is_wholly_labelled(labels, volume):
        return labels.final(volume)

    def predict(run: range) -> Mask | None:
        mask = prediction()
        return None if mask is None else planes(mask.copy("K"), volume.axis)

    return shown_mask(labels, volume, voxels, predict, is_finishing=True).as_stored(volume)


def is_wholly_labelled(labels: LabelView, volume: Volume) -> bool:
    """Return whether people's labels leave nothing of a volume to a model."""
    confirmed = labels.index.of(volume.key).confirmed
    return len(confirmed) == volume.slices and all(labels.is_whole(each, i) for i, each in confirmed.items())


def island_at(structure: Array, voxel: tuple[int, int, int]) -> Array:
    """Return flags for the connected part of a structure that holds this voxel."""
    parts, _ = scipy.ndimage.label(structure, TOUCHING)
    return parts == parts[voxel]


def scan_of(volume: Volume, voxels: Voxels) -> Scan:
    """Describe a volume for carrying. Its image is read once, and only if it is needed."""
    read = cache(lambda: np.moveaxis(voxels(), 1 + volume.axis, 0))
    return Scan(steps_of(volume), read, is_clip=not volume.layout.is_placed)


def _carry(labels: LabelView, volume: Volume, scan: Scan, stack: Mask, *, has_model: bool) -> None:
    if volume.slices == 1:
        return
    known = labels.index.of(volume.key)
    anchors = {
        index: (label, labels.coverage(history, index).whole)
        for index, history in known.confirmed.items()
        # A slice that was called empty at a glance may be a slip, which must not cut a structure in two.
        if (label := labels.label(history, index)).any() or index not in known.rough
    }
    hints = list(hints_of(labels, volume.key))
    is_open = sum(len(whole) for _, whole in anchors.values()) < volume.slices * len(labels.classes.classes)
    if is_open and (hints or any(whole for _, whole in anchors.values())):
        stack[:] = improved(stack, anchors, labels.classes, scan, has_model=has_model, hints=hints)


def _remove(labels: LabelView, volume: Volume, stack: Mask) -> None:
    """A removal was made on the mask as people saw it, so its parts are told apart with their work laid over.

    It spares a structure that was pointed out after it.
    """
    classes = labels.classes
    known = labels.index.of(volume.key)
    removals = [each for each in known.removals if each.class_id in classes.numbers]
    if not removals:
        return
    seen = stack.copy("K")
    _lay_work_over(labels, volume, seen, range(volume.slices))
    for removal in removals:
        number = classes.numbers[removal.class_id]
        structure = classes.pixels_of(seen, number)
        gone = _beyond(structure, removal) if isinstance(removal, End) else _islands(structure, removal, labels)
        for hint in known.hints:
            if hint.id > removal.id and not hint.is_section and classes.numbers.get(hint.class_id) == number:
                for index, region in hint.covers.items():
                    gone[index][region.pixels] = False
        seen[gone] = stack[gone] = next(iter(classes.outer_classes(number)), 0)


def _beyond(structure: Array, end: End) -> Array:
    return structure & np.isin(np.arange(len(structure)), end.slices)[:, None, None]


def _islands(structure: Array, island: Island, labels: LabelView) -> Array:
    """A newer model draws an island a little differently. A part goes if at least half of it lies in the old one."""
    was = np.zeros(structure.shape, bool)
    for index, plane in labels.stored(island).items():
        was[index] = plane > 0
    parts, count = scipy.ndimage.label(structure, TOUCHING)
    sizes = np.bincount(parts[structure], minlength=1 + count)
    inside = np.bincount(parts[structure & was], minlength=1 + count)
    return structure & (2 * inside >= sizes)[parts]


def _lay_work_over(labels: LabelView, volume: Volume, stack: Mask, run: range) -> dict[int, Mask]:
    """Lay each slice's label over it, or its draft if it has no label. Returns what those slices were before."""
    known = labels.index.of(volume.key)
    covered = {}
    for index, plane in zip(run, stack, strict=True):
        if history := known.confirmed.get(index) or known.drafts.get(index):
            covered[index] = plane.copy()
            label = labels.label(history, index)
            plane[:] = over_prediction(label, labels.coverage(history, index), plane, labels.classes)
    return covered
