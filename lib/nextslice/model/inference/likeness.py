"""How much a scan looks like a study's scans, judged by a few statistics of what the network is given."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nextslice.arrays import Floats
from nextslice.images.slicing import Slicing
from nextslice.model.inference.plan import Plan

SLICES = 8
SIDE = 64
LAYOUT_SIDE = 6
SCALES = 4
PERCENTILES = (2, 10, 30, 50, 70, 90, 98)
USUAL_SHARE = 0.9
LEAST_USUAL = {"size": 0.2, "values": 0.1, "texture": 0.1, "layout": 0.1, "colour": 0.03}
"""Scans count as at least this far apart, so that a study of near copies does not find every new scan strange."""

Traits = dict[str, list[float]]
"""A scan's statistics, under the names in `LEAST_USUAL`."""


def described_slices(count: int) -> list[int]:
    """Return the numbers of the evenly spaced slices that stand for a scan."""
    return np.unique((np.arange(SLICES) + 0.5) * count // SLICES).astype(int).tolist()


def traits_of(prepared: Tensor, plan: Plan, slicing: Slicing) -> Traits:
    """Describe a scan by its `described_slices`, given as (N, C, H, W) on the plan's grid."""
    box = plan.box(slicing)
    inside = box.crop(prepared).float()
    small = functional.interpolate(inside, (SIDE, SIDE), mode="bilinear", antialias=True)
    by_channel = small.transpose(0, 1).flatten(1).numpy()
    values = np.percentile(by_channel, PERCENTILES, axis=1)
    spread = small.std() + 1e-3
    layout = functional.adaptive_avg_pool2d((small - small.mean()) / spread, LAYOUT_SIDE).mean(dim=0)
    found = {
        "size": np.log([box.height, box.width]),
        "values": values,
        "texture": _log_detail(small / spread),
        "layout": layout.numpy(),
        "colour": np.percentile(by_channel - by_channel.mean(axis=0), PERCENTILES, axis=1),
    }
    return {name: each.astype(float).ravel().round(2).tolist() for name, each in found.items()}


def _log_detail(images: Tensor) -> Floats:
    """How strongly neighbouring pixels differ, for each channel and direction, at each halving of the resolution."""
    strengths = []
    for _ in range(SCALES):
        strengths += [images.diff(dim=axis).abs().mean(dim=(0, 2, 3)) for axis in (2, 3)]
        images = functional.avg_pool2d(images, 2)
    return (torch.stack(strengths) + 0.01).log().numpy()


@dataclass(frozen=True)
class Likeness:
    """A study's scans, and how far one of them usually is from the most similar other."""

    scans: dict[str, Floats]
    usual: dict[str, float]

    @classmethod
    def of(cls, scans: Sequence[Traits]) -> Self:
        tables = {name: np.array([each[name] for each in scans]) for name in LEAST_USUAL}
        usual = {}
        for name, table in tables.items():
            measured = _usual_distance(table) if len(table) > 1 else 0.0
            # A few scans show only a part of how their kind varies.
            usual[name] = max(measured, LEAST_USUAL[name]) * (1 + 2 / len(table))
        return cls(tables, usual)

    def strangeness(self, traits: Traits) -> dict[str, float]:
        """Return how far a scan is from the most similar one, as a multiple of the usual, for each statistic."""
        return {name: _nearest(table, np.array(traits[name])) / self.usual[name] for name, table in self.scans.items()}


def _usual_distance(table: Floats) -> float:
    nearest = [_nearest(np.delete(table, row, axis=0), table[row]) for row in range(len(table))]
    return float(np.quantile(nearest, USUAL_SHARE))


def _nearest(table: Floats, row: Floats) -> float:
    return float(np.sqrt(((table - row) ** 2).mean(axis=1).min()))
