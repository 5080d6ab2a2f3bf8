"""The part of a volume around one structure, on a grid that suits its size.

A contour is held as each pixel's distance from it, which is negative outside. Lengths are in radii of the structure,
so that one rule fits all sizes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from nextslice.arrays import Array, Floats
from nextslice.images.region import Region
from nextslice.labels.masks.between import signed_depth

DEPTH = 0.5
"""Distances from a contour count up to this."""
PIXELS_A_RADIUS = 24
"""A structure with twice as many is worked on a coarser grid, which keeps a liver as quick as a prostate."""
HAIR = 1e-3

Block = tuple[slice, slice, slice]


def radius_mm(areas: Array, steps_mm: Sequence[float]) -> float:
    """Return the radius of a disc as large as a structure's largest section, given each section's pixels."""
    return float(np.sqrt(max(1, areas.max(initial=0)) * steps_mm[1] * steps_mm[2] / np.pi))


@dataclass(frozen=True)
class Window:
    """A block of a stack, of which every `stride`-th row and column is used."""

    block: Block
    stride: int
    radius_mm: float
    steps: Floats
    """From slice to slice and from pixel to pixel of its own grid, in radii."""

    @classmethod
    def around(cls, inside: Array, steps_mm: Sequence[float], margins: tuple[float, float]) -> Self:
        """Return the window on a structure's flags, with margins across its slices and within them."""
        areas = np.array([np.count_nonzero(plane) for plane in inside])
        drawn = np.flatnonzero(areas)
        radius = radius_mm(areas, steps_mm)
        steps = np.divide(steps_mm, radius)
        slices = slice(drawn[0], drawn[-1] + 1)
        tight = (slices, *Region.around(np.asarray(inside[slices].any(axis=0))).pixels)
        pixels = np.ceil(np.divide([*margins, margins[1]], steps)).astype(int)
        first, second, third = (
            slice(int(max(0, each.start - more)), int(min(length, each.stop + more)))
            for each, more, length in zip(tight, pixels, inside.shape, strict=True)
        )
        stride = max(1, int(1 / max(steps[1:]) / PIXELS_A_RADIUS))
        return cls((first, second, third), stride, radius, steps * [1, stride, stride])

    @property
    def slices(self) -> range:
        return range(self.block[0].start, self.block[0].stop)

    def cut(self, planes: Array) -> Array:
        """Return the window's pixels of a whole slice, or of several."""
        return planes[..., *self.block[1:]][..., :: self.stride, :: self.stride]

    def depth(self, inside: Array) -> Floats:
        """Return the distances from the contour of a whole slice's flags."""
        inside = self.cut(inside)
        if not inside.any() or inside.all():
            return np.full(inside.shape, DEPTH if inside.any() else -DEPTH, np.float32)
        return signed_depth(inside, self.steps[1:]).clip(-DEPTH, DEPTH)

    def depths(self, stack: Array) -> Floats:
        return np.array([self.depth(plane) for plane in stack[self.block[0]]])

    def moved_mm(self, stack: Array, before: Floats, shifts: Floats) -> Floats:
        """Return each voxel of the block's millimetres inside a shape, once its contour has moved outwards by `shifts`.

        `before` is the shape's `depths`. Where nothing moves, the shape keeps details that are finer than the grid.
        """
        if self.stride > 1:
            inside = stack[self.block]
            before = self._enlarged(before, inside.shape)
            before = np.where(inside, np.maximum(before, HAIR), np.minimum(before, -HAIR))
            shifts = self._enlarged(shifts, inside.shape)
        return np.float32(self.radius_mm) * (before + shifts)

    def _enlarged(self, values: Floats, shape: tuple[int, ...]) -> Floats:
        import torch  # slow to import, and an export of confirmed labels never comes here

        padded = torch.from_numpy(np.pad(values, ((0, 0), (0, 1), (0, 1)), "edge"))[:, None]
        size = [self.stride * length + 1 for length in values.shape[1:]]
        enlarged = torch.nn.functional.interpolate(padded, size, mode="bilinear", align_corners=True)
        return enlarged[:, 0, : shape[1], : shape[2]].numpy()
