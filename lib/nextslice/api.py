"""Choosing what to label from your own arrays, with no server, study or file.

>>> picks = select(8, probabilities=p, features=f, labelled=[3, 17])
>>> [pick.index for pick in picks]
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from nextslice.arrays import Array
from nextslice.images.summary import THUMBNAIL_SIDE
from nextslice.model.inference.plan import Box
from nextslice.model.networks.base import Output
from nextslice.model.scoring.forward import MEASURES, BatchOutput
from nextslice.model.scoring.pool import EMBEDDINGS, measures_for
from nextslice.strategies import Pool
from nextslice.strategies.registry import DEFAULT_STRATEGY, STRATEGIES

__all__ = ["Pick", "select"]

SOURCES = {
    "entropy": {"probabilities"},
    "class_entropy": {"probabilities"},
    "cost": {"probabilities"},
    "doubt": {"probabilities", "features"},
    "sketch": {"features"},
    "umap": {"features"},
    "pca": {"features"},
    "thumbnails": {"images"},
    "off_centre": {"images"},
}
"""The arguments that each of a strategy's arrays is made from."""
PREFERRED = (DEFAULT_STRATEGY, "entropy", "pca", "typiclust")
CANDIDATES_PER_PICK = 4
VALUES_AT_ONCE = 2**22


@dataclass(frozen=True)
class Pick:
    """A slice to label, with a sentence that says why."""

    index: int
    """The slice's row in the arrays that were given."""
    reason: str


def select(
    count: int,
    *,
    probabilities: Array | None = None,
    features: Array | None = None,
    images: Array | None = None,
    labelled: Iterable[int] = (),
    strategy: str | None = None,
    seed: int = 0,
) -> list[Pick]:
    """Choose the `count` slices to label next, the most useful first, or all that are unlabelled if that is fewer.

    Each array has a row for every slice, labelled or not. Rows are read a few at a time, so it may be memory-mapped.

    Args:
        probabilities: (N, classes, H, W) from a softmax, background first; or (N, H, W) from a sigmoid.
        features: (N, channels, h, w) from a deep layer of the same network, or (N, channels).
        images: (N, H, W) or (N, channels, H, W), for choosing before there is a model.
        labelled: The indices that have labels. They are never chosen.
        strategy: A strategy's name. By default the best one that the arrays allow.
        seed: The same seed and arrays give the same picks.

    Raises:
        ValueError: Naming the argument that cannot be used.
    """
    given = {"probabilities": probabilities, "features": features, "images": images}
    own = {name: np.asarray(array) for name, array in given.items() if array is not None}
    size, chooser = _row_count(own), STRATEGIES[_strategy_name(strategy, set(own))]
    if count < 0:
        raise ValueError(f"count is {count}, and cannot be negative.")
    is_open = _unlabelled(labelled, size)
    if not (count and is_open.any()):
        return []

    arrays = _measured(own, size, chooser.needs)
    for name in chooser.needs & EMBEDDINGS.keys():
        arrays[name] = EMBEDDINGS[name](arrays["sketch"], seed=seed, device=torch.device("cpu"))
    open_part, labelled_part = ({name: a[rows] for name, a in arrays.items()} for rows in (is_open, ~is_open))
    indices = np.flatnonzero(is_open)
    pool = Pool(len(indices), open_part, labelled_part, CANDIDATES_PER_PICK, round=1, seed=seed)
    return [Pick(int(indices[c.row]), c.reason) for c in chooser(pool, count=count, rng=np.random.default_rng(seed))]


def _row_count(own: dict[str, Array]) -> int:
    if not own:
        raise ValueError("Give probabilities, features or images.")
    for name, array in own.items():
        if array.ndim not in (axes := (2, 4) if name == "features" else (3, 4)) or 0 in array.shape[1:]:
            raise ValueError(f"{name} has the shape {array.shape}, and needs {axes[0]} or {axes[1]} axes.")
    if len({len(array) for array in own.values()}) > 1:
        raise ValueError(" but ".join(f"{name} has {len(array)} rows" for name, array in own.items()) + ".")
    return len(next(iter(own.values())))


def _strategy_name(name: str | None, given: set[str]) -> str:
    needs = {
        known: set[str]().union(*(SOURCES[need] for need in strategy.needs))
        for known, strategy in STRATEGIES.items()
        if strategy.needs <= SOURCES.keys()
    }
    name = name or next(known for known in PREFERRED if needs[known] <= given)
    if name not in needs:
        raise ValueError(f"strategy is {name!r}. Choose from {', '.join(needs)}.")
    if missing := sorted(needs[name] - given):
        raise ValueError(f"The strategy {name} needs {' and '.join(missing)}.")
    return name


def _unlabelled(labelled: Iterable[int], size: int) -> Array:
    indices, is_open = np.array(list(labelled)), np.ones(size, bool)
    if indices.size:
        if indices.dtype.kind not in "iu" or indices.ndim > 1 or indices.min() < 0 or indices.max() >= size:
            raise ValueError(f"labelled must list indices from 0 to {size - 1}. For a mask, use np.flatnonzero.")
        is_open[indices] = False
    return is_open


@torch.inference_mode()
def _measured(own: dict[str, Array], size: int, needs: frozenset[str]) -> dict[str, Array]:
    names = measures_for(needs)
    step, parts = max(1, VALUES_AT_ONCE // max(array[0].size for array in own.values())), dict[str, list[Array]]()
    for first in range(0, size, step):
        rows = {name: _tensor(name, array[first : first + step]) for name, array in own.items()}
        nothing = torch.ones(min(step, size - first), 1, 1, 1)
        logits = _logits(rows.get("probabilities", nothing))
        seen = BatchOutput(
            Output(logits, rows.get("features", nothing), nothing), [Box(0, 0, *logits.shape[2:])] * len(logits)
        )
        found = {name: MEASURES[name](seen) for name in names}
        if "images" in rows:
            found["thumbnails"] = functional.adaptive_avg_pool2d(rows["images"], THUMBNAIL_SIDE).mean(dim=1).flatten(1)
            found["off_centre"] = torch.zeros(len(logits))
        for name, values in found.items():
            parts.setdefault(name, []).append(values.numpy())
    arrays = {name: np.concatenate(values) for name, values in parts.items()}
    if "sketch" in arrays and not np.isfinite(arrays["sketch"]).all():
        raise ValueError("features has values too large for half precision. Scale them down.")
    return arrays


def _tensor(name: str, rows: Array) -> torch.Tensor:
    """Convert rows of the argument `name` to a tensor of (N, channels, height, width)."""
    tensor = torch.from_numpy(np.array(rows, np.float32))
    if not tensor.isfinite().all():
        raise ValueError(f"{name} holds NaN or infinity.")
    if tensor.ndim == 2:
        return tensor[:, :, None, None]
    return tensor[:, None] if tensor.ndim == 3 else tensor


def _logits(p: torch.Tensor) -> torch.Tensor:
    p = torch.cat([1 - p, p], dim=1) if p.shape[1] == 1 else p
    if p.min() < -1e-3 or (p.sum(dim=1) - 1).abs().max() > 0.02:
        raise ValueError("probabilities must be from 0 to 1, and sum to 1 over the second axis. Are they logits?")
    return p.clamp(min=1e-12).log()
