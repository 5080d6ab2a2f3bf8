"""The rows of `objects.csv`: the size, place and brightness of each connected structure."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from nextslice.arrays import Array, Floats, Mask
from nextslice.images.masks.counting import bounds
from nextslice.images.slicing import planes
from nextslice.offline.export.labelled import Labelled
from nextslice.offline.export.scale import Scale, is_clip
from nextslice.spreadsheets import as_text

COLUMNS = (
    *("case", "class", "frame", "object", "voxels", "unit", "area", "volume", "longest_diameter"),
    *("centre_x", "centre_y", "centre_z"),
)
FEW_POINTS = 200
"""With no more, comparing all pairs is quicker than finding their convex hull first."""


@dataclass(frozen=True)
class Part:
    """One connected structure. Its place is in the indices of the array that it was found in."""

    voxels: int
    centre: Floats
    longest_diameter: float
    means: Sequence[float]


def columns(channels: int) -> tuple[str, ...]:
    """Return the table's heading. With several channels, each has a mean of its own."""
    if channels == 1:
        return (*COLUMNS, "mean_intensity")
    return (*COLUMNS, *(f"mean_intensity_{number}" for number in range(1, channels + 1)))


def object_rows(item: Labelled, mask: Mask, channels: int) -> Iterator[list[object]]:
    """Yield a row for each structure whose whole extent is known. A clip has rows for each frame, empty ones too."""
    volume = item.volume
    scale = Scale.of(volume, item.present_case)
    voxels = item.voxels() if mask.any() else None
    has_frames = is_clip(volume)
    is_flat = has_frames or volume.slices == 1
    axes = [axis for axis in range(3) if not (is_flat and axis == volume.axis)]
    spacing = scale.spacing[axes]

    def cells(part: Part) -> list[object]:
        size = part.voxels * np.prod(spacing)
        indices = np.zeros(3)
        indices[axes] = part.centre
        if volume.layout.is_placed and scale.unit != "px":
            matrix = volume.layout.grid.matrix
            centre = (matrix @ [*indices, 1])[:3] * (1000 if scale.unit == "um" else 1)
            # The slices of a tilted CT are nearer to each other than their origins are.
            size *= 1 if is_flat else abs(np.linalg.det(matrix[:3, :3] / volume.layout.grid.spacing_mm))
        else:
            centre = part.centre * spacing
        sizes = [size, None] if is_flat else [None, size]
        figures = [*sizes, part.longest_diameter, *_padded(centre.tolist(), 3), *_padded(part.means, channels)]
        return [part.voxels, scale.unit, *("" if each is None else f"{each:.6g}" for each in figures)]

    for number, name in enumerate(item.classes.names, 1):
        about = [as_text(item.name), as_text(name)]
        inside = item.classes.pixels_of(mask, number)
        if not is_flat:
            found = [] if number in item.unknown_classes else parts_of(inside, spacing, voxels)
            yield from ([*about, "", count, *cells(part)] for count, part in enumerate(found, 1))
            continue
        for index in item.slices_that_know(number):
            frame = index if has_frames else ""
            pixels = None if voxels is None else planes(voxels, 1 + volume.axis)[index]
            found = parts_of(planes(inside, volume.axis)[index], spacing, pixels)
            yield from ([*about, frame, count, *cells(part)] for count, part in enumerate(found, 1))
            if has_frames and not found:
                yield _padded([*about, frame, "", 0, scale.unit, 0], len(columns(channels)))


def parts_of(inside: Array, spacing: Floats, voxels: Array | None) -> list[Part]:
    """Measure the connected parts of a 2D or 3D structure, the largest first. A shared corner connects two voxels.

    Args:
        voxels: The image, with its channels first, if it can be read.
    """
    if not (around := bounds(inside)):
        return []
    numbered, _ = scipy.ndimage.label(np.ascontiguousarray(inside[around]), np.ones((3,) * inside.ndim))
    found = []
    for number, box in enumerate(scipy.ndimage.find_objects(numbered), 1):
        own = numbered[box] == number
        start = [outer.start + inner.start for outer, inner in zip(around, box, strict=True)]
        means = [] if voxels is None else [_mean(channel[around][box][own]) for channel in voxels]
        centre = np.add(start, [each.mean() for each in np.nonzero(own)])
        found.append(Part(int(own.sum()), centre, _longest_diameter(own, spacing), means))
    return sorted(found, key=lambda part: -part.voxels)


def _longest_diameter(own: Array, spacing: Floats) -> float:
    """The greatest distance between the middles of two voxels' outer sides, so a row of n voxels is n long."""
    # Only a voxel that lies on the border along every axis can be an end of it.
    padded = np.pad(own, 1)
    ends = padded.copy()
    for axis in range(own.ndim):
        ends &= ~(np.roll(padded, 1, axis) & np.roll(padded, -1, axis))
    halves = np.concatenate([np.eye(own.ndim), -np.eye(own.ndim)]) / 2
    points = (np.argwhere(ends)[:, None] + halves).reshape(-1, own.ndim)
    if len(points) > FEW_POINTS:
        points = points[scipy.spatial.ConvexHull(points).vertices]
    return float(scipy.spatial.distance.pdist(points * spacing).max())


def _mean(values: Array) -> float:
    finite = values[np.isfinite(values)]
    return float(finite.mean(dtype=float)) if finite.size else np.nan


def _padded(cells: Sequence[object], length: int) -> list[object]:
    return [*cells, *[None] * (length - len(cells))]
