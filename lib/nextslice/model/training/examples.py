"""Confirmed slices on the common grid, and batches of them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nextslice.arrays import Array, Mask
from nextslice.model.inference.forward import stacked
from nextslice.model.inference.plan import Box, Plan
from nextslice.model.inference.prediction import NEVER
from nextslice.model.networks.devices import to_device

KEPT_PIXELS = 1024
WHOLLY = 0.99
"""A pixel on a region's rim is known only if this much of it is inside."""


@dataclass(frozen=True)
class Target:
    """How much of each pixel each class covers, which keeps a contour's position finer than the grid."""

    values: list[int]
    coverage: Array
    """(len(values), H, W) in 255ths. Only the classes present are kept, so many classes cost little."""
    answered: Collection[int]
    """The classes that are known on the whole slice."""
    partly_known: Mapping[int, Array] = field(default_factory=dict)
    """For a class that is known on a part of the slice, that part as (H, W) flags."""

    @property
    def known_classes(self) -> set[int]:
        """The classes that are known anywhere on the slice."""
        return {*self.answered, *self.partly_known}

    @cached_property
    def box(self) -> Box:
        """The part of the grid that is not padding."""
        inside = np.asarray(self.coverage.any(axis=0))
        rows, columns = inside.any(axis=1), inside.any(axis=0)
        return Box(int(rows.argmax()), int(columns.argmax()), int(rows.sum()), int(columns.sum()))

    @cached_property
    def structures(self) -> list[Array]:
        """For each class that is present, the (row, column) of its pixels, or of an even sample of them."""
        found = [np.argwhere(plane) for value, plane in zip(self.values, self.coverage, strict=True) if value]
        return [pixels[:: 1 + len(pixels) // KEPT_PIXELS].copy() for pixels in found if len(pixels)]

    @classmethod
    def of(
        cls,
        mask: Mask,
        answered: Collection[int],
        plan: Plan,
        box: Box,
        partly_known: Mapping[int, Array] | None = None,
    ) -> Self:
        """Bring a slice's label to the plan's grid. Its arrays are turned as `Slicing.upright` has them."""

        def resampled(flags: Array) -> Array:
            return plan.resample(torch.from_numpy(flags.astype(np.float32))[None], box)[0].numpy()

        values = np.unique(mask)
        coverage = (resampled(mask == values[:, None, None]) * 255).round().astype(np.uint8)
        parts = {value: resampled(known[None])[0] > WHOLLY for value, known in (partly_known or {}).items()}
        return cls(values.tolist(), coverage, answered, parts)


@dataclass(frozen=True)
class Example:
    """A prepared slice with its label."""

    image: Array
    target: Target

    @property
    def has_foreground(self) -> bool:
        return any(self.target.values)


def in_batches(images: Sequence[Array], size: int, device: torch.device) -> Iterator[Tensor]:
    """Yield slices on a device, `size` at a time."""
    return (stacked(images[first : first + size], device) for first in range(0, len(images), size))


class Batch(NamedTuple):
    """Examples as tensors on one device."""

    images: Tensor
    coverage: Tensor
    """(B, 1 + K, H, W). It sums to 1 over classes, and to 0 in the padding, which no loss looks at."""
    known: Tensor
    """(B, K, H, W) flags: where the label says anything about each class. It is (B, K, 1, 1) for whole slices."""
    is_complete: bool = False
    """Whether `known` is true everywhere. Asking the tensor would make the CPU wait for the GPU."""

    @classmethod
    def of(cls, examples: Sequence[Example], *, classes: int, device: torch.device) -> Self:
        images = stacked([example.image for example in examples], device)
        targets = [example.target for example in examples]
        is_complete = all(len(target.answered) == classes for target in targets)
        return cls(images, *stacked_targets(targets, classes, device), is_complete)


def stacked_targets(targets: Sequence[Target], classes: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return a batch's `coverage` and `known`."""
    size = targets[0].coverage.shape[1:]
    coverage = np.zeros((len(targets), 1 + classes, *size), np.uint8)
    known = np.array([[value in t.answered for value in range(1, classes + 1)] for t in targets])[..., None, None]
    if any(target.partly_known for target in targets):
        known = np.tile(known, size)
    for row, target in enumerate(targets):
        coverage[row, target.values] = target.coverage
        for value, part in target.partly_known.items():
            known[row, value - 1] = part
    return to_device(torch.from_numpy(coverage), device) / 255, to_device(torch.from_numpy(known), device)


def known_only(logits: Tensor, coverage: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
    """Rule each class out of the logits and the coverage, wherever the label says nothing about it.

    A softmax then chooses among the known classes alone, so the others are neither rewarded nor punished there.
    """
    unknown = functional.pad(~known, (0, 0, 0, 0, 1, 0)) & (coverage < WHOLLY)  # background is always known
    return logits.masked_fill(unknown, NEVER), coverage.masked_fill(unknown, 0)
