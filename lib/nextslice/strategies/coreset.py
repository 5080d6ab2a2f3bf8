"""Core-set selection (Sener and Savarese 2018): greedy k-centre, here on the images' pixels."""

from numpy.random import Generator

from nextslice.strategies.base import Choice, Pool, Strategy
from nextslice.strategies.steps import furthest_first


@Strategy.needing("pixels", "pixel_distance")
def coreset(pool: Pool, *, count: int, rng: Generator) -> list[Choice]:
    """The slices that look least like any labelled one."""
    rows = furthest_first(pool["pixels"], pool.labelled["pixels"], pool["pixel_distance"], count)
    return [Choice(row, "The slice that looks least like any labelled one.") for row in rows]
