"""Putting a slice's label together from events that cover different classes, or different parts of it."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nextslice.arrays import Array, Mask
from nextslice.images.masks.legend import VOID
from nextslice.images.region import Region
from nextslice.labels.classes import ClassList
from nextslice.labels.events import MaskEvent
from nextslice.labels.supervision import SliceHistory


@dataclass(frozen=True)
class Coverage:
    """Where on a slice each class is known, by class number. A class that is not listed is unknown everywhere."""

    shape: tuple[int, int]
    regions: dict[int, list[Region]]
    void: Array | None = None
    """The pixels at which no class is known, if there are any. Only `LabelView.taught` gives them."""

    @classmethod
    def of(cls, history: SliceHistory, index: int, classes: ClassList) -> "Coverage":
        covered: dict[str, list[Region]] = defaultdict(list)
        for event in history:
            region = event.region(index)
            answered = classes.answered_by(event.classes, event.answered)
            for key in event.answered:
                if key in answered:
                    covered[key].append(region)
                else:  # it was merged into another class at the time, and its pixels there may have gone to that
                    covered[key] = [earlier for earlier in covered[key] if not earlier.overlap(region)]

        def where_all(ids: tuple[str, ...]) -> list[Region]:
            found, *others = (covered[key] for key in ids)
            for other in others:
                found = [both for one in found for two in other if (both := one.overlap(two))]
            return found

        regions = {}
        for number, each in enumerate(classes.classes, 1):
            if found := list(dict.fromkeys(region for ids in each.known_by for region in where_all(ids))):
                regions[number] = found
        return cls(history[0].volume.plane_shape, regions)

    @property
    def whole(self) -> set[int]:
        """The classes that are known on the whole slice."""
        if self.void is not None:
            return set()
        return {number for number, regions in self.regions.items() if Region.whole(self.shape) in regions}

    @property
    def partial(self) -> set[int]:
        return self.regions.keys() - self.whole

    def flags(self, number: int) -> Array:
        """Return one flag a pixel: whether this class is known there."""
        known = np.zeros(self.shape, bool)
        for region in self.regions.get(number, ()):
            known[region.pixels] = True
        return known if self.void is None else known & ~self.void


def class_numbers(event: MaskEvent, classes: ClassList) -> Mask:
    """Return the table from the values in an event's file to today's class numbers."""
    table = np.zeros(1 + VOID, np.uint8)
    table[1 : 1 + len(event.classes)] = [classes.numbers[key] if key in event.answered else 0 for key in event.classes]
    return table


def void_pixels(event: MaskEvent, pixels: Mask) -> Array | None:
    """Return where an event says of a slice that it does not know, or None if that is nowhere."""
    void = pixels == VOID
    return void if len(event.classes) < VOID and void.any() else None


def compose(history: SliceHistory, index: int, classes: ClassList, pixels_of: Callable[[MaskEvent], Mask]) -> Mask:
    """Return a slice's label as class numbers. `pixels_of` gives an event's stored values on that slice.

    A later event replaces only the classes that it answers for, and only inside its region. Where classes from
    different events overlap, the one that is nested in the other shows, or else the smaller.
    """
    layers = [
        _what_is_left(event, history[place + 1 :], index, classes, pixels_of(event))
        for place, event in enumerate(history)
    ]
    if len(layers) == 1:
        return layers[0]
    areas = sum(np.bincount(layer.ravel(), minlength=1 + len(classes.classes)) for layer in layers)
    beats = np.less_equal.outer(areas, areas)
    for inner, outer in classes.legend.nested:
        beats[inner, outer], beats[outer, inner] = True, False
    beats[:, 0], beats[0] = True, False
    label = layers[0]
    for layer in layers[1:]:
        np.copyto(label, layer, where=beats[layer, label])
    return label


def over_prediction(label: Mask, coverage: Coverage, prediction: Mask, classes: ClassList) -> Mask:
    """Lay a label over a prediction, which shows through only for classes that the label does not know there."""
    shown = label.copy()
    for number in set(range(1, 1 + len(classes.classes))) - coverage.whole:
        free = np.isin(label, [0, *classes.outer_classes(number)])
        for outer in classes.outer_classes(number):  # there is no tumour of the liver where there is no liver
            free &= classes.pixels_of(label, outer) | ~coverage.flags(outer)
        shown[(prediction == number) & free & ~coverage.flags(number)] = number
    return shown


def _what_is_left(event: MaskEvent, later: SliceHistory, index: int, classes: ClassList, pixels: Mask) -> Mask:
    """An event's pixels as class numbers, less those that later events have answered for."""
    region = event.region(index).pixels
    left = np.zeros_like(pixels)
    if not later:
        left[region] = class_numbers(event, classes)[pixels[region]]
        return left
    for value in np.unique(pixels[region]).tolist():
        if not 0 < value <= len(event.classes) or (key := event.classes[value - 1]) not in event.answered:
            continue
        # A pixel that is no longer tumour is still the liver that the tumour was in.
        outer = [classes.ids[number - 1] for number in classes.outer_classes(classes.numbers[key])]
        for meaning in reversed([key, *(other for other in outer if other in event.answered)]):
            stands = pixels == value
            for other in later:
                if meaning in other.answered:
                    stands[other.region(index).pixels] = False
            left[region][stands[region]] = classes.numbers[meaning]
    return left
