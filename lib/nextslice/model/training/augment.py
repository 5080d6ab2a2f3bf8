"""Random changes of pose and contrast. They are drawn on the CPU, and applied to a whole batch on its own device."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from pydantic import BaseModel
from torch import Tensor
from torch.nn import functional

from nextslice.arrays import Array
from nextslice.model.inference.plan import Box
from nextslice.model.networks.devices import to_device
from nextslice.model.training.crops import cropped, patch_centre
from nextslice.model.training.examples import WHOLLY, Batch, Example

ROTATION = math.radians(15)
LOG_ZOOM = 0.15
LOG_STRETCH = 0.08
LOG_GAIN = 0.25
OFFSET = 0.25
SHADING = 0.25
REACH = (math.cos(ROTATION) + math.sin(ROTATION)) * math.exp(LOG_ZOOM + LOG_STRETCH)
"""The side that a turned and zoomed patch can cover, in patches."""
MIN_SAVING = 2
"""A slice is cropped before it is batched if it has this many times the crop's pixels."""


class Augmentation(BaseModel, frozen=True):
    """What a recipe may choose about its augmentation."""

    mirrored: tuple[bool, bool] = (False, False)
    """Whether the order of the rows, and of the columns, may be reversed. With both, they may also be swapped."""


class Changes(NamedTuple):
    """What is drawn for each slice of a batch."""

    size: tuple[int, int]
    """Of the patches."""
    pose: Tensor
    """(B, 2, 3): from the patch's x and y to the slice's, which both run from -1 to 1."""
    gain: Tensor
    offset: Tensor
    """(B, 1, 3, 3), to be spread smoothly over the patch."""


def drawn(
    examples: Sequence[Example], allowed: Augmentation, patch: int | None, rng: Generator, device: torch.device
) -> tuple[Sequence[Example], Changes]:
    """Choose a patch on each example, and its changes. Large slices come back cut down to its surroundings.

    A step then costs what its patches do, however large the slices are.
    """
    count, whole = len(examples), list(examples[0].image.shape[1:])
    size = (min(whole[0], patch or whole[0]), min(whole[1], patch or whole[1]))

    def within(limit: float, *shape: int) -> Array:
        return rng.uniform(-limit, limit, (count, *shape))

    centres = np.array([patch_centre(example.target, size, rng) for example in examples])
    side = math.ceil(REACH * max(size))
    if math.prod(whole) > MIN_SAVING * side**2:
        starts = np.rint(centres - side / 2).astype(int)
        examples = [
            cropped(example, Box(top, left, side, side))
            for example, (top, left) in zip(examples, starts.tolist(), strict=True)
        ]
        centres, whole = centres - starts, [side, side]

    angle = within(ROTATION)
    turn = np.stack([np.cos(angle), -np.sin(angle), np.sin(angle), np.cos(angle)], axis=1).reshape(count, 2, 2)
    turn *= np.exp(within(LOG_ZOOM, 1, 1) + within(LOG_STRETCH, 2, 1))
    turn *= np.where(allowed.mirrored, np.sign(within(1, 1, 2)), 1)
    if all(allowed.mirrored):
        turn = np.where(within(1, 1, 1) < 0, turn, turn[..., ::-1])
    linear, shift = turn * np.divide(size, np.array(whole)[:, None]), 2 * centres / whole - 1
    changes = (
        np.concatenate([linear[:, ::-1, ::-1], shift[:, ::-1, None]], axis=2),
        np.exp(within(LOG_GAIN, 1, 1, 1)),
        within(OFFSET, 1, 1, 1) + within(SHADING, 1, 3, 3),
    )
    return examples, Changes(size, *(to_device(torch.from_numpy(each.astype(np.float32)), device) for each in changes))


def augment(batch: Batch, changes: Changes) -> Batch:
    """Return the changed patches."""
    channels, size = batch.images.shape[1], changes.size
    x, y = (torch.linspace(1 / n - 1, 1 - 1 / n, n, device=batch.images.device) for n in reversed(size))
    pose = changes.pose[:, None, None]
    grid = pose[..., 0] * x[:, None] + (pose[..., 1] * y[:, None, None] + pose[..., 2])
    moved = functional.grid_sample(torch.cat([batch.images, batch.coverage], dim=1), grid, align_corners=False)
    images, coverage = moved[:, :channels], moved[:, channels:]

    offset = functional.interpolate(changes.offset, size, mode="bilinear", align_corners=True)
    offset = offset * coverage.sum(dim=1, keepdim=True)  # padding stays 0
    known = batch.known
    if known.shape[2:] != (1, 1):
        known = functional.grid_sample(known.float(), grid, padding_mode="border", align_corners=False) > WHOLLY
    return Batch(images * changes.gain + offset, coverage, known, batch.is_complete)
