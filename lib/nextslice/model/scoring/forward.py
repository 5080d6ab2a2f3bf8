"""The forward pass. Each batch is reduced at once, so memory grows with slices, not with their features."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nextslice.arrays import Array
from nextslice.model.inference.forward import run_network
from nextslice.model.inference.plan import Box, by_window
from nextslice.model.networks.base import Network, Output
from nextslice.model.networks.devices import Progress, to_device
from nextslice.model.scoring.sketch import sketch
from nextslice.strategies.effort import PIXELS_A_SECOND, USUAL_SIDE, Effort

REDRAWN = 0.5
"""The share of its outline that a slice which the model is unsure of is taken to need redrawing."""
MIN_SIDE = 128
BATCHES_A_WAIT = {"cpu": 1, "cuda": 16}


@dataclass
class BatchOutput:
    """What the network made of one batch. Parts that several measures share are computed once."""

    output: Output
    boxes: Sequence[Box]

    @cached_property
    def log_p(self) -> Tensor:
        return self.output.logits.float().log_softmax(dim=1)

    @cached_property
    def p(self) -> Tensor:
        return self.log_p.exp()

    @cached_property
    def pixel_entropy(self) -> Tensor:
        return -(self.p * self.log_p).sum(dim=1)

    @cached_property
    def inside(self) -> Tensor:
        """(B, H, W): 1 on each slice's own pixels, and 0 on the padding."""
        inside = torch.zeros_like(self.pixel_entropy)
        for box, rows in self._runs:
            box.crop(inside[rows]).fill_(1)
        return inside

    @property
    def areas(self) -> Tensor:
        return self.inside.sum(dim=(1, 2))[:, None]

    def total(self, maps: Tensor) -> Tensor:
        """Sum over each slice's own pixels, so that padding adds nothing."""
        return torch.cat([box.crop(maps[rows]).sum(dim=(-2, -1)) for box, rows in self._runs])

    @cached_property
    def _runs(self) -> list[tuple[Box, slice]]:
        """Neighbouring slices mostly share their box, and are then reduced in one step."""
        starts = [row for row, box in enumerate(self.boxes) if not row or box != self.boxes[row - 1]]
        return [(self.boxes[start], slice(start, stop)) for start, stop in pairwise([*starts, len(self.boxes)])]


def _class_entropy(batch: BatchOutput) -> Tensor:
    """The mean entropy, then for each class the mean of its probability times the entropy."""
    weights = torch.cat([torch.ones_like(batch.p[:, :1]), batch.p[:, 1:]], dim=1)
    return batch.total(weights * batch.pixel_entropy[:, None]) / batch.areas


def _gradient(batch: BatchOutput) -> Tensor:
    """The cross-entropy's gradient for the last layer's weights, were the prediction the label."""
    error = batch.p.scatter_add(1, batch.p.max(dim=1, keepdim=True).indices, torch.full_like(batch.p[:, :1], -1))
    if (last := batch.output.last).shape[2:] != error.shape[2:]:
        last = functional.interpolate(last, error.shape[2:], mode="bilinear")
    gradients = [
        torch.einsum("khw,chw->kc", box.crop(errors), box.crop(features).float()).flatten()
        for box, errors, features in zip(batch.boxes, error, last, strict=True)
    ]
    return torch.stack(gradients) / batch.areas


def _doubt(batch: BatchOutput) -> Tensor:
    """The bottleneck's features, averaged over the places where the network is unsure."""
    features = batch.output.bottleneck.float()
    height, width = features.shape[-2:]
    weights = functional.adaptive_avg_pool2d((batch.pixel_entropy + 1e-12) * batch.inside, (height, width))
    return torch.einsum("bhw,bchw->bc", weights / weights.sum(dim=(1, 2), keepdim=True), features)


def _cost(batch: BatchOutput) -> Tensor:
    """The seconds that a slice is likely to take, going by the length of its predicted outlines."""
    p, sides = batch.p[:, 1:], [max(box.height, box.width) for box in batch.boxes]
    slopes = torch.hypot(p.diff(dim=2, append=p[:, :, -1:]), p.diff(dim=3, append=p[..., -1:]))
    scale = to_device(torch.tensor(USUAL_SIDE / np.maximum(sides, MIN_SIDE), dtype=torch.float32), p.device)
    return Effort(slices=1).seconds + batch.total(slopes).sum(dim=1) * scale * (REDRAWN / PIXELS_A_SECOND)


MEASURES: dict[str, Callable[[BatchOutput], Tensor]] = {
    "entropy": lambda batch: batch.total(batch.pixel_entropy),
    "class_entropy": _class_entropy,
    "doubt": _doubt,
    "cost": _cost,
    "area": lambda batch: batch.total(batch.p[:, 1:]),
    "predicted": lambda batch: batch.total((batch.p[:, 1:] > 0.5).float()),
    "variance": lambda batch: batch.total(batch.p[:, 1:] * (1 - batch.p[:, 1:])),
    "gradient": _gradient,
    "sketch": lambda batch: sketch(batch.output.bottleneck.float()).half(),
}


def measure(
    network: Network,
    images: Sequence[Array],
    boxes: Sequence[Box],
    names: Collection[str],
    progress: Progress | None = None,
) -> dict[str, Array]:
    """Return one row a slice for each named measure. There must be a slice, and `network` be `for_inference`."""
    arrays: dict[str, Array] = {}

    done = 0
    for window, rows in by_window(boxes, images[0].shape[-2:]).items():
        inside = [boxes[row].within(window) for row in rows]
        batches = _batches(network, [window.crop(images[row]) for row in rows], inside, names)
        first = 0
        for count, found in batches:
            for name, values in found.items():
                if name not in arrays:
                    arrays[name] = np.empty((len(images), *values.shape[1:]), values.dtype)
                arrays[name][rows[first : first + count]] = values
            first, done = first + count, done + count
            if progress:
                progress(done, len(images))
    return arrays


def _batches(
    network: Network, images: Sequence[Array], boxes: Sequence[Box], names: Collection[str]
) -> Iterator[tuple[int, dict[str, Array]]]:
    """Yield a number of slices, and their measures. Until a GPU is waited for, the CPU gathers the next batches."""

    def measured(output: Output, rows: slice) -> tuple[int, dict[str, Tensor]]:
        batch = BatchOutput(output, boxes[rows])
        return len(batch.boxes), {name: MEASURES[name](batch) for name in names}

    batches = run_network(network, images, images[0].shape[-2:], measured, mixed=True)
    while some := list(islice(batches, BATCHES_A_WAIT[network.device.type])):
        joined = {name: torch.cat([found[name] for _, found in some]).cpu().numpy() for name in names}
        yield sum(count for count, _ in some), joined
