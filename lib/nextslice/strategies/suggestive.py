"""Suggestive annotation (Yang et al. 2017).

Departure: uncertainty is one model's entropy, where the original takes the variance of an ensemble.
"""

import numpy as np
from numpy.random import Generator

from nextslice.strategies.base import Choice, Pool, Strategy
from nextslice.strategies.reasons import least_sure
from nextslice.strategies.steps import highest


@Strategy.needing("entropy", "sketch")
def suggestive(pool: Pool, *, count: int, rng: Generator) -> list[Choice]:
    """Among the most uncertain slices, those that together resemble most of the pool."""
    from sklearn.metrics.pairwise import cosine_similarity

    candidates = highest(pool["entropy"], pool.candidates_for(count))
    features = pool["sketch"].astype(np.float32)
    similarity = cosine_similarity(features[candidates], features)
    covered = np.full(pool.size, -1, np.float32)
    taken: list[int] = []
    for _ in range(count):
        coverage = np.maximum(similarity, covered).sum(axis=1, dtype=np.float64)
        coverage[taken] = -np.inf
        taken.append(int(coverage.argmax()))
        covered = np.maximum(covered, similarity[taken[-1]])
    reason = f"{least_sure(len(candidates))}, and it resembles many others."
    return [Choice(row, reason) for row in candidates[taken]]
