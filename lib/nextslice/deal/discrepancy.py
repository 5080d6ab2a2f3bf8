"""The coarse and fine decoders: DEAL's second and third training steps.

The paper's equations were not at hand, so both objectives are reconstructed from its prose. Neither step
touches the encoder or the standard decoder, so they run only in rounds whose scores need them.
"""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import torch
from numpy.random import Generator
from torch import Tensor, nn

from nextslice.deal.frames import COARSE, FINE, Frame
from nextslice.model.inference.model import ModelCard
from nextslice.model.networks import weights
from nextslice.model.networks.base import Network
from nextslice.model.networks.convnext import ConvNeXtUNet
from nextslice.model.networks.devices import Progress, fitting_memory, mixed_precision
from nextslice.model.networks.resunet import ResUNet
from nextslice.model.training.examples import Batch, Example
from nextslice.model.training.losses import LOSSES
from nextslice.model.training.recipes import Recipe

LEARNING_RATE = 1e-3
Separable = ResUNet | ConvNeXtUNet
"""The networks whose `encode` and `decoder` can be run apart."""


def separable(network: Network) -> Separable:
    assert isinstance(network, Separable)
    return network


class Decoders(nn.Module):
    """The coarse and the fine decoder, which begin as copies of the standard one."""

    def __init__(self, segmenter: Separable) -> None:
        super().__init__()
        self.coarse, self.fine = (copy.deepcopy(segmenter.decoder).requires_grad_(True) for _ in range(2))
        # Batch statistics stay those of the standard decoder, so that only the labels set the three apart.
        self.eval()

    @classmethod
    def load(cls, path: Path, segmenter: Separable) -> Self:
        decoders = cls(segmenter)
        weights.fill(decoders, weights.read(path, ModelCard)[1])
        return decoders

    def forward(self, skips: Sequence[Tensor], size: Sequence[int]) -> tuple[Tensor, Tensor]:
        with mixed_precision(skips[0].device, enabled=torch.is_grad_enabled()):
            return self.coarse(skips, size).logits.float(), self.fine(skips, size).logits.float()


def foreground(logits: Tensor) -> Tensor:
    """Return the target's probability from (B, 2, H, W) logits."""
    return logits[:, 1].sigmoid()


def train_decoders(
    segmenter: Separable, frames: Sequence[Frame], recipe: Recipe, *, steps: int, rng: Generator, progress: Progress
) -> Decoders:
    """Train the two decoders on a segmenter that is `for_inference`. Each batch is encoded once for both steps."""
    segmentation_loss, device = LOSSES[recipe.loss], segmenter.device

    def attempt(batch_size: int) -> Decoders:
        decoders = Decoders(segmenter)
        optimiser = torch.optim.Adam(decoders.parameters(), LEARNING_RATE, fused=True)

        def descend(loss: Tensor) -> None:
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()

        for step, rows in enumerate(rng.integers(len(frames), size=(steps, batch_size))):
            wide, narrow = (
                Batch.of([Example(frames[r].image, frames[r].label(level)) for r in rows], classes=1, device=device)
                for level in (COARSE, FINE)
            )
            size = wide.images.shape[-2:]
            with torch.no_grad():
                skips = segmenter.encode(wide.images)
                standard = foreground(segmenter.decoder(skips, size).logits)

            coarse, fine = decoders(skips, size)
            apart = _distance(foreground(coarse), foreground(fine))
            descend(segmentation_loss(coarse, wide) + segmentation_loss(fine, narrow) - apart)

            coarse, fine = decoders(skips, size)
            descend(_distance(foreground(coarse), standard) + _distance(foreground(fine), standard))
            progress(step + 1, steps)
        return decoders

    return fitting_memory(attempt, recipe.slices_per_step)


def _distance(first: Tensor, second: Tensor) -> Tensor:
    return (first - second).abs().mean()
