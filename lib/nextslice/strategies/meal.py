"""MEAL (Sreenivasaiah et al. 2021): cluster only the most uncertain slices, on a map that is not the model's."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from nextslice.arrays import Array, Indices
from nextslice.strategies.base import Choice, Pool, Strategy
from nextslice.strategies.reasons import least_sure
from nextslice.strategies.representative import centres
from nextslice.strategies.steps import highest


@Strategy.needing("entropy", "imagenet_umap")
def meal(pool: Pool, *, count: int, rng: Generator) -> list[Choice]:
    """Central slices among the most uncertain, on a fixed UMAP of pretrained features."""
    return _central_among(highest(pool["entropy"], pool.candidates_for(count)), pool["imagenet_umap"], count, pool.seed)


@Strategy.needing("entropy", "candidate_umap")
def meal_ft(pool: Pool, *, count: int, rng: Generator) -> list[Choice]:
    """Central slices among the most uncertain, on a UMAP of their own pretrained features."""
    mapped = np.isfinite(pool["candidate_umap"]).all(axis=1)
    candidates = np.flatnonzero(mapped)
    choices = _central_among(candidates, pool["candidate_umap"], min(count, len(candidates)), pool.seed)
    rest = highest(np.where(mapped, -np.inf, pool["entropy"]), count - len(choices))
    return choices + [Choice(row, "The next slice that the model is least sure of.") for row in rest]


def _central_among(candidates: Indices, points: Array, count: int, seed: int) -> list[Choice]:
    reason = f"{least_sure(len(candidates))}, and typical of its kind."
    choices = centres(points[candidates], count, seed) if count else []
    return [replace(choice, row=candidates[choice.row], reason=reason) for choice in choices]
