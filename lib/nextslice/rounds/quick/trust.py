"""What a study's checks say of its quick model, beside its network."""

from collections.abc import Mapping, Sequence
from typing import Self

from pydantic import BaseModel

from nextslice.dataset.cases import SliceId

KEPT_A_ROUND = 0.5
"""What is left of a check's weight after each round, as both models move on."""
EVEN_CHECKS = 2
"""Every class begins with this many imagined checks that neither model won."""


class Lead(BaseModel, frozen=True):
    """The quick model's Dice less the network's, summed over a class's checks by their weights."""

    total: float = 0
    weight: float = 0

    @property
    def mean(self) -> float:
        return self.total / (self.weight + EVEN_CHECKS)

    def after(self, leads: Sequence[float]) -> Self:
        """Return it a round later, with that round's checks."""
        return type(self)(total=KEPT_A_ROUND * self.total + sum(leads), weight=KEPT_A_ROUND * self.weight + len(leads))


class Teaching(BaseModel, frozen=True):
    """How a round's network was taught. Classes go by their ids."""

    leads: Mapping[str, Lead] = {}
    trust: Mapping[str, float] = {}
    """The quick model's share in the pair."""
    slices: int = 0
    """How many unlabelled slices it was taught on."""
    disputed: Sequence[SliceId] = ()
    """Those on which the two agreed least."""
