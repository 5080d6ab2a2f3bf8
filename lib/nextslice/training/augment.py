"""Random changes of pose and contrast, for a whole batch at once on its own device.

A scan is never mirrored: that would swap left and right structures, and anterior and posterior ones.
An endoscope's frame has no up or left, so it is.
"""

import math

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from nextslice.arrays import Array
from nextslice.networks.devices import to_device
from nextslice.training.examples import WHOLLY, Batch

ROTATION = math.radians(15)
LOG_ZOOM = 0.15
LOG_STRETCH = 0.08
SHIFT = 0.12
"""In half-widths of the slice."""
LOG_GAIN = 0.25
OFFSET = 0.25
SHADING = 0.25
ON_FOREGROUND = 2 / 3
"""The share of patches that are cut around a labelled structure. The others fall anywhere."""
OFF_CENTRE = 0.4
"""How far that structure may be from the patch's middle, in half-widths of the patch."""


def augment(
    batch: Batch, rng: Generator, *, mirror: bool = False, patch: int | None = None, is_centred: bool = False
) -> Batch:
    """Return a randomly changed batch.

    Args:
        patch: A larger slice is also cut down to this many pixels a side.
        is_centred: Whether each slice has been cropped so that its patch is in the middle.
    """
    count, channels, *whole = batch.images.shape
    height, width = (min(side, patch or side) for side in whole)

    def within(limit: float, *shape: int) -> Tensor:
        return _like(batch.images, rng.uniform(-limit, limit, (count, *shape)))

    angle = within(ROTATION)
    cos, sin = angle.cos(), angle.sin()
    # The sampling grid runs from -1 to 1 along both sides, so a rotation must allow for their ratio.
    turn = torch.stack([cos, -sin * height / width, sin * width / height, cos], dim=1).view(count, 2, 2)
    turn = turn * (within(LOG_ZOOM, 1, 1) + within(LOG_STRETCH, 2, 1)).exp()
    if mirror:
        turn = (turn if rng.random() < 0.5 else turn.flip(2)) * within(1, 2, 1).sign()
    shift = within(SHIFT, 2, 1)
    if [height, width] != whole:
        share = _like(turn, np.array([width / whole[1], height / whole[0]]))
        turn = turn * share[:, None]
        shift = 0 * shift if is_centred else shift + _patch_centres(batch.coverage, share, rng)[..., None]
    pose = torch.cat([turn, shift], dim=2)
    grid = functional.affine_grid(pose, [count, 1, height, width], align_corners=False)
    moved = functional.grid_sample(torch.cat([batch.images, batch.coverage], dim=1), grid, align_corners=False)
    images, coverage = moved[:, :channels], moved[:, channels:]

    shading = functional.interpolate(within(SHADING, 1, 3, 3), (height, width), mode="bilinear", align_corners=True)
    offset = (within(OFFSET, 1, 1, 1) + shading) * coverage.sum(dim=1, keepdim=True)  # padding stays 0
    known = batch.known
    if known.shape[2:] != (1, 1):
        known = functional.grid_sample(known.float(), grid, padding_mode="border", align_corners=False) > WHOLLY
    return Batch(images * within(LOG_GAIN, 1, 1, 1).exp() + offset, coverage, known, batch.is_complete)


def _like(tensor: Tensor, values: Array) -> Tensor:
    return to_device(torch.from_numpy(values).to(tensor.dtype), tensor.device)


def _patch_centres(coverage: Tensor, share: Tensor, rng: Generator) -> Tensor:
    """(B, 2) as x and y from -1 to 1. Each class on a slice is as likely to be aimed at, however small."""
    count, _, height, width = coverage.shape
    draws = _like(coverage, rng.random((count, 4)))
    which, is_aimed, anywhere = draws[:, :1], draws[:, 1:2] < ON_FOREGROUND, 2 * draws[:, 2:] - 1
    classes = coverage[:, 1:].flatten(2)
    weights = torch.bmm(1 / classes.sum(dim=2)[:, None].clamp(min=1), classes)[:, 0].cumsum(dim=1)
    pixel = torch.searchsorted(weights, which * weights[:, -1:], right=True)
    on_structure = torch.cat([(pixel % width + 0.5) / width, (pixel // width + 0.5) / height], dim=1) * 2 - 1
    room = 1 - share
    centres = torch.where(
        is_aimed & (weights[:, -1:] > 0),
        on_structure + anywhere * OFF_CENTRE * share,
        anywhere * (room + SHIFT),  # overshoots, so that the slice's rim is seen often enough
    )
    return centres.clamp(-room, room)
