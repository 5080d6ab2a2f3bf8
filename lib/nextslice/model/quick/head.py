"""The quick model. It is fitted from nothing in about a second, so no weights are ever kept."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from nextslice.arrays import Array, Mask
from nextslice.model.inference.plan import Box, Plan
from nextslice.model.inference.prediction import NEVER
from nextslice.model.networks.devices import CPU, mixed_precision
from nextslice.model.quick.encoder import PATCHES, WIDTH, Features, working_precision
from nextslice.model.quick.pair import class_dice, winners
from nextslice.model.training.examples import Batch, Target, known_only, stacked_targets
from nextslice.model.training.losses import balanced_dice_ce
from nextslice.model.training.trainer import one_cycle, reshuffled

CHANNELS = 64
PIXELS_A_PATCH = 4
SIDE = PATCHES * PIXELS_A_PATCH
GRID = Plan(size=(SIDE, SIDE), spacing_mm=(1.0, 1.0), channels=1, intensity=None)
STEPS = 120
SLICES_PER_STEP = 6
LEARNING_RATE = 8e-3
WEIGHT_DECAY = 0.3
DROPOUT = 0.6
"""The share of the features that a step hides from each slice. It stands in for augmentation."""
MAX_LEARNT_FROM = 96
"""Slices. It gains little from more, and their features are held in memory."""


@dataclass(frozen=True)
class QuickExample:
    """A slice's features, with its label on the quick model's grid."""

    features: Features
    target: Target

    @classmethod
    def of(cls, features: Features, mask: Mask, answered: Collection[int], partly_known: Mapping[int, Array]) -> Self:
        """The arguments are those of `Target.of`."""
        crop = features.box.crop
        parts = {number: crop(flags) for number, flags in partly_known.items()}
        return cls(features, Target.of(crop(mask), answered, GRID, Box(0, 0, SIDE, SIDE), parts))


class _Head(nn.Module):
    """A linear layer that also knows each patch's place, one residual convolution, and logits finer than a patch."""

    def __init__(self, classes: int, generator: torch.Generator) -> None:
        super().__init__()
        with torch.device("meta"):  # a layer would draw its weights from the generator that all threads share
            self.narrow = nn.Linear(WIDTH, CHANNELS)
            self.place = nn.Linear(2, CHANNELS)
            self.mix = nn.Conv2d(CHANNELS, CHANNELS, 3, padding=1)
            self.last = nn.Conv2d(CHANNELS, classes * PIXELS_A_PATCH**2, 1)
        self.to_empty(device=CPU)
        for layer in (self.narrow, self.place, self.mix):
            bound = layer.weight[0].numel() ** -0.5
            nn.init.uniform_(layer.weight, -bound, bound, generator=generator)
            nn.init.zeros_(layer.get_parameter("bias"))
        nn.init.zeros_(self.last.weight)
        nn.init.constant_(self.last.get_parameter("bias"), -3)

    def forward(self, patches: Tensor) -> Tensor:
        """(B, PATCHES, PATCHES, WIDTH) to (B, 1 + K, SIDE, SIDE). Background is fixed at 0, as in the networks."""
        along = torch.linspace(-1, 1, PATCHES)
        places = torch.cartesian_prod(along, along).view(PATCHES, PATCHES, 2)
        with mixed_precision(CPU):
            hidden = functional.gelu(self.narrow(patches) + self.place(places)).movedim(-1, 1)
            logits = self.last(hidden + functional.gelu(self.mix(hidden)))
        return functional.pad(functional.pixel_shuffle(logits.float(), PIXELS_A_PATCH), (0, 0, 0, 0, 1, 0))


