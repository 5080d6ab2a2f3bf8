"""The paper's hybrids that take the most uncertain slices first, and then spread the batch."""

from numpy.random import Generator

from nextslice.arrays import Array
from nextslice.strategies.base import Choice, Pool, Strategy
from nextslice.strategies.reasons import least_sure
from nextslice.strategies.steps import cluster, highest, round_robin


@Strategy.needing("entropy", "umap")
def entropy_umap(pool: Pool, *, count: int, rng: Generator) -> list[Choice]:
    """The most uncertain slices, spread over the clusters of the whole pool's UMAP."""
    return _spread(pool, pool["umap"], count, rng)


@Strategy.needing("entropy", "pca")
def entropy_pca(pool: Pool, *, count: int, rng: Generator) -> list[Choice]:
    """The most uncertain slices, spread over the clusters of the whole pool's principal components."""
    return _spread(pool, pool["pca"], count, rng)


@Strategy.needing("entropy")
def entropy_random(pool: Pool, *, count: int, rng: Generator) -> list[Choice]:
    """At random among the most uncertain slices."""
    candidates = highest(pool["entropy"], pool.candidates_for(count))
    reason = f"{least_sure(len(candidates))}, chosen at random."
    return [Choice(row, reason) for row in rng.permutation(candidates)[:count]]


def _spread(pool: Pool, points: Array, count: int, rng: Generator) -> list[Choice]:
    candidates = highest(pool["entropy"], pool.candidates_for(count))
    clusters = cluster(points, count, pool.seed)
    groups = clusters.max() + 1
    rows = round_robin(rng.permutation(candidates), clusters, count, start=int(rng.integers(groups)))
    reason = f"{least_sure(len(candidates))}, chosen to give the batch variety."
    return [Choice(row, reason, clusters[row]) for row in rows]
