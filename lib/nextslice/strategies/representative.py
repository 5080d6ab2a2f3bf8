"""Choosing representative slices on a 2D map of the model's bottleneck features."""

import numpy as np
from numpy.random import Generator

from nextslice.arrays import Array
from nextslice.strategies.base import Choice, Pool, Strategy
from nextslice.strategies.reasons import typical
from nextslice.strategies.steps import central


@Strategy.needing("umap")
def umap(pool: Pool, *, count: int, rng: Generator) -> list[Choice]:
    """The central slice of each cluster on the pool's UMAP."""
    return centres(pool["umap"], count, pool.seed)


@Strategy.needing("pca")
def pca(pool: Pool, *, count: int, rng: Generator) -> list[Choice]:
    """The central slice of each cluster on the pool's first two principal components."""
    return centres(pool["pca"], count, pool.seed)


def centres(points: Array, count: int, seed: int) -> list[Choice]:
    """Cluster the points, and choose the one nearest each centre."""
    rows, clusters = central(points, count, seed)
    sizes = np.bincount(clusters)
    return [Choice(row, typical(sizes[clusters[row]]), clusters[row]) for row in rows]
