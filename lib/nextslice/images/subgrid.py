"""Find an image's voxels inside a larger one, such as a series that has gained slices."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nextslice.images.grid import TOLERANCE_VOXELS, Grid
from nextslice.images.image import Image, Layout


@dataclass(frozen=True)
class Subgrid:
    """For each axis, the indices in the larger grid at which the smaller one's voxels lie."""

    ranges: tuple[range, ...]

    @classmethod
    def find(cls, small: Grid, large: Grid) -> Self | None:
        """Match by position in space. None unless every voxel of `small` lies on one of `large`, with the same axes."""
        to_large = np.linalg.solve(large.matrix, small.matrix)[:3]
        lengths = np.array(small.shape)
        starts, steps = to_large[:, 3].round(), np.where(lengths > 1, to_large.diagonal().round(), 1)
        error = np.abs(to_large[:, :3] - np.diag(steps)) @ (lengths - 1) + np.abs(to_large[:, 3] - starts)
        lasts = starts + steps * (lengths - 1)
        if error.max() > TOLERANCE_VOXELS or steps.min() < 1 or starts.min() < 0 or (lasts >= large.shape).any():
            return None
        return cls(tuple(range(int(a), int(b) + 1, int(step)) for a, b, step in zip(starts, lasts, steps, strict=True)))

    def cut(self, image: Image, layout: Layout) -> Image:
        """Return the smaller image, which has `layout`, as the larger one has it."""
        return Image(image.voxels[:, *(slice(each.start, each.stop, each.step) for each in self.ranges)], layout)
