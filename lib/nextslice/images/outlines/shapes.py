"""Named shapes, and the pixels that they cover."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from nextslice.arrays import Array, Floats
from nextslice.errors import UserError
from nextslice.images.masks.legend import VOID, Legend

NEAR_CENTRE = 0.1
"""In pixels. Tools round the coordinates that they write."""
MAX_COORDINATE = 2**24
ELLIPSE_CORNERS = 360
NO_NAME = re.compile(r"(?i)(roi|region|selection|polygon|object|label|annotation)?[\d\W_]*|F\d+-C.*|[0-9a-f-]{36}")
Window = tuple[slice, slice]


@dataclass(frozen=True)
class Bitmap:
    """A shape that is stored as pixels. It is decoded only when it is filled."""

    stored: object
    decode: Callable[[], Array]
    """Gives true or false for each of its columns and rows."""
    corner: tuple[int, int] = (0, 0)


@dataclass(frozen=True, eq=False)
class Shape:
    """One area on one slice. The first pixel reaches from (0, 0) to (1, 1), and x runs along a row.

    Args:
        name: What it is called, if anything.
        rings: Closed lines of (x, y). One inside another is a hole.
        slice: Its place along the third axis, if the file gives one.
        is_box: Whether it only frames its structure.
        may_trace_pixels: Whether corners that all lie on pixels' centres mean that those pixels are its edge.
    """

    name: str | None
    rings: tuple[Floats, ...] = ()
    bitmap: Bitmap | None = None
    slice: int | None = None
    is_box: bool = False
    may_trace_pixels: bool = False


def telling_name(name: str) -> str | None:
    """Return None for a name that a tool makes up, such as `0012-0034` or `Annotation 1`."""
    return None if NO_NAME.fullmatch(name) else name


def ring(points: ArrayLike) -> Floats:
    """Return pairs of x and y, or a flat list of them, as a ring."""
    return np.array(points, float).reshape(-1, 2)


def rectangle(left: float, top: float, right: float, bottom: float, degrees: float = 0) -> Floats:
    """Return a rectangle's corners, turned clockwise about its centre."""
    return _turned(ring([left, top, right, top, right, bottom, left, bottom]), degrees)


def ellipse(x: float, y: float, radius_x: float, radius_y: float, degrees: float = 0) -> Floats:
    """Return an ellipse's outline, turned clockwise about its centre."""
    angles = np.linspace(0, 2 * np.pi, ELLIPSE_CORNERS, endpoint=False)
    return _turned(np.column_stack([x + radius_x * np.cos(angles), y + radius_y * np.sin(angles)]), degrees)


def _turned(points: Floats, degrees: float) -> Floats:
    if not degrees:
        return points
    cosine = np.cos(np.radians(degrees))
    sine = np.sin(np.radians(degrees))
    centre = points.mean(axis=0)
    return (points - centre) @ np.array([[cosine, sine], [-sine, cosine]]) + centre


def from_runs(counts: ArrayLike, pixels: int) -> Array:
    """Decode the lengths of runs that are outside and inside a shape by turns."""
    lengths = np.array(counts, np.int64)
    if lengths.sum() != pixels or lengths.min() < 0:
        raise UserError("the runs of one of its masks do not add up to that mask's size")
    return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths)


def fill(shapes: Iterable[tuple[Shape, int]], size: tuple[int, int], legend: Legend) -> Array:
    """Paint shapes with their class numbers, as (columns, rows). A nested or else a smaller one lies on top."""

    def order(part: tuple[Window, Array, int]) -> tuple[bool, int, int]:
        _, inside, number = part
        depth = sum(inner == number for inner, _ in legend.nested)
        return number != VOID, depth, -int(np.count_nonzero(inside))

    plane = np.zeros(size, np.uint8)
    for window, inside, number in sorted(((*covered(shape, size), number) for shape, number in shapes), key=order):
        plane[window][inside] = number
    return plane


