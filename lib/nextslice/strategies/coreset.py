"""Core-set selection (Sener and Savarese 2018): greedy k-centre, here on the images' pixels."""

import numpy as np
from numpy.random import Generator

from nextslice.strategies.base import Choice, Pool, Strategy
from nextslice.strategies.steps import distances_to


@Strategy.needing("pixels", "pixel_distance")
def coreset(pool: Pool, *, count: int, rng: Generator) -> list[Choice]:
    """The slices that look least like any labelled one."""
    points, gaps = pool["pixels"].astype(np.float32), pool["pixel_distance"].astype(np.float32)
    for chosen_earlier in pool.labelled["pixels"]:
        gaps = np.minimum(gaps, distances_to(points, chosen_earlier))
    choices = []
    for _ in range(count):
        row = int(gaps.argmax())
        choices.append(Choice(row, "The slice that looks least like any labelled one."))
        gaps = np.minimum(gaps, distances_to(points, points[row]))
        gaps[row] = -1
    return choices
