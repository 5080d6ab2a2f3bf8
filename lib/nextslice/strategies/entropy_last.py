"""The paper's hybrids that take a varied set of candidates first, and then its most uncertain slices."""

from numpy.random import Generator

from nextslice.arrays import Indices
from nextslice.strategies.base import Choice, Pool, Strategy
from nextslice.strategies.reasons import least_sure
from nextslice.strategies.steps import at_random, central, highest


@Strategy.needing("entropy")
def random_entropy(pool: Pool, *, count: int, rng: Generator) -> list[Choice]:
    """The most uncertain slices of a random set."""
    return _most_uncertain(pool, at_random(pool.size, pool.candidates_for(count), rng), count, "random")


@Strategy.needing("entropy", "umap")
def umap_entropy(pool: Pool, *, count: int, rng: Generator) -> list[Choice]:
    """The most uncertain of the slices that are central to the clusters of the pool's UMAP."""
    return _most_uncertain(pool, central(pool["umap"], pool.candidates_for(count), pool.seed)[0], count, "typical")


@Strategy.needing("entropy", "pca")
def pca_entropy(pool: Pool, *, count: int, rng: Generator) -> list[Choice]:
    """The most uncertain of the slices that are central to the clusters of the pool's principal components."""
    return _most_uncertain(pool, central(pool["pca"], pool.candidates_for(count), pool.seed)[0], count, "typical")


def _most_uncertain(pool: Pool, candidates: Indices, count: int, kind: str) -> list[Choice]:
    return [
        Choice(row, f"{least_sure(rank)}, out of {len(candidates)} {kind} ones.")
        for rank, row in enumerate(candidates[highest(pool["entropy"][candidates], count)], 1)
    ]
