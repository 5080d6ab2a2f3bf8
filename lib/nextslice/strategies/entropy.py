"""Uncertainty sampling by Shannon entropy, summed over a slice's pixels."""

from numpy.random import Generator

from nextslice.strategies.base import Choice, Pool, Strategy
from nextslice.strategies.steps import highest


@Strategy.needing("entropy")
def entropy(pool: Pool, *, count: int, rng: Generator) -> list[Choice]:
    """The slices that the model is least sure of."""
    return [
        Choice(row, f"Number {rank} of {pool.size:,} open slices in the model's uncertainty.")
        for rank, row in enumerate(highest(pool["entropy"], count), 1)
    ]
