"""Uncertainty sampling by Shannon entropy, summed over a slice's pixels."""

from numpy.random import Generator

from nextslice.strategies.base import Choice, Pool, Strategy
from nextslice.strategies.reasons import least_sure
from nextslice.strategies.steps import highest


@Strategy.needing("entropy")
def entropy(pool: Pool, *, count: int, rng: Generator) -> list[Choice]:
    """The slices that the model is least sure of."""
    return [
        Choice(row, f"{least_sure(rank)}, out of {pool.size:,} unlabelled.")
        for rank, row in enumerate(highest(pool["entropy"], count), 1)
    ]
