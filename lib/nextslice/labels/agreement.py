"""How far two masks of one slice agree."""

from collections.abc import Container

from nextslice.arrays import Mask
from nextslice.images.region import Region
from nextslice.labels.classes import ClassList
from nextslice.labels.events import Overlap


def overlaps(
    first: Mask, second: Mask, region: Region | None, answered: Container[str], classes: ClassList
) -> dict[str, Overlap]:
    """Compare two masks of class numbers within a region, for each answered class that either has there."""
    if region:
        first = first[region.pixels]
        second = second[region.pixels]
    found = {}
    for number, each in enumerate(classes.classes, 1):
        one = classes.pixels_of(first, number)
        two = classes.pixels_of(second, number)
        if any(key in answered for key in each.ids) and (one.any() or two.any()):
            found[each.id] = Overlap(first=int(one.sum()), second=int(two.sum()), both=int((one & two).sum()))
    return found
