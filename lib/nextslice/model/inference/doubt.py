"""How much of its own mask a model expects to have wrong."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from nextslice.arrays import Floats, Mask
from nextslice.model.inference.prediction import Scan, Segmenter

SURE = 0.01
"""A smaller chance counts as none, or the background's sheer size would decide."""
FEW_PIXELS = 10
"""Added to each structure's size, so that a speck in an empty image is no certain failure."""


@torch.inference_mode()
def pixel_counts(logits: Tensor) -> Tensor:
    """Return, for each class on one slice, the pixels that a model expects to have wrong, and those that it finds."""
    chances = logits.float().softmax(dim=0)[1:]
    wrong = torch.minimum(chances, 1 - chances)
    return torch.stack([(wrong * (wrong > SURE)).sum(dim=(1, 2)), (chances > 0.5).sum(dim=(1, 2))])


def expected_errors(counts: list[Tensor]) -> Floats:
    """Return each slice's part of the Dice that a model expects to lose, as a mean over the classes that it sees.

    Errors count against the size of their structure. Entropy for each voxel would mostly measure that size.
    """
    errors, sizes = torch.stack(counts, dim=1).cpu().numpy().astype(float)
    shares = errors / (2 * sizes.sum(axis=0) + errors.sum(axis=0) + FEW_PIXELS)
    return shares.sum(axis=1) / max(1, np.count_nonzero(errors.sum(axis=0)))


def mask_and_doubt(segmenter: Segmenter, scan: Scan) -> tuple[Mask, float]:
    """Return a scan's mask, and the Dice that the model expects to lose on it, from 0 to 1."""
    counts = []

    def counted() -> Iterator[Tensor]:
        for logits in segmenter.logits(scan):
            counts.append(pixel_counts(logits))
            yield logits

    mask = segmenter.mask(scan, counted())
    return mask, min(1.0, float(expected_errors(counts).sum()))
