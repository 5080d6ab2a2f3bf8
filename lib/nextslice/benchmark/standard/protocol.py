"""The settings of a benchmark with the recipe `default` or `paper`."""

from typing import Self

from pydantic import model_validator

from nextslice.benchmark.protocol import FOREGROUND_RANDOM, Protocol
from nextslice.strategies.registry import DEFAULT_STRATEGY

PAPER_START_SHARE = 0.1


class StandardProtocol(Protocol, frozen=True):
    """Starts from a few labelled slices, and may choose any slice of the pool."""

    recipes = ("default", "paper")

    @classmethod
    def defaults(cls, recipe: str) -> dict[str, object]:
        return {"strategies": ("random", "entropy-umap" if recipe == "paper" else DEFAULT_STRATEGY)}

    def known_strategies(self) -> list[str]:
        return [*self.parse_server_settings({}).strategies, FOREGROUND_RANDOM]

    def start_slices(self, pool_size: int) -> int:
        if self.start_size:
            return self.start_size
        return max(1, round(PAPER_START_SHARE * pool_size)) if self.recipe == "paper" else self.batch_size

    @model_validator(mode="after")
    def _random_runs_no_shorter(self) -> Self:
        if self.random_rounds and self.random_rounds < self.rounds:
            raise ValueError("random_rounds must be at least rounds")
        return self
