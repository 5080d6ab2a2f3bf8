"""Class activation maps from frozen features: DINOv2's (Oquab et al. 2023), and the pixels' own colours.

A network that is fine-tuned on classes soon tells them apart from anywhere in a frame, and its map then covers the
frame. A linear head on frozen features has to find the places that look different.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from nextslice.arrays import Array
from nextslice.deal.gate import highest_share
from nextslice.model.inference.forward import stacked
from nextslice.model.inference.plan import Plan
from nextslice.model.networks.base import resized
from nextslice.model.networks.devices import Progress
from nextslice.model.quick.encoder import BLOCK_WIDTH

BLOCKS = (0, 2)
"""Of those that the study's store of features has."""
COLOUR_SIDE, COLOUR_WIDTH = 24, 12
MAX_FRAMES = 256
"""Of those with the target, and of the others. Their features are held in memory, at 0.5 MB a frame."""
STEPS, FRAMES_PER_STEP, LEARNING_RATE = 150, 32, 0.01
PENALTY, COLOUR_PENALTY = 0.3, 0.003
"""On the squares of a head's weights."""
POOLED_SHARE = 0.1


class _Head(nn.Module):
    """A linear function of standardised features."""

    mean: Tensor
    std: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.zeros(width)), nn.Parameter(torch.zeros(1))
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("std", torch.ones(width))

    def forward(self, features: Tensor) -> Tensor:
        """(B, h, w, width) to (B, h, w) logits."""
        return (features.float() - self.mean) / self.std @ self.weight + self.bias

    def fit(self, features: Tensor, is_target: Array, penalty: float, rng: np.random.Generator) -> None:
        """Make the highest logits of each frame say its class."""
        self.std, self.mean = torch.std_mean(features.float(), dim=(0, 1, 2))
        self.std.clamp_(min=1e-4)
        optimiser = torch.optim.Adam(self.parameters(), LEARNING_RATE)
        schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, STEPS)
        truth = torch.from_numpy(is_target).to(self.bias)
        for rows in balanced(is_target, (STEPS, FRAMES_PER_STEP), rng):
            logits = highest_share(self(features[rows]).flatten(1), POOLED_SHARE)
            loss = functional.binary_cross_entropy_with_logits(logits, truth[rows])
            optimiser.zero_grad()
            (loss + penalty * self.weight.square().sum()).backward()
            optimiser.step()
            schedule.step()


def balanced(is_target: Array, shape: tuple[int, int], rng: np.random.Generator) -> Array:
    """Draw rows, with the target as often as without, however rare either is."""
    chances = np.where(is_target, 1 / is_target.sum(), 1 / (~is_target).sum())
    return rng.choice(len(is_target), shape, p=chances / chances.sum())


class FeatureMaps:
    """The heads. They take each frame's `Features.over_whole`, here called its patches."""

    def __init__(self, plan: Plan, field: Tensor) -> None:
        self._plan = plan
        self._field = field
        widths = [BLOCK_WIDTH] * len(BLOCKS) + [COLOUR_WIDTH] * (plan.channels == 3)
        self.heads = nn.ModuleList(map(_Head, widths)).to(field.device)

    def fit(
        self,
        images: Sequence[Array],
        patches_of: Callable[[int], Array],
        is_target: Array,
        rng: np.random.Generator,
        progress: Progress,
    ) -> None:
        """Learn the heads from frames with and without the target. `patches_of` takes a row of `images`."""
        rows = np.concatenate([rng.permutation(np.flatnonzero(side))[:MAX_FRAMES] for side in (is_target, ~is_target)])
        found: list[list[Tensor]] = []
        for row in rows.tolist():
            progress(len(found), len(rows))
            found.append(self._features(stacked([images[row]], self._field.device), [patches_of(row)]))
        for number, (head, features) in enumerate(zip(self.heads, zip(*found, strict=True), strict=True)):
            assert isinstance(head, _Head)
            head.fit(torch.cat(features), is_target[rows], PENALTY if number < len(BLOCKS) else COLOUR_PENALTY, rng)

    def logits(self, images: Tensor, patches: Sequence[Array]) -> Tensor:
        """Return (B, 1, H, W): the mean of the encoder's heads, plus the colours' head."""
        maps = [
            resized(head(features)[:, None], images.shape[-1])
            for head, features in zip(self.heads, self._features(images, patches), strict=True)
        ]
        return torch.stack(maps[: len(BLOCKS)]).mean(dim=0) + sum(maps[len(BLOCKS) :])

    def _features(self, images: Tensor, patches: Sequence[Array]) -> list[Tensor]:
        """Each head's input, as (B, h, w, width)."""
        blocks = torch.from_numpy(np.stack(list(patches))).split(BLOCK_WIDTH, dim=-1)
        found = [blocks[number].contiguous().to(images.device) for number in BLOCKS]
        if len(self.heads) > len(BLOCKS):
            colours = with_shares(self._plan.brightness(images * self._field))
            found.append(resized(torch.cat([colours, colours.square()], dim=1), COLOUR_SIDE).movedim(1, -1))
        return found


def with_shares(brightness: Tensor) -> Tensor:
    """Return (B, 2 C, H, W): each channel's brightness, and then its share of all channels'."""
    return torch.cat([brightness, brightness / brightness.sum(dim=1, keepdim=True).clamp(min=0.05)], dim=1)
