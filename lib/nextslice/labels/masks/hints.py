"""Reading stored hints as what they say about a volume."""

from collections.abc import Iterator

import numpy as np

from nextslice.arrays import Array
from nextslice.images.region import Region
from nextslice.labels.events import Hint
from nextslice.labels.labels import LabelView
from nextslice.labels.masks.carrying import Cut, Extent


def region_for(outline: Array) -> Region:
    """Return where a structure may lie on its other slices: within about a radius of its outline's box."""
    margin = 1 + int(np.sqrt(np.count_nonzero(outline) / np.pi))
    return Region.around(outline).widened(margin, outline.shape)


def hints_of(labels: LabelView, key: str) -> Iterator[Extent | Cut]:
    """Yield a volume's hints, the oldest first."""
    for hint in labels.index.of(key).hints:
        if hint.class_id in labels.classes.numbers and hint.covers:
            read = _cut if hint.is_section else _extent
            if found := read(hint, labels):
                yield found


def _extent(hint: Hint, labels: LabelView) -> Extent | None:
    drawn = {index: plane > 0 for index, plane in labels.stored(hint).items() if plane.any() and index in hint.covers}
    if not drawn:
        return None
    index = max(drawn, key=lambda each: drawn[each].sum())
    slices = range(min(hint.covers), max(hint.covers) + 1)
    return Extent(labels.classes.numbers[hint.class_id], index, drawn[index], slices, hint.covers[index])


def _cut(hint: Hint, labels: LabelView) -> Cut | None:
    line = next(iter(hint.covers.values()))
    if 1 not in line.shape:  # the volume is now sliced in the hint's own plane
        return None
    outline = np.zeros((hint.volume.slices, max(line.shape)), bool)
    for index, plane in labels.stored(hint).items():
        outline[index] = plane[line.pixels].ravel() > 0
    axis = line.shape.index(1)
    if outline.shape[1] != hint.volume.plane_shape[1 - axis]:  # its slices have grown since
        return None
    return Cut(labels.classes.numbers[hint.class_id], 1 + axis, line[2 * axis], outline)
