"""How a network's predictions compare with confirmed slices."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from nextslice.arrays import Floats
from nextslice.networks.base import Network
from nextslice.networks.devices import prediction_batch
from nextslice.training.examples import Batch, Example


class SegmentationCounts(NamedTuple):
    """Pixels of the network's grid, with a row for each slice and a column for each class that it answers for."""

    overlap: Floats
    predicted: Floats
    true: Floats
    wrong: Floats
    variance: Floats
    """The sum of p (1 − p): how wrong the network expects to be."""

    @property
    def dice(self) -> float | None:
        """Pooled over the slices, then averaged over the classes that occur in them, if any does."""
        overlap, predicted, true = (counts.sum(axis=0) for counts in self[:3])
        return float(np.mean(2 * overlap[true > 0] / (predicted + true)[true > 0])) if true.any() else None


@torch.inference_mode()
def segmentation_counts(network: Network, examples: Sequence[Example]) -> SegmentationCounts:
    network, classes = network.for_inference(), network.classes
    size = prediction_batch(examples[0].image.shape[-2:], network.device) if examples else 1
    parts = [torch.zeros(len(SegmentationCounts._fields), 0, classes)]
    for first in range(0, len(examples), size):
        batch = Batch.of(examples[first : first + size], classes=classes, device=network.device)
        p = network(batch.images).logits.softmax(dim=1)
        judged = batch.coverage.sum(dim=1, keepdim=True) * batch.answered[:, :, None, None]
        winner = torch.zeros_like(p).scatter(1, p.max(dim=1, keepdim=True).indices, 1)
        p, predicted, true = p[:, 1:], winner[:, 1:] * judged, batch.coverage[:, 1:]
        maps = [predicted * true, predicted, true, (predicted - true.round()).abs(), p * (1 - p) * judged]
        parts.append(torch.stack([one.sum((2, 3)) for one in maps]).cpu())
    return SegmentationCounts(*torch.cat(parts, dim=1).numpy())
