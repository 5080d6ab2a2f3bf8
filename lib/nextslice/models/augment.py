"""Random changes of pose and contrast, for a whole batch at once on its own device.

A scan is never mirrored: that would swap left and right structures, and anterior and posterior ones.
An endoscope's frame has no up or left, so it is.
"""

import math

import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from nextslice.models.examples import Batch

ROTATION = math.radians(15)
LOG_ZOOM = 0.15
LOG_STRETCH = 0.08
SHIFT = 0.12
"""In half-widths of the slice."""
LOG_GAIN = 0.25
OFFSET = 0.25
SHADING = 0.25


def augment(batch: Batch, rng: Generator, *, frames: bool = False) -> Batch:
    count, channels, height, width = batch.images.shape

    def within(limit: float, *shape: int) -> Tensor:
        return torch.from_numpy(rng.uniform(-limit, limit, (count, *shape))).to(batch.images)

    angle = within(ROTATION)
    cos, sin = angle.cos(), angle.sin()
    # The sampling grid runs from -1 to 1 along both sides, so a rotation must allow for their ratio.
    turn = torch.stack([cos, -sin * height / width, sin * width / height, cos], dim=1).view(count, 2, 2)
    turn = turn * (within(LOG_ZOOM, 1, 1) + within(LOG_STRETCH, 2, 1)).exp()
    if frames:
        turn = (turn if rng.random() < 0.5 else turn.flip(2)) * within(1, 2, 1).sign()
    pose = torch.cat([turn, within(SHIFT, 2, 1)], dim=2)
    grid = functional.affine_grid(pose, [count, 1, height, width], align_corners=False)
    moved = functional.grid_sample(torch.cat([batch.images, batch.coverage], dim=1), grid, align_corners=False)
    images, coverage = moved[:, :channels], moved[:, channels:]

    shading = functional.interpolate(within(SHADING, 1, 3, 3), (height, width), mode="bilinear", align_corners=True)
    offset = (within(OFFSET, 1, 1, 1) + shading) * coverage.sum(dim=1, keepdim=True)  # padding stays 0
    return Batch(images * within(LOG_GAIN, 1, 1, 1).exp() + offset, coverage, batch.answered)
