"""A slice's mask as polygons that hold the centres of exactly its pixels."""

import math
from collections.abc import Iterator

import numpy as np
import scipy

from nextslice.arrays import Array, Floats


def polygons(inside: Array, max_corners: float = math.inf) -> Iterator[Floats]:
    """Yield the corners of each connected part, in array indices.

    A hole is joined to its part's outline by a cut of no width. Readers disagree on what one contour inside another
    means, but all fill this alike. A part with more than `max_corners` is given in pieces, which lie side by side.
    """
    from skimage.measure import find_contours

    parts, _ = scipy.ndimage.label(inside)
    for number, box in enumerate(scipy.ndimage.find_objects(parts), 1):
        part = parts[box] == number
        start = np.array([side.start for side in box])
        rings = [_corners(ring[:-1]) for ring in find_contours(np.pad(part, 1), 0.5)]
        outline, *holes = sorted(rings, key=lambda ring: ring[:, 0].min())
        for hole in holes:
            outline = _joined(outline, hole)
        if len(outline) <= max_corners:
            yield outline - 1 + start
        else:
            yield from (corners + start for half in _halves(part) for corners in polygons(half, max_corners))


def _halves(part: Array) -> tuple[Array, Array]:
    """Cut a part across its longer side."""
    axis = int(np.argmax(part.shape))
    is_first = np.indices(part.shape)[axis] < part.shape[axis] // 2
    return part & is_first, part & ~is_first


def _corners(ring: Floats) -> Floats:
    """Drop the points that lie on a straight line between their neighbours."""
    steps = ring - np.roll(ring, 1, axis=0)
    return ring[(steps != np.roll(steps, -1, axis=0)).any(axis=1)]


def _joined(outline: Floats, hole: Floats) -> Floats:
    """Cut from the hole's first row straight back to the nearest edge, which no later hole can lie in the way of."""
    hole = np.roll(hole, -int(hole[:, 0].argmin()), axis=0)
    (row, column), ends = hole[0], np.roll(outline, -1, axis=0)
    spans = ends[:, 1] - outline[:, 1]
    shares = np.divide(column - outline[:, 1], spans, out=np.full(len(spans), -1.0), where=spans != 0)
    rows = outline[:, 0] + shares * (ends[:, 0] - outline[:, 0])
    edge = int(np.where((shares >= 0) & (shares <= 1) & (rows < row), rows, -np.inf).argmax())
    foot = [[rows[edge], column]]
    return np.concatenate([outline[: edge + 1], foot, hole, hole[:1], foot, outline[edge + 1 :]])
