"""How far two masks of one slice agree, and a study's second readings with the first."""

from collections import Counter, defaultdict
from collections.abc import Container

from pydantic import BaseModel

from nextslice.arrays import Mask
from nextslice.images.region import Region
from nextslice.labels.classes import ClassList
from nextslice.labels.events import Overlap
from nextslice.labels.index import VolumeLabels
from nextslice.labels.labels import LabelView


class Agreement(BaseModel, frozen=True):
    """Dice between first and second readings of one class, over the pixels of all their slices."""

    class_name: str
    first_reader: str | None
    second_reader: str | None
    """Both are None in the row for all readers."""
    slices: int
    """Those on which either drew the class."""
    dice: float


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


def agreement_of(labels: LabelView, volumes: list[VolumeLabels]) -> list[Agreement]:
    """Pool these volumes' second readings: for each class over all readers, and for each pair of them."""
    sums: dict[tuple[int, str, str], Overlap] = defaultdict(Overlap)
    slices = Counter[tuple[int, str, str]]()
    for reading in (each for known in volumes for each in known.readings.values()):
        for key, overlap in reading.overlaps.items():
            number = labels.classes.numbers[key]
            for row in ((number, "", ""), (number, reading.first_reader, reading.author)):
                sums[row] += overlap
                slices[row] += 1
    return [
        Agreement(
            class_name=labels.classes.names[row[0] - 1],
            first_reader=row[1] or None,
            second_reader=row[2] or None,
            slices=slices[row],
            dice=sums[row].dice or 0,
        )
        for row in sorted(sums)
    ]
