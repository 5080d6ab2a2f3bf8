"""Checks: a model's errors on slices that it had not trained on. They are all that the Dice estimate rests on."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple, Self

from pydantic import BaseModel

from nextslice.dataset.cases import SliceId

MAX_CHECKS = 200
SKETCH_KEYS = 64
SKETCH_DIGITS = 12
MIN_SHARED = 2 / 3
"""Of the cases that were or are in the pool. With fewer in both, it counts as another pool."""


class ClassCheck(NamedTuple):
    """Counts of one class's pixels on one slice, on the network's grid."""

    predicted: float
    variance: float
    """The sum of p (1 − p): how wrong the model expected to be."""
    true: float
    wrong: float


class Check(BaseModel, frozen=True):
    """One slice's label against the prediction of a model that had not trained on it."""

    at: SliceId
    learnt_from: int
    """How many slices that model had trained on."""
    classes: tuple[ClassCheck | None, ...]
    """None for a class that the label says nothing about, or that the model had no example of."""
    doubt: tuple[float, ...] = ()
    """That model's `PoolSample.doubt`, if it is known."""


class CheckLog(BaseModel, frozen=True):
    """The checks since the classes or the pool last changed much, the oldest first."""

    since: int
    """The round in which it was begun."""
    pool: tuple[str, ...]
    """The `sketch` of the pool at that time."""
    checks: tuple[Check, ...] = ()
    doubt: tuple[float, ...] = ()
    """The newest model's `PoolSample.doubt`, for the checks that the next round makes of it."""

    def fits(self, keys: Iterable[str]) -> bool:
        """Return whether a pool with these volume keys is much the same as the one that it was begun on."""
        then, now = set(self.pool), set(sketch(keys))
        sample = sketch(then | now)
        return sum(key in then and key in now for key in sample) >= MIN_SHARED * len(sample)

    def updated(self, new: Sequence[Check], *, outdated: Collection[SliceId]) -> Self:
        """Add checks. A slice keeps only its newest, and none against a label that has changed since."""
        dropped = {*outdated, *(check.at for check in new)}
        kept = [check for check in self.checks if check.at not in dropped]
        return self.model_copy(update={"checks": (*kept, *new)[-MAX_CHECKS:]})


def sketch(keys: Iterable[str]) -> tuple[str, ...]:
    """Return the lowest volume keys. Keys are hashes, so these are a random sample that stays as the pool changes."""
    return tuple(sorted(key[:SKETCH_DIGITS] for key in keys)[:SKETCH_KEYS])
