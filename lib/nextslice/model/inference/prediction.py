"""From an image's slices to their logits and masks, on the image's own grid.

An exported bundle carries a copy of this file and of its imports, so they use only NumPy, torch and nibabel.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from nextslice.arrays import Array, Mask
from nextslice.images.intensity import Intensity
from nextslice.images.slicing import Slicing
from nextslice.model.inference.forward import run_network
from nextslice.model.inference.plan import Plan
from nextslice.model.networks.devices import CPU, prediction_batch, to_device

BLEND_SIGMA = 1.5
"""In pixels of the network's grid."""
MAX_BLEND = 0.24
"""Below a quarter, so that a finding on one slice alone survives if the model is sure of it."""
NEVER = -1e4
"""The logit of a class that must not be predicted."""


@dataclass(frozen=True)
class Scan:
    """An image's (C, X, Y, Z) voxels, with how they are sliced. The voxels may be memory-mapped."""

    voxels: Array
    slicing: Slicing
    intensity: Sequence[Intensity] | None = None
    """Each channel's own range, if it has been measured already."""

    def __len__(self) -> int:
        return self.voxels.shape[1 + self.slicing.axis]


class NetworkInputs:
    """Slices `first` to `stop` of a scan, brought to a plan's grid a few at a time."""

    def __init__(
        self, plan: Plan, scan: Scan, first: int = 0, stop: int | None = None, device: torch.device = CPU
    ) -> None:
        self.box, self._device = plan.box(scan.slicing), device
        self._plan, self._slices = plan, scan.slicing.stack(scan.voxels)[first:stop]
        self._intensity = plan.intensity or scan.intensity or [Intensity.of(channel) for channel in scan.voxels]

    def __len__(self) -> int:
        return len(self._slices)

    def __getitem__(self, rows: slice) -> Tensor:
        return self._plan.prepare(self._slices[rows], self._intensity, self.box, self._device)


@dataclass(frozen=True)
class Segmenter:
    """A network that is ready for inference, with all that turns its output into masks.

    Args:
        network: Gives (B, 1 + K, H, W) logits, alone or as the first item of a tuple.
        values: The mask's value for each of the network's K classes. A class with the value 0 is never predicted.
        blends_slices: Whether each slice's probabilities are mixed with its neighbours'.
    """

    network: nn.Module
    plan: Plan
    values: Sequence[int]
    blends_slices: bool = False

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    def logits(self, scan: Scan, first: int = 0, stop: int | None = None) -> Iterator[Tensor]:
        """Yield (1 + K, h, w) for each slice from `first` to `stop`, at the network's resolution."""
        weight, stop = self.neighbour_weight(scan.slicing), len(scan) if stop is None else stop
        start, end = (max(0, first - 1), stop + 1) if weight else (first, stop)
        window = self.plan.box(scan.slicing).window(self.plan.size)
        plan = replace(self.plan, size=(window.height, window.width))
        inputs = NetworkInputs(plan, scan, start, end, self.device)
        banned = [number for number, value in enumerate(self.values, 1) if not value]

        def cropped(output: Tensor | tuple[Tensor, ...], rows: slice) -> Tensor:
            logits = inputs.box.crop(output[0] if isinstance(output, tuple) else output)
            for number in banned:
                logits[:, number] = NEVER
            return logits

        batches = run_network(self.network, inputs, plan.size, cropped)
        return islice(blended(batches, weight), first - start, stop - start)

    def masks(self, scan: Scan, first: int = 0, stop: int | None = None) -> Iterator[Mask]:
        """Yield each slice's mask, turned as `Slicing.stack` has it."""
        return self._masks(scan, self.logits(scan, first, stop))

    def _masks(self, scan: Scan, logits: Iterator[Tensor]) -> Iterator[Mask]:
        """Logits are interpolated rather than classes, which keeps contours smooth."""
        table = to_device(torch.tensor([0, *self.values], dtype=torch.uint8), self.device)
        # A GPU is waited for once a batch, rather than once a slice.
        count = prediction_batch(scan.slicing.shape, self.device)
        while some := list(islice(logits, count)):
            batch = torch.stack(some)
            if batch.is_cpu and not (batch[:, 1:] > batch[:, :1]).any():  # no interpolated pixel can be foreground
                yield from np.zeros((len(batch), *scan.slicing.shape), np.uint8)
            else:
                yield from table[restored(batch, scan.slicing).max(dim=1).indices].cpu().numpy()

    def mask(self, scan: Scan, logits: Iterator[Tensor] | None = None) -> Mask:
        """Return the whole scan's mask, with the file's own axes. `logits` are its own, if the caller has them."""
        mask = np.zeros(scan.voxels.shape[1:], np.uint8, order="F")
        for plane, predicted in zip(
            scan.slicing.stack(mask), self._masks(scan, logits or self.logits(scan)), strict=True
        ):
            plane[:] = predicted
        return mask

    def neighbour_weight(self, slicing: Slicing) -> float:
        """Return what each of a slice's two neighbours adds to its probabilities. It fades with their distance."""
        pixels_apart = slicing.step_mm / max(self.plan.spacing_mm)
        nearness = math.exp(-((pixels_apart / BLEND_SIGMA) ** 2) / 2)
        return min(MAX_BLEND, nearness / (1 + 2 * nearness)) if self.blends_slices else 0.0


def restored(maps: Tensor, slicing: Slicing) -> Tensor:
    """Interpolate (B, C, h, w) maps from the network's resolution to the slice's own."""
    return functional.interpolate(maps, slicing.shape, mode="bilinear")


def blended(batches: Iterable[Tensor], weight: float) -> Iterator[Tensor]:
    """Yield each slice's logits, (1 + K, H, W), once its probabilities are mixed with its neighbours'."""
    if not weight:
        yield from chain.from_iterable(batches)
        return
    last: Tensor | None = None
    for batch in batches:
        p = batch.softmax(dim=1)
        p = torch.cat([p[:1] if last is None else last, p])
        yield from _mixed(p, weight)
        last = p[-2:]
    if last is not None:
        yield from _mixed(torch.cat([last, last[1:]]), weight)


def _mixed(p: Tensor, weight: float) -> Tensor:
    """The logits of all slices but the first and the last, which are only neighbours."""
    return p[1:-1].lerp((p[:-2] + p[2:]) / 2, 2 * weight).clamp(min=1e-12).log()
