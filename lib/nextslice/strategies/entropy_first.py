"""The paper's hybrids that take the most uncertain slices first, and then spread the batch."""

from numpy.random import Generator

from nextslice.arrays import Array
from nextslice.strategies.base import Choice, Pool, Strategy
from nextslice.strategies.steps import cluster, highest, round_robin


@Strategy.needing("entropy", "umap")
def entropy_umap(pool: Pool, *, count: int, rng: Generator) -> list[Choice]:
    """The most uncertain slices, spread over the clusters of the whole pool's UMAP."""
    return _spread(pool, pool["umap"], count, rng)


def _spread(pool: Pool, points: Array, count: int, rng: Generator) -> list[Choice]:
    candidates = highest(pool["entropy"], pool.candidates_for(count))
    clusters = cluster(points, count, pool.seed)
    groups = clusters.max() + 1
    rows = round_robin(rng.permutation(candidates), clusters, count, start=int(rng.integers(groups)))
    reason = f"Among the {len(candidates)} most uncertain slices, for group {{}} of {groups} groups of similar ones."
    return [Choice(row, reason.format(clusters[row] + 1), clusters[row]) for row in rows]