class QuickModel:
    """A head that is fitted to some labels. It runs on the CPU, where it is small enough not to matter."""

    def __init__(self, examples: Sequence[QuickExample], *, classes: int, seed: int) -> None:
        self.shown_classes = {value for example in examples for value in example.target.values if value}
        """It never predicts the others."""
        self._classes = classes
        patches = torch.from_numpy(np.stack([example.features.patches for example in examples])).float()
        deviation, self._mean = torch.std_mean(patches, dim=(0, 1, 2))
        self._deviation = deviation + 0.01
        generator = torch.Generator().manual_seed(seed)
        self._head = _Head(classes, generator)
        self._fit(self._standardised(patches), [example.target for example in examples], generator)
        fit, excess = self._measured_on(examples)
        self.fit = fit
        """For each class, its Dice on the labels that it has learnt. That is low where a class is too fine for it."""
        self.excess = excess
        """For each class, how many pixels it finds on those labels for each that they have. It blurs narrow gaps."""

    @torch.inference_mode()
    def probabilities(self, features: Features, shape: Sequence[int], size: Sequence[int]) -> Tensor:
        """Return (1 + K, *size) for a whole slice, whose own rows and columns are `shape`."""
        logits = self._logits(features)
        box = _scaled(features.box, shape, size)
        found = torch.zeros(1 + self._classes, *size)
        found[0] = 1
        box.crop(found)[:] = functional.interpolate(logits, (box.height, box.width), mode="bilinear")[0].softmax(dim=0)
        return found

    @torch.inference_mode()
    def _logits(self, features: Features) -> Tensor:
        logits = self._head(self._standardised(torch.from_numpy(features.patches).float()[None]))
        logits[:, [number for number in range(1, 1 + self._classes) if number not in self.shown_classes]] = NEVER
        return logits

    def _measured_on(self, examples: Sequence[QuickExample]) -> tuple[list[float], Tensor]:
        """Coverage is in fractions of a pixel, so a structure that is thinner than the grid cannot score well."""
        dice = []
        found, true = torch.ones(2, self._classes)
        numbers = torch.arange(1, 1 + self._classes)[:, None, None]
        for example in examples:
            [coverage], [known] = stacked_targets([example.target], self._classes, CPU)
            [logits] = self._logits(example.features)
            dice.append(class_dice(logits, coverage, known))
            found += ((winners(logits) == numbers) * known).sum((1, 2))
            true += (coverage[1:] * known).sum((1, 2))
        return np.ma.masked_invalid(dice).mean(axis=0).filled(0).tolist(), found / true

    def _standardised(self, patches: Tensor) -> Tensor:
        return patches.sub_(self._mean).div_(self._deviation).to(working_precision(CPU))

    def _fit(self, patches: Tensor, targets: Sequence[Target], generator: torch.Generator) -> None:
        optimiser = torch.optim.AdamW(self._head.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
        order = reshuffled(range(len(targets)), np.random.default_rng(generator.initial_seed()))
        for step in range(STEPS):
            optimiser.param_groups[0]["lr"] = LEARNING_RATE * one_cycle(step, STEPS)
            rows = list(islice(order, min(SLICES_PER_STEP, len(targets))))
            is_kept = torch.rand(len(rows), 1, 1, WIDTH, generator=generator) > DROPOUT
            inputs = patches[rows] * (is_kept / (1 - DROPOUT)).to(patches.dtype)
            coverage, known = stacked_targets([targets[row] for row in rows], self._classes, CPU)
            # The networks' loss lets an unknown class stand for any other. This fit would then learn nothing else.
            logits, coverage = known_only(self._head(inputs), coverage, known)
            balanced_dice_ce(logits, Batch(inputs, coverage, known, is_complete=True)).backward()
            optimiser.step()
            optimiser.zero_grad()


def _scaled(box: Box, shape: Sequence[int], size: Sequence[int]) -> Box:
    """Return where a box lies once its slice is brought from `shape` to `size`."""
    scale = np.divide(size, shape)
    top, left = np.minimum(np.rint(scale * (box.top, box.left)), np.subtract(size, 1)).astype(int).tolist()
    bottom, right = np.rint(scale * (box.top + box.height, box.left + box.width)).astype(int).tolist()
    return Box(top, left, max(1, bottom - top), max(1, right - left))
