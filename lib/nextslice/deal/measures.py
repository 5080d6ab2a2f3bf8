"""One pass over the frames. Each is encoded once for all three decoders, and reduced to a few numbers at once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from nextslice.arrays import Floats
from nextslice.deal.discrepancy import Decoders, Separable, foreground
from nextslice.deal.frames import LEVELS, STANDARD, Frame
from nextslice.model.inference.forward import run_network
from nextslice.model.networks.devices import Progress
from nextslice.model.training.examples import stacked_targets


@dataclass(frozen=True)
class Measures:
    """One row a frame. Columns of three run coarse, standard, fine."""

    entropy: Floats
    """Se: the mean of −p log p, for the standard decoder's foreground."""
    between: Floats
    """The Dice distances coarse to standard, standard to fine, and fine to coarse."""
    to_label: Floats
    """Each decoder's Dice distance to the frame's label of its own level."""
    area: Floats
    """The share of the frame that each decoder marks."""
    features: Floats
    """The encoder's deepest features, averaged over the frame."""


def dice_distance(first: Tensor, second: Tensor) -> Tensor:
    """1 − Dice over the last two axes. Two empty masks agree."""
    total = first.sum((-2, -1)) + second.sum((-2, -1))
    return (total - 2 * (first & second).sum((-2, -1))) / total.clamp(min=1)


class ThreeDecoders(nn.Module):
    """One encoder with the coarse, standard and fine decoders. Without `decoders`, all three are the standard one."""

    def __init__(self, segmenter: Separable, decoders: Decoders | None) -> None:
        super().__init__()
        self.segmenter, self.decoders = segmenter, decoders

    @torch.inference_mode()
    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return (B, 3, H, W) probabilities, and the deepest features."""
        skips, size = self.segmenter.encode(images), images.shape[-2:]
        standard = self.segmenter.decoder(skips, size).logits
        coarse, fine = self.decoders(skips, size) if self.decoders else (standard, standard)
        return torch.stack([foreground(logits) for logits in (coarse, standard, fine)], dim=1), skips[-1]


def measure(segmenter: Separable, decoders: Decoders | None, frames: Sequence[Frame], progress: Progress) -> Measures:
    """Compare each frame's three predictions with each other, and with its labels."""

    def reduced(output: tuple[Tensor, Tensor], rows: slice) -> list[Floats]:
        p, deepest = output
        levels = [stacked_targets([frame.label(level) for frame in frames[rows]], 1, p.device)[0] for level in LEVELS]
        marked, labels = p > 0.5, torch.stack([coverage[:, 1] > 0.5 for coverage in levels], dim=1)
        columns = (
            torch.special.entr(p[:, STANDARD]).mean((1, 2)),
            dice_distance(marked, marked.roll(-1, dims=1)),
            dice_distance(marked, labels),
            marked.float().mean((2, 3)),
            deepest.mean((2, 3)),
        )
        return [column.cpu().numpy() for column in columns]

    images = [frame.image for frame in frames]
    parts = run_network(ThreeDecoders(segmenter, decoders), images, images[0].shape[1:], reduced, progress=progress)
    return Measures(*map(np.concatenate, zip(*parts, strict=True)))
