"""The seven metrics, for one structure in one volume or slice."""

import math
from dataclasses import dataclass, fields

import numpy as np
import torch
from monai.metrics.utils import get_edge_surface_distance

from nextslice.arrays import Array, Floats


@dataclass(frozen=True)
class Metrics:
    """NaN where a metric is not defined. Distances are in millimetres, and need both masks to hold something."""

    dice: float
    precision: float
    sensitivity: float
    volumetric_similarity: float
    mean_surface_distance: float = math.nan
    average_hausdorff: float = math.nan
    hd95: float = math.nan


NAMES = tuple(field.name for field in fields(Metrics))
DISTANCES = NAMES[4:]


def compare(predicted: Array, true: Array, spacing_mm: Floats | None) -> Metrics:
    """Compare two boolean masks. Without a spacing the distances are left out."""
    overlap, n_predicted, n_true = (int(np.count_nonzero(mask)) for mask in (predicted & true, predicted, true))
    total = n_predicted + n_true
    overlaps = (
        _ratio(2 * overlap, total),
        _ratio(overlap, n_predicted),
        _ratio(overlap, n_true),
        1 - _ratio(abs(n_predicted - n_true), total),
    )
    if spacing_mm is None or not (n_predicted and n_true):
        return Metrics(*overlaps)

    # An axis of one voxel is no dimension: eroding along it would make every pixel a border.
    spacing = [float(step) for step, length in zip(spacing_mm, true.shape, strict=True) if length > 1]
    masks = [torch.from_numpy(np.ascontiguousarray(mask.squeeze())) for mask in (predicted, true)]
    _, distances, _ = get_edge_surface_distance(*masks, spacing=spacing, symmetric=True)
    outward, inward = (np.asarray(one_way, np.float64) for one_way in distances)
    return Metrics(
        *overlaps,
        mean_surface_distance=float(np.concatenate([outward, inward]).mean()),
        average_hausdorff=float(outward.mean() + inward.mean()) / 2,
        hd95=float(max(np.percentile(outward, 95), np.percentile(inward, 95))),
    )


def _ratio(part: int, whole: int) -> float:
    return part / whole if whole else math.nan