def covered(shape: Shape, size: tuple[int, int]) -> tuple[Window, Array]:
    """Return the box around a shape within an image, and which pixels of that box have their centre in the shape."""
    if shape.bitmap:
        return _placed(shape.bitmap, size)
    rings = [each - 0.5 for each in shape.rings if len(each)]  # now a pixel's centre is its index
    if not rings:
        return (slice(0), slice(0)), np.zeros((0, 0), bool)
    corners = np.concatenate(rings)
    if not (np.abs(corners) < MAX_COORDINATE).all():
        raise UserError("one of its outlines has a coordinate that is no number, or far too large")
    traces_pixels = shape.may_trace_pixels and bool((np.abs(corners - corners.round()) <= NEAR_CENTRE).all())
    starts = corners.round() if traces_pixels else corners
    ends = np.concatenate([np.roll(each, -1, axis=0) for each in rings])
    ends = ends.round() if traces_pixels else ends
    low = np.clip(np.floor(starts.min(axis=0)), 0, size).astype(int)
    high = np.clip(np.ceil(starts.max(axis=0)) + 1, low, size).astype(int)
    inside = _enclosed(starts - low, ends - low, *(high - low).tolist())
    if traces_pixels:
        _add_edges(inside, (starts - low).astype(int), (ends - low).astype(int))
    return (slice(low[0], high[0]), slice(low[1], high[1])), inside


def _enclosed(starts: Floats, ends: Floats, width: int, height: int) -> Array:
    """Flag the pixels that have an odd number of edges to their left."""
    # Every edge runs downwards, so that the two sides of a cut of no width cross a row at the very same place.
    is_upwards = (starts[:, 1] > ends[:, 1])[:, None]
    tops = np.where(is_upwards, ends, starts)
    bottoms = np.where(is_upwards, starts, ends)
    first_rows = np.ceil(tops[:, 1]).clip(0, height).astype(int)
    edges, steps = _counted_up(np.ceil(bottoms[:, 1]).clip(0, height).astype(int) - first_rows)
    rows = first_rows[edges] + steps
    across, down = (bottoms - tops)[edges].T
    columns = np.ceil(tops[edges, 0] + (rows - tops[edges, 1]) * across / down).clip(0, width).astype(int)
    crossings = np.zeros((width + 1, height), np.uint8)
    np.bitwise_xor.at(crossings, (columns, rows), 1)
    return np.bitwise_xor.accumulate(crossings[:-1], axis=0).view(bool)


def _add_edges(inside: Array, starts: Array, ends: Array) -> None:
    """Flag the pixels whose centres the edges run through."""
    counts = np.maximum(1, np.gcd(*(ends - starts).T))
    edges, steps = _counted_up(counts)
    points = starts[edges] + (ends - starts)[edges] // counts[edges, None] * steps[:, None]
    points = points[((points >= 0) & (points < inside.shape)).all(axis=1)]
    inside[points[:, 0], points[:, 1]] = True


def _counted_up(counts: Array) -> tuple[Array, Array]:
    """For the counts 2 and 3, return the places 0, 0, 1, 1, 1 and the steps 0, 1, 0, 1, 2."""
    places = np.repeat(np.arange(len(counts)), counts)
    return places, np.arange(len(places)) - (np.cumsum(counts) - counts)[places]


def _placed(bitmap: Bitmap, size: tuple[int, int]) -> tuple[Window, Array]:
    pixels = bitmap.decode()
    window = []
    for axis in (0, 1):
        used = np.flatnonzero(pixels.any(axis=1 - axis)) + bitmap.corner[axis]
        used = used[(used >= 0) & (used < size[axis])]
        if not used.size:
            return (slice(0), slice(0)), np.zeros((0, 0), bool)
        window.append(slice(int(used[0]), int(used[-1]) + 1))
    cut = (slice(part.start - start, part.stop - start) for part, start in zip(window, bitmap.corner, strict=True))
    return (window[0], window[1]), pixels[tuple(cut)].copy()
