"""What is due: when a round starts, which arrays it computes, and on how many slices. It reads and changes nothing."""

from collections.abc import Collection
from dataclasses import dataclass

from nextslice.dataset.settings import Settings
from nextslice.strategies.base import MODEL_FREE
from nextslice.strategies.registry import DEFAULT_STRATEGY

DEFAULT_MAX_SCORED = 10_000
MAP_ARRAYS = frozenset({"entropy", "umap"})


@dataclass(frozen=True)
class Standing:
    """How a study stands, as far as that decides whether a round is due."""

    round: int
    has_model: bool
    is_training: bool
    new_slices: int
    """How many slices have a label that no round has set out to learn from."""
    is_fully_labelled: bool
    rounds_without_masks: int = 0
    """How many rounds the study's method can learn before anyone has drawn."""
    tried_without_masks: int = 0
    """The last round that was begun with no new mask. Each is tried only once."""
    has_frames_to_judge: bool = False
    """Whether the study's method still waits for sheets."""


@dataclass(frozen=True)
class Demand:
    """What people want of the pool's scores."""

    strategies: frozenset[str]
    arrays: frozenset[str] = frozenset()
    """The arrays that scoring methods have asked for by name."""


@dataclass(frozen=True)
class Policy:
    """The rules that a study's settings give.

    Args:
        samples_large_pools: Whether the study's method can choose from a sample of the pool.
    """

    settings: Settings
    samples_large_pools: bool = True

    def is_due_for_answers(self, standing: Standing) -> bool:
        """Return whether a batch has been answered, or the pool's last slices have."""
        if not self._may_start(standing) or not standing.new_slices:
            return False
        return standing.new_slices >= self.settings.batch_size or standing.is_fully_labelled

    def is_due_without_masks(self, standing: Standing) -> bool:
        """Return whether the method has a round left for which it needs no mask."""
        if not self._may_start(standing) or not standing.rounds_without_masks or standing.is_training:
            return False
        if standing.tried_without_masks > standing.round:
            return False
        return not standing.has_model or standing.round < standing.rounds_without_masks

    def needs(self, demand: Demand) -> frozenset[str]:
        """Return the arrays that must be there before a round's picks are made."""
        of_strategies = (self.settings.strategies[name].needs for name in demand.strategies)
        return demand.arrays.union(*of_strategies) - MODEL_FREE

    def lacking(self, demand: Demand, present: Collection[str]) -> frozenset[str]:
        """Return the arrays that are wanted, for picks or for the dashboard's map, and are not among `present`."""
        for_map = MAP_ARRAYS if self.settings.draws_map else frozenset()
        return (self.needs(demand) | for_map).difference(present)

    def may_sample(self, demand: Demand) -> bool:
        """Return whether a sample may be scored although no setting says so.

        Only the default strategy is meant for one. The others are defined on the whole pool.
        """
        scoring = {name for name in demand.strategies if self.settings.strategies[name].needs_model}
        return self.samples_large_pools and scoring == {DEFAULT_STRATEGY} and not self.settings.max_scored

    def max_scored(self, demand: Demand, pool_slices: int) -> int | None:
        """Return how many slices to score, or None for all of them."""
        limit = DEFAULT_MAX_SCORED if self.may_sample(demand) else self.settings.max_scored
        if self.samples_large_pools and limit and limit < pool_slices:
            return limit
        return None

    def _may_start(self, standing: Standing) -> bool:
        return self.settings.auto_train and not standing.has_frames_to_judge
