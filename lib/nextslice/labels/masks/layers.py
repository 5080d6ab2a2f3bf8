"""A case's complete mask: a prediction, with all that people have said about the case worked into it."""

import numpy as np
from scipy import ndimage

from nextslice.arrays import Array, Mask
from nextslice.dataset.cases import Volume
from nextslice.images.slicing import planes
from nextslice.labels.events import End, Island
from nextslice.labels.labels import LabelView
from nextslice.labels.masks.neighbours import TOUCHING, improved, steps_of


def is_wholly_labelled(labels: LabelView, volume: Volume) -> bool:
    """Return whether people's labels leave nothing of a volume to a model."""
    confirmed = labels.index.of(volume.key).confirmed
    return len(confirmed) == volume.slices and all(labels.is_whole(each, i) for i, each in confirmed.items())


def complete_mask(labels: LabelView, volume: Volume, prediction: Mask | None) -> Mask:
    """Return class numbers with the file's own axes. With no prediction, the labelled slices are interpolated."""
    known, classes = labels.index.of(volume.key), labels.classes
    mask = np.zeros(volume.layout.grid.shape, np.uint8, order="F") if prediction is None else prediction.copy("K")
    stack = planes(mask, volume.axis)
    anchors = {
        index: (labels.label(history, index), labels.coverage(history, index).whole)
        for index, history in known.confirmed.items()
    }
    # The frames of a loop have no distance between them, and its structures move.
    if volume.layout.is_placed and volume.slices > 1 and any(len(whole) for _, whole in anchors.values()):
        stack[:] = improved(stack, anchors, classes, steps_of(volume), has_model=prediction is not None)

    def lay_labels_over() -> None:
        for index in known.confirmed.keys() | known.drafts.keys():
            stack[index] = labels.shown(volume, index, stack[index])

    lay_labels_over()
    for removal in known.removals:
        if number := classes.numbers.get(removal.class_id if isinstance(removal, End) else removal.classes[0]):
            structure = classes.pixels_of(stack, number)
            gone = _beyond(structure, removal) if isinstance(removal, End) else _islands(structure, removal, labels)
            stack[gone] = next(iter(classes.outer_classes(number)), 0)
    if known.removals:
        lay_labels_over()
    return mask


def island_at(structure: Array, voxel: tuple[int, int, int]) -> Array:
    """Return flags for the connected part of a structure that holds this voxel."""
    parts, _ = ndimage.label(structure, TOUCHING)
    return parts == parts[voxel]


def _beyond(structure: Array, end: End) -> Array:
    return structure & np.isin(np.arange(len(structure)), end.slices)[:, None, None]


def _islands(structure: Array, island: Island, labels: LabelView) -> Array:
    """A newer model draws an island a little differently. A part goes if at least half of it lies in the old one."""
    was = np.zeros(structure.shape, bool)
    for index, plane in labels.stored(island).items():
        was[index] = plane > 0
    parts, count = ndimage.label(structure, TOUCHING)
    sizes, inside = (np.bincount(parts[where], minlength=1 + count) for where in (structure, structure & was))
    return structure & (2 * inside >= sizes)[parts]
