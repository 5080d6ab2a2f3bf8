"""A structure's shape between its labelled slices, and from them to its ends, by geometry alone.

The islands of one labelled slice are matched with those that continue them on the next. From one to the other the
contour blends and the area changes evenly, so no slice between them is empty. An island with no match tapers off.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import scipy

from nextslice.arrays import Array, Floats
from nextslice.images.region import Region

WIDEST_GAP = 4
"""In radii of the larger of two islands. Across a wider gap they are taken for separate findings."""
TAPER = 2 / 3
"""An island with no match ends after this share of the gap, or after its own radius if that is less."""
TOUCHING_IN_PLANE = np.ones((3, 3), bool)


@dataclass(frozen=True)
class Section:
    """A shape on one slice."""

    index: int
    region: Region
    depth: Floats
    """For each pixel of the region, its millimetres inside the shape. They are negative outside."""


def sections_between(
    labelled: Mapping[int, Array], steps_mm: Sequence[float], *, is_one: bool = False
) -> Iterator[Section]:
    """Yield a structure's shapes on the slices between the labelled ones.

    Args:
        labelled: For each labelled slice, flags for where the structure is.
        steps_mm: From slice to slice, and then along a slice's own two axes.
        is_one: Whether all of it is known to be one structure, however far apart its sections are.
    """
    for low, high in pairwise(sorted(labelled)):
        if high - low == 1:
            continue
        gap_mm = (high - low) * steps_mm[0]
        pairs = list(_matched(labelled[low], labelled[high], gap_mm, steps_mm[1:]))
        if is_one and pairs and not any(below.any() and above.any() for below, above in pairs):
            pairs = [(labelled[low], labelled[high])]
        for below, above in pairs:
            region = Region.around(below | above)
            start = below[region.pixels]
            end = above[region.pixels]
            if not end.any():
                depths = _tapered(start, range(low + 1, high), steps_mm)
            elif not start.any():
                depths = _tapered(end, range(high - 1, low, -1), steps_mm)
            else:
                depths = _blended(start, end, range(low + 1, high), steps_mm[1:])
            for index, depth in depths:
                yield Section(index, region, depth)


def sections_to_end(inside: Array, index: int, end: int, steps_mm: Sequence[float]) -> Iterator[Section]:
    """Yield the shapes from a labelled slice to the structure's last one. Their areas fall as an ellipsoid's do."""
    if not inside.any():
        return
    region = Region.around(inside)
    area = np.count_nonzero(inside)
    depth = signed_depth(np.pad(inside[region.pixels], 1), steps_mm[1:])[1:-1, 1:-1]
    length = abs(end - index)
    for distance in range(1, length + 1):
        left = math.ceil(area * (1 - (distance / (length + 0.5)) ** 2))
        yield Section(index + distance if end > index else index - distance, region, with_area(depth, left))


def _matched(below: Array, above: Array, gap_mm: float, pixel_mm: Sequence[float]) -> Iterator[tuple[Array, Array]]:
    """Yield the islands that belong together, as flags on each slice. One side is blank where nothing continues."""
    lower, lower_count = scipy.ndimage.label(below, TOUCHING_IN_PLANE)
    upper, upper_count = scipy.ndimage.label(above, TOUCHING_IN_PLANE)
    upper[above] += lower_count
    count = 1 + lower_count + upper_count
    areas = np.bincount(np.concatenate([lower[below], upper[above]]), minlength=count)
    radii = _radius_mm(areas, pixel_mm)

    both = below & above
    pairs = set(zip(lower[both].tolist(), upper[both].tolist(), strict=True))
    # An island that overlaps nothing may have moved sideways, by about as much as the slices are apart.
    is_lone = ~np.isin(np.arange(count), list(pairs))
    for own, others in ((lower, upper), (upper, lower)):
        for island, other, distance_mm in _nearest(own * is_lone[own], others * is_lone[others], pixel_mm):
            if distance_mm <= gap_mm + max(radii[island], radii[other]):
                pairs.add((island, other))

    links = scipy.sparse.dok_array((count, count), dtype=bool)
    for island, other in pairs:
        links[island, other] = gap_mm <= WIDEST_GAP * max(radii[island], radii[other])
    _, groups = scipy.sparse.csgraph.connected_components(links, directed=False)
    lower_groups = groups[lower]
    upper_groups = groups[upper]
    for group in np.unique(groups[1:]):
        yield lower_groups == group, upper_groups == group


def _nearest(islands: Array, others: Array, pixel_mm: Sequence[float]) -> Iterator[tuple[int, int, float]]:
    """Yield each numbered island with the nearest of the others, and the millimetres between their edges."""
    if not (islands.any() and others.any()):
        return
    distances, nearest = scipy.ndimage.distance_transform_edt(others == 0, pixel_mm, return_indices=True)
    numbers = np.unique(islands[islands > 0]).tolist()
    for number, pixel in zip(numbers, scipy.ndimage.minimum_position(distances, islands, numbers), strict=True):
        yield number, int(others[tuple(nearest[:, *pixel])]), float(distances[pixel])


def _tapered(inside: Array, gap: range, steps_mm: Sequence[float]) -> Iterator[tuple[int, Floats]]:
    """Yield slices and their depths as an island shrinks to nothing. The gap's slices lead away from it."""
    area = int(np.count_nonzero(inside))
    length = min(TAPER * (len(gap) + 1), float(_radius_mm(area, steps_mm[1:])) / steps_mm[0])
    depth = signed_depth(np.pad(inside, 1), steps_mm[1:])[1:-1, 1:-1]
    for distance, index in enumerate(gap, 1):
        if (left := round(area * (1 - distance / length))) > 0:
            yield index, with_area(depth, left)


def _blended(start: Array, end: Array, gap: range, pixel_mm: Sequence[float]) -> Iterator[tuple[int, Floats]]:
    """Yield slices and their depths as one shape turns into another. If the two do not overlap, it also travels."""
    travel = np.zeros(2)
    if not (start & end).any():
        travel = np.argwhere(end).mean(axis=0) - np.argwhere(start).mean(axis=0)
    margin = 1 + math.ceil(np.abs(travel).max())
    start_depth = signed_depth(np.pad(start, margin), pixel_mm)
    end_depth = signed_depth(np.pad(end, margin), pixel_mm)

    def moved(depth: Floats, by: Floats) -> Floats:
        row, column = np.rint(margin - by).astype(int)
        return depth[row : row + start.shape[0], column : column + start.shape[1]]

    for distance, index in enumerate(gap, 1):
        share = distance / (len(gap) + 1)
        depth = (1 - share) * moved(start_depth, share * travel) + share * moved(end_depth, (share - 1) * travel)
        area = (1 - share) * np.count_nonzero(start) + share * np.count_nonzero(end)
        yield index, with_area(depth, round(area))


def signed_depth(inside: Array, steps: Sequence[float] | Floats) -> Floats:
    """Return each pixel's distance from a shape's contour, which is negative outside it."""
    half = min(steps) / 2
    inwards = scipy.ndimage.distance_transform_edt(inside, steps)
    outwards = scipy.ndimage.distance_transform_edt(~inside, steps)
    return np.where(inside, inwards - half, half - outwards).astype(np.float32)


def with_area(depth: Floats, area: int) -> Floats:
    """Move a contour in or out until it holds this many pixels."""
    level = np.partition(depth, -area, axis=None)[-area]
    return depth - level + np.float32(1e-3)


def _radius_mm(area: Array | int, pixel_mm: Sequence[float]) -> Floats:
    return np.sqrt(area * math.prod(pixel_mm) / np.pi)
