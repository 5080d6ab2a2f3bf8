"""Stochastic batches (Gaillochet et al. 2023)."""

from numpy.random import Generator

from nextslice.strategies.base import Choice, Pool, Strategy


@Strategy.needing("entropy")
def stochastic_batches(pool: Pool, *, count: int, rng: Generator) -> list[Choice]:
    """Of many random batches, the one that the model is least sure of."""
    batches = rng.permutation(pool.size)[: pool.size // count * count].reshape(-1, count)
    best = batches[pool["entropy"][batches].mean(axis=1).argmax()]
    return [Choice(row, "Part of the random set of slices that the model is least sure of.") for row in best]
