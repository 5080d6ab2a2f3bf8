"""What a strategy is given, and what it gives back."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from numpy.random import Generator

from nextslice.arrays import Array

MODEL_FREE = frozenset({"thumbnails", "off_centre"})
"""Arrays that are there before any model is."""
METHOD_ARRAYS = frozenset(
    {
        *("model_divergence", "cam_divergence", "campus", "cam_dice"),
        *("features", "gcn_confidence", "gcn_hidden", "looks_labelled", "latent", "latent_step"),
    }
)
"""Only some recipes give these. They are named here, as a strategy of any package may need them."""
ARRAYS = (
    MODEL_FREE
    | METHOD_ARRAYS
    | {
        *("entropy", "class_entropy", "doubt", "cost", "gradient", "sketch", "umap", "pca", "pixels", "pixel_distance"),
        *("imagenet_umap", "candidate_umap"),
    }
)
"""All that a strategy can need. docs/strategies.md describes each."""
COMPARED_WITH_LABELLED = frozenset({"doubt"})
"""The network computes these for confirmed slices too."""


@dataclass(frozen=True)
class Pool:
    """The slices to choose from. `pool["entropy"]` has one row for each of them."""

    size: int
    arrays: Mapping[str, Array] = field(default_factory=dict)
    labelled: Mapping[str, Array] = field(default_factory=dict)
    """The same arrays for the slices that are confirmed or already chosen, as far as they have rows."""
    candidates_per_pick: float = 1.5
    round: int = 0
    seed: int = 0
    """Fixed for a round, so that clustering it twice gives the same clusters."""
    is_answered_roughly: bool = False
    """Whether most requests now get a box or a quick yes, rather than an exact outline."""

    def __getitem__(self, name: str) -> Array:
        return self.arrays[name]

    def candidates_for(self, count: int) -> int:
        """The paper's Nc: how many slices a hybrid strategy's first step keeps."""
        return min(self.size, max(count, math.ceil(count * self.candidates_per_pick - 1e-9)))


@dataclass(frozen=True)
class Choice:
    row: int
    reason: str
    """One sentence for the annotator."""
    cluster: int | None = None


class Select(Protocol):
    def __call__(self, pool: Pool, *, count: int, rng: Generator) -> list[Choice]:
        """Return `count` distinct rows, the most wanted first; 1 ≤ `count` ≤ `pool.size`."""


@dataclass(frozen=True)
class Strategy:
    select: Select
    needs: frozenset[str]
    description: str

    @classmethod
    def needing(cls, *needs: str) -> Callable[[Select], "Strategy"]:
        """Make a strategy of a function. Its docstring's first line is what viewers show."""
        if unknown := set(needs) - ARRAYS:
            raise ValueError(f"There is no array {', '.join(sorted(unknown))}. Choose from {', '.join(sorted(ARRAYS))}")
        return lambda select: cls(select, frozenset(needs), (select.__doc__ or "").strip().partition("\n")[0])

    @property
    def needs_model(self) -> bool:
        return bool(self.needs - MODEL_FREE)

    def __call__(self, pool: Pool, *, count: int, rng: Generator) -> list[Choice]:
        count = min(count, pool.size)
        if count == 0:
            return []
        choices = self.select(pool, count=count, rng=rng)
        rows = {choice.row for choice in choices}
        if len(choices) != count or len(rows) != count or min(rows) < 0 or max(rows) >= pool.size:
            raise ValueError(f"A strategy must return {count} distinct rows below {pool.size}, not {choices}")
        return choices
