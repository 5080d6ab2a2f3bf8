"""One pass over the frames. Each is encoded once for all three decoders, and reduced to a few numbers at once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from nextslice.arrays import Floats
from nextslice.methods.deal.discrepancy import Decoders, foreground
from nextslice.methods.deal.frames import LEVELS, STANDARD, Frame
from nextslice.networks.devices import fitting_memory, prediction_batch
from nextslice.networks.resunet import ResUNet
from nextslice.training.examples import Batch, Example
from nextslice.training.trainer import Progress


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


@torch.inference_mode()
def predictions(segmenter: ResUNet, decoders: Decoders | None, images: Tensor) -> tuple[Tensor, Tensor]:
    """(B, 3, H, W) probabilities, and the deepest features. Without `decoders`, all three are the standard one."""
    skips, size = segmenter.encode(images), images.shape[-2:]
    standard = segmenter.decoder(skips, size).logits
    coarse, fine = decoders(skips, size) if decoders else (standard, standard)
    return torch.stack([foreground(logits) for logits in (coarse, standard, fine)], dim=1), skips[-1]


@torch.inference_mode()
def measure(segmenter: ResUNet, decoders: Decoders | None, frames: Sequence[Frame], progress: Progress) -> Measures:
    device = segmenter.device

    def attempt(batch_size: int) -> Measures:
        parts = []
        for first in range(0, len(frames), batch_size):
            some = frames[first : first + batch_size]
            batches = [
                Batch.of([Example(frame.image, frame.label(level)) for frame in some], classes=1, device=device)
                for level in LEVELS
            ]
            p, deepest = predictions(segmenter, decoders, batches[0].images)
            marked, labels = p > 0.5, torch.stack([batch.coverage[:, 1] > 0.5 for batch in batches], dim=1)
            columns = (
                torch.special.entr(p[:, STANDARD]).mean((1, 2)),
                dice_distance(marked, marked.roll(-1, dims=1)),
                dice_distance(marked, labels),
                marked.float().mean((2, 3)),
                deepest.mean((2, 3)),
            )
            parts.append([column.cpu().numpy() for column in columns])
            progress(first + len(some), len(frames))
        return Measures(*map(np.concatenate, zip(*parts, strict=True)))

    return fitting_memory(attempt, prediction_batch(frames[0].image.shape[1:], device))
