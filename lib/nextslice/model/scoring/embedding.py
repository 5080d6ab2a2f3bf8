"""Two-dimensional maps of the pool."""

import warnings

import numpy as np
import torch

from nextslice.arrays import Array, Floats
from nextslice.model.scoring.neighbours import nearest

NEIGHBOURS = 15
MIN_DIST = 0.1
EPOCHS = 200
MIN_UMAP_POINTS = 5
MAX_FITTED = 10_000
"""Finding neighbours takes time that grows with the square of this."""


def pca(features: Array, *, seed: int, device: torch.device) -> Floats:
    """Return the first two principal components; zeros where the features have fewer."""
    rows = torch.tensor(features, dtype=torch.float32, device=device)
    rows -= rows.mean(dim=0)
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.manual_seed(seed)
        axes = torch.svd_lowrank(rows, q=min(10, *rows.shape), niter=4)[2][:, :2]
    points = np.zeros((len(rows), 2), np.float32)
    points[:, : axes.shape[1]] = (rows @ axes).cpu().numpy()
    return points


def umap(features: Array, *, seed: int, device: torch.device) -> Floats:
    """Fit a UMAP with the paper's settings. Identical rows share one point.

    umap-learn would spread them apart, so that blank slices looked diverse. A large pool's map is fitted on
    a sample, and the other slices are placed among their neighbours in it.
    """
    if len(features) <= MAX_FITTED:
        return _fitted(features, seed, device)
    sample = np.sort(np.random.default_rng(seed).choice(len(features), MAX_FITTED, replace=False))
    fitted = _fitted(features[sample], seed, device)
    points = locate(features, features[sample], fitted, device)
    points[sample] = fitted
    return points


def _fitted(features: Array, seed: int, device: torch.device) -> Floats:
    first_of: dict[bytes, int] = {}
    firsts = [first_of.setdefault(row.tobytes(), index) for index, row in enumerate(features)]
    del first_of
    distinct, place_of = np.unique(firsts, return_inverse=True)
    features = features[distinct]
    start = pca(features, seed=seed, device=device)
    if len(features) < MIN_UMAP_POINTS:
        return start[place_of]

    from umap import UMAP

    from nextslice.model.scoring.umap_cache import cache_kernels

    cache_kernels()

    # A start from PCA cannot fail, as the spectral one does on small or disconnected graphs.
    # The jitter gives points on a line a second dimension.
    start = start / (np.abs(start).max() or 1) + np.random.default_rng(seed).normal(0, 1e-4, start.shape)
    indices, distances = nearest(features, features, min(NEIGHBOURS, len(features) - 1), device)
    distances[:, 0] = 0  # each point's own, which rounding leaves a little above
    threads = torch.get_num_threads()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="precomputed_knn")
        points: Floats = UMAP(
            n_neighbors=indices.shape[1],
            min_dist=MIN_DIST,
            n_epochs=EPOCHS,
            init=start.astype(np.float32),
            precomputed_knn=(indices.astype(np.int32), distances),
            force_approximation_algorithm=True,  # else it ignores the neighbours in a small pool
            random_state=seed,
            n_jobs=1,
        ).fit_transform(start)  # given neighbours and a start, it only counts these rows
    torch.set_num_threads(threads)  # a fit changes it
    return points[place_of]


def warm_up() -> None:
    """Load or compile UMAP's kernels, which a process's first fit would otherwise wait for."""
    umap(np.random.default_rng(0).normal(size=(64, 4)), seed=0, device=torch.device("cpu"))


def locate(features: Array, known: Array, points: Floats, device: torch.device) -> Floats:
    """Place new slices on a finished map, at the median of their nearest neighbours."""
    return np.median(points[nearest(features, known, 5, device)[0]], axis=1)
