"""BADGE (Ash et al. 2020): k-means++ seeding on each slice's last-layer gradient."""

import numpy as np
from numpy.random import Generator

from nextslice.strategies.base import Choice, Pool, Strategy
from nextslice.strategies.steps import distances_to


@Strategy.needing("gradient")
def badge(pool: Pool, *, count: int, rng: Generator) -> list[Choice]:
    """Slices that would change the model most, each in a different way."""
    gradients = pool["gradient"].astype(np.float64)
    rows = [int(np.linalg.norm(gradients, axis=1).argmax())]
    weights = np.full(pool.size, np.inf)
    while len(rows) < count:
        weights = np.minimum(weights, distances_to(gradients, gradients[rows[-1]]) ** 2)
        chances = weights if weights.any() else np.isin(np.arange(pool.size), rows, invert=True)
        rows.append(int(rng.choice(pool.size, p=chances / chances.sum())))
    return [Choice(row, "It would teach the model something that the other chosen slices would not.") for row in rows]
