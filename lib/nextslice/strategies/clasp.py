"""ClaSP PE: class-stratified, scheduled, power-noised predictive entropy, for slices rather than patches."""

import numpy as np
from numpy.random import Generator

from nextslice.strategies.base import Choice, Pool, Strategy
from nextslice.strategies.steps import highest

LAST_BETA = 100
ROUNDS_TO_LAST_BETA = 5
CLASS_SHARE = 2 / 3


@Strategy.needing("class_entropy")
def clasp(pool: Pool, *, count: int, rng: Generator) -> list[Choice]:
    """Uncertain slices for each class in turn, with noise that fades over the first rounds."""
    beta = LAST_BETA ** np.clip((pool.round - 1) / (ROUNDS_TO_LAST_BETA - 1), 0, 1)
    scores = np.log(np.maximum(pool["class_entropy"], 1e-30)) + rng.gumbel(0, 1 / beta, pool["class_entropy"].shape)
    by_class = round(CLASS_SHARE * count)
    # The classes take turns in a random order, so that none always gets the odd slice.
    turns = np.resize(rng.permutation(np.arange(1, scores.shape[1])), by_class).tolist() + [0] * (count - by_class)
    choices = []
    for column in turns:
        row = highest(scores[:, column], 1)[0]
        scores[row] = -np.inf
        choices.append(
            Choice(row, f"The model is unsure of class {column} here." if column else "The model is unsure here.")
        )
    return choices
