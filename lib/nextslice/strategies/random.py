"""Random selection, the baseline that every other strategy is compared with."""

from numpy.random import Generator

from nextslice.strategies.base import Choice, Pool, Strategy
from nextslice.strategies.steps import at_random


@Strategy.needing()
def random(pool: Pool, *, count: int, rng: Generator) -> list[Choice]:
    """Any unlabelled slice, at random."""
    return [Choice(row, "Chosen at random.") for row in at_random(pool.size, count, rng)]
