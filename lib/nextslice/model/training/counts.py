"""How a network's predictions compare with confirmed slices."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from nextslice.arrays import Floats
from nextslice.model.inference.forward import run_network
from nextslice.model.inference.plan import Box, by_window
from nextslice.model.networks.base import Network, Output
from nextslice.model.training.crops import cropped
from nextslice.model.training.examples import Example, known_only, stacked_targets


class SegmentationCounts(NamedTuple):
    """Counts of pixels on the network's grid, with a row for each slice and a column for each class."""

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

    @property
    def by_slice(self) -> Floats:
        """Each slice's Dice, pooled over its classes. It is 1 where there is nothing to find, and nothing is found."""
        return (2 * self.overlap.sum(axis=1) + 1) / ((self.predicted + self.true).sum(axis=1) + 1)


def segmentation_counts(network: Network, examples: Sequence[Example]) -> SegmentationCounts:
    """Compare a network's predictions with labels, wherever those are known."""
    counts = np.zeros((len(SegmentationCounts._fields), len(examples), network.classes), np.float32)
    if examples:
        network = network.for_inference()
        for window, rows in by_window([each.target.box for each in examples], examples[0].image.shape[1:]).items():
            counts[:, rows] = _counts(network, [examples[row] for row in rows], window)
    return SegmentationCounts(*counts)


def _counts(network: Network, examples: Sequence[Example], window: Box) -> Floats:
    def counted(output: Output, rows: slice) -> torch.Tensor:
        targets = [cropped(example, window).target for example in examples[rows]]
        coverage, known = stacked_targets(targets, network.classes, network.device)
        p = known_only(output.logits, coverage, known)[0].softmax(dim=1)
        judged = coverage.sum(dim=1, keepdim=True) * known
        winner = torch.zeros_like(p).scatter(1, p.max(dim=1, keepdim=True).indices, 1)
        p, predicted, true = p[:, 1:], winner[:, 1:] * judged, coverage[:, 1:] * known
        maps = [predicted * true, predicted, true, (predicted - true.round()).abs(), p * (1 - p) * judged]
        return torch.stack([one.sum((2, 3)) for one in maps]).cpu()

    images = [window.crop(example.image) for example in examples]
    return torch.cat(list(run_network(network, images, images[0].shape[1:], counted)), dim=1).numpy()
