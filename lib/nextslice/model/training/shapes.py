"""What the labels and images so far say about a study's structures: how thin they are, and where they lie."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from nextslice.arrays import Array, Mask

DIRECTED = 0.25
"""The share of the images' asymmetry that they have in common, above which they all face one way."""
MIN_SEEN = 4


class Shape(NamedTuple):
    """One class on one slice."""

    thickness_mm: float
    """Twice the area over the perimeter: the width of a line, or the radius of a disc."""
    centre: Array
    """Its row and column, as shares of the slice, from the slice's middle."""


Shapes = dict[int, Shape]


def shapes_in(mask: Mask, spacing_mm: Sequence[float]) -> Shapes:
    """Measure each class of a slice's label."""
    found = {}
    for value in np.flatnonzero(np.bincount(mask.ravel())[1:]) + 1:
        inside = np.pad(mask == value, 1)
        steps = sum(np.count_nonzero(np.diff(inside, axis=axis)) * spacing_mm[1 - axis] for axis in (0, 1))
        perimeter = steps * math.pi / 4  # a staircase is longer than the contour that it follows
        pixels = np.argwhere(inside)
        centre = (pixels.mean(axis=0) - 0.5) / mask.shape - 0.5
        found[int(value)] = Shape(2 * len(pixels) * math.prod(spacing_mm) / perimeter, centre)
    return found


def thinnest(slices: Sequence[Shapes]) -> tuple[int, float] | None:
    """Return the class whose median thickness is least, with that thickness."""
    by_class = defaultdict(list)
    for shapes in slices:
        for value, shape in shapes.items():
            by_class[value].append(shape.thickness_mm)
    medians = [(value, float(np.median(found))) for value, found in by_class.items()]
    return min(medians, key=lambda pair: pair[1], default=None)


def sided(slices: Sequence[Shapes]) -> Array:
    """Return, for rows and for columns, whether a class may keep to one side of the slice or of another class."""
    offsets: dict[tuple[int, ...], list[Array]] = defaultdict(list)
    for shapes in slices:
        for value, shape in shapes.items():
            offsets[value,].append(shape.centre)
        for first, second in combinations(sorted(shapes), 2):
            offsets[first, second].append(shapes[first].centre - shapes[second].centre)
    flags = [(np.abs(np.mean(o, axis=0)) > np.std(o, axis=0)) | (len(o) < MIN_SEEN) for o in offsets.values()]
    return np.any(flags, axis=0) if flags else np.ones(2, bool)


def directedness(thumbnails: Array) -> Array:
    """Return, for rows and for columns, how much of the images' asymmetry they share: 0 if they face any way."""
    side, shares = math.isqrt(thumbnails.shape[1]), []
    images = thumbnails.reshape(-1, side, side).astype(np.float32)
    for axis in (1, 2):
        odd = (images - np.flip(images, axis)).reshape(len(images), -1)
        odd /= np.linalg.norm(odd, axis=1, keepdims=True) + 1e-6
        pairs = max(1, len(odd) * (len(odd) - 1))
        shares.append((np.square(odd.sum(axis=0)).sum() - np.square(odd).sum()) / pairs)
    return np.array(shares)
