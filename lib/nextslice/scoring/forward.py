"""The forward pass. Each batch is reduced at once, so memory grows with slices, not with their features."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nextslice.arrays import Array
from nextslice.inference.plan import Box
from nextslice.networks.base import Network, Output
from nextslice.networks.devices import fitting_memory, prediction_batch
from nextslice.scoring.sketch import sketch
from nextslice.training.examples import stacked
from nextslice.training.trainer import Progress


@dataclass
class BatchOutput:
    """What the network made of one batch. Parts that several measures share are computed once."""

    output: Output
    boxes: Sequence[Box]

    @cached_property
    def log_p(self) -> Tensor:
        return self.output.logits.log_softmax(dim=1)

    @cached_property
    def p(self) -> Tensor:
        return self.log_p.exp()

    @cached_property
    def pixel_entropy(self) -> Tensor:
        return -(self.p * self.log_p).sum(dim=1)

    @property
    def areas(self) -> Tensor:
        return self.log_p.new_tensor([[box.height * box.width] for box in self.boxes])

    def total(self, maps: Tensor) -> Tensor:
        """Sum over each slice's own pixels, so that padding adds nothing."""
        return torch.stack([box.crop(one).sum(dim=(-2, -1)) for box, one in zip(self.boxes, maps, strict=True)])


def _class_entropy(batch_output: BatchOutput) -> Tensor:
    """The mean entropy, then for each class the mean of its probability times the entropy."""
    weights = torch.cat([torch.ones_like(batch_output.p[:, :1]), batch_output.p[:, 1:]], dim=1)
    return batch_output.total(weights * batch_output.pixel_entropy[:, None]) / batch_output.areas


def _gradient(batch_output: BatchOutput) -> Tensor:
    """The cross-entropy's gradient for the last layer's weights, were the prediction the label."""
    error = batch_output.p.scatter_add(
        1, batch_output.p.max(dim=1, keepdim=True).indices, torch.full_like(batch_output.p[:, :1], -1)
    )
    gradients = [
        torch.einsum("khw,chw->kc", box.crop(errors), box.crop(features).float()).flatten()
        for box, errors, features in zip(batch_output.boxes, error, batch_output.output.last, strict=True)
    ]
    return torch.stack(gradients) / batch_output.areas


def _doubt(batch_output: BatchOutput) -> Tensor:
    """The bottleneck's features, averaged over the places where the network is unsure."""
    features = batch_output.output.bottleneck.float()
    inside = torch.zeros_like(batch_output.pixel_entropy)
    for box, one in zip(batch_output.boxes, inside, strict=True):
        box.crop(one).fill_(1)
    height, width = features.shape[-2:]
    weights = functional.adaptive_avg_pool2d((batch_output.pixel_entropy + 1e-12) * inside, (height, width))
    return torch.einsum("bhw,bchw->bc", weights / weights.sum(dim=(1, 2), keepdim=True), features)


MEASURES: dict[str, Callable[[BatchOutput], Tensor]] = {
    "entropy": lambda batch_output: batch_output.total(batch_output.pixel_entropy),
    "class_entropy": _class_entropy,
    "doubt": _doubt,
    "area": lambda batch_output: batch_output.total(batch_output.p[:, 1:]),
    "variance": lambda batch_output: batch_output.total(batch_output.p[:, 1:] * (1 - batch_output.p[:, 1:])),
    "gradient": _gradient,
    "sketch": lambda batch_output: sketch(batch_output.output.bottleneck.float()).half(),
}


@torch.inference_mode()
def measure(
    network: Network, images: Sequence[Array], boxes: Sequence[Box], names: Collection[str], progress: Progress
) -> dict[str, Array]:
    """One row a slice for each named measure. `network` should be tuned, and there must be a slice."""

    def attempt(batch_size: int) -> dict[str, Array]:
        arrays: dict[str, Array] = {}
        for first in range(0, len(images), batch_size):
            rows = slice(first, first + batch_size)
            batch = stacked(images[rows], network.device)
            batch_output = BatchOutput(network.mixed(batch), boxes[rows])
            for name in names:
                values = MEASURES[name](batch_output).cpu().numpy()
                if name not in arrays:
                    arrays[name] = np.empty((len(images), *values.shape[1:]), values.dtype)
                arrays[name][rows] = values
            progress(min(rows.stop, len(images)), len(images))
        return arrays

    return fitting_memory(attempt, prediction_batch(images[0].shape[-2:], network.device))
