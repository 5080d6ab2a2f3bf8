"""Confirmed slices on the common grid, and batches of them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from nextslice.arrays import Array, Mask
from nextslice.inference.plan import Box, Plan


@dataclass(frozen=True)
class Target:
    """How much of each pixel each class covers, which keeps a contour's position finer than the grid."""

    values: list[int]
    coverage: Tensor
    """(len(values), H, W) in 255ths. Only the classes present are kept, so many classes cost little."""
    answered: Collection[int]

    @classmethod
    def of(cls, mask: Mask, answered: Collection[int], plan: Plan, box: Box) -> Self:
        values = np.unique(mask)
        one_hot = torch.from_numpy(mask == values[:, None, None]).float()
        coverage = plan.resample(one_hot[None], box)[0]
        return cls(values.tolist(), (coverage * 255).round().to(torch.uint8), answered)


@dataclass(frozen=True)
class Example:
    image: Array
    target: Target

    @property
    def has_foreground(self) -> bool:
        return any(self.target.values)


def stacked(images: Sequence[Array], device: torch.device) -> Tensor:
    return torch.from_numpy(np.stack(images)).to(device).float()


def in_batches(images: Sequence[Array], size: int, device: torch.device) -> Iterator[Tensor]:
    return (stacked(images[first : first + size], device) for first in range(0, len(images), size))


class Batch(NamedTuple):
    images: Tensor
    coverage: Tensor
    """(B, 1 + K, H, W). It sums to 1 over classes, and to 0 in the padding, which no loss looks at."""
    answered: Tensor
    """(B, K): whether the slice's label says anything about the class."""

    @classmethod
    def of(cls, examples: Sequence[Example], *, classes: int, device: torch.device) -> Self:
        images = torch.from_numpy(np.stack([example.image for example in examples]))
        coverage = torch.zeros(len(examples), 1 + classes, *images.shape[2:], dtype=torch.uint8)
        for row, example in enumerate(examples):
            coverage[row, example.target.values] = example.target.coverage
        answered = [[value in e.target.answered for value in range(1, classes + 1)] for e in examples]
        return cls(images.to(device).float(), coverage.to(device) / 255, torch.tensor(answered, device=device))
