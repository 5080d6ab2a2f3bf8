"""The metrics, for one structure in one volume or slice."""

import math
from dataclasses import dataclass, fields

import numpy as np

from nextslice.arrays import Array, Floats


@dataclass(frozen=True)
class Metrics:
    """How well a predicted mask matches the true one.

    NaN where a metric is not defined. Distances are in millimetres, and need both masks to hold something.
    """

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
    # Importing MONAI takes ten seconds, which a report or a process that only hands out jobs need not spend.
    import torch
    from monai.metrics import compute_confusion_matrix_metric

    # Counted here, as MONAI would count in single precision, on floating-point copies of the masks.
    overlap, n_predicted, n_true = (int(np.count_nonzero(mask)) for mask in (predicted & true, predicted, true))
    total = n_predicted + n_true
    counts = [overlap, n_predicted - overlap, true.size - total + overlap, n_true - overlap]
    confusion = torch.tensor([counts], dtype=torch.float64)
    dice, precision, sensitivity = (
        compute_confusion_matrix_metric(name, confusion).item() for name in ("f1 score", "precision", "sensitivity")
    )
    overlaps = (dice, precision, sensitivity, 1 - abs(n_predicted - n_true) / total if total else math.nan)
    if spacing_mm is None or not (n_predicted and n_true):
        return Metrics(*overlaps)

    outward, inward = border_distances(predicted, true, spacing_mm)
    return Metrics(
        *overlaps,
        mean_surface_distance=float(np.concatenate([outward, inward]).mean()),
        average_hausdorff=float(outward.mean() + inward.mean()) / 2,
        hd95=hd95(outward, inward),
    )


def border_distances(predicted: Array, true: Array, spacing: Floats) -> tuple[Floats, Floats]:
    """Return how far each border voxel of either mask is from the other's border: infinite if that is empty."""
    import torch
    from monai.metrics.utils import get_edge_surface_distance

    if not (predicted.any() and true.any()):
        sizes = [len(border_distances(mask, mask, spacing)[0]) if mask.any() else 0 for mask in (predicted, true)]
        return np.full(sizes[0], np.inf), np.full(sizes[1], np.inf)
    # An axis of one voxel is no dimension: eroding along it would make every pixel a border.
    steps = [float(step) for step, length in zip(spacing, true.shape, strict=True) if length > 1]
    masks = [torch.from_numpy(np.ascontiguousarray(mask.squeeze())) for mask in (predicted, true)]
    _, (outward, inward), _ = get_edge_surface_distance(*masks, spacing=steps, symmetric=True)
    return np.asarray(outward, np.float64), np.asarray(inward, np.float64)


def hd95(outward: Floats, inward: Floats) -> float:
    """Return the larger 95th percentile of the two `border_distances`, leaving out those that are infinite."""
    finite = [each[np.isfinite(each)] for each in (outward, inward)]
    return float(max(np.percentile(each, 95) for each in finite)) if all(map(len, finite)) else math.nan


def surface_dice(outward: Floats, inward: Floats, *, tolerance: float) -> float:
    """Return the share of both borders that lies within `tolerance` of the other, from their `border_distances`."""
    both = np.concatenate([outward, inward])
    return float(np.mean(both <= tolerance * (1 + 1e-6))) if len(both) else math.nan  # MONAI rounds to float32


def warm_up() -> None:
    """Import MONAI now, so that the first evaluation's timing does not include it."""
    compare(np.ones(1, bool), np.ones(1, bool), None)
