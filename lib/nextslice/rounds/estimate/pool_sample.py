"""A sample of the pool's unlabelled slices with what a model predicts on them, and the audits drawn from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from nextslice.arrays import Floats, Indices
from nextslice.dataset.cases import Case, SliceId
from nextslice.labels.index import LabelIndex

SAMPLED_SLICES = 800
SLICES_A_CASE = 40
ANYWHERE = 0.1
"""The share of audits that ignore the prediction, and so can find what the model misses altogether."""


def sampled_slices(cases: Sequence[Case], labels: LabelIndex, is_fair: Callable[[SliceId], bool]) -> list[SliceId]:
    """Return evenly spaced slices that no model has trained on, from the cases with the fewest labels.

    The sample changes little from round to round, so that estimates differ by what the model has learnt.

    Args:
        is_fair: Whether a slice may be among them.
    """
    found: list[SliceId] = []
    for volume in sorted((case.volume for case in cases), key=lambda v: (len(labels.of(v.key).confirmed), v.key)):
        known = labels.of(volume.key)
        trained = known.for_training if known.side == "training" else set()
        spaced = np.unique((np.arange(SLICES_A_CASE) + 0.5) * volume.slices // SLICES_A_CASE).astype(int).tolist()
        found += filter(
            is_fair, (SliceId(volume.key, i) for i in spaced if i not in trained and i not in known.skipped)
        )
        if len(found) >= SAMPLED_SLICES:
            break
    return found


@dataclass(frozen=True)
class PoolSample:
    """What a model says of some slices. The arrays have a row for each slice, and a column for each class."""

    slices: Sequence[SliceId]
    predicted: Floats
    variance: Floats

    @cached_property
    def cases(self) -> Indices:
        """Each slice's case, numbered from 0."""
        return np.unique([at.key for at in self.slices], return_inverse=True)[1]

    @property
    def doubt(self) -> tuple[float, ...]:
        """For each class, the errors that the model expects for each pixel that it predicts."""
        return tuple(((self.variance.sum(axis=0) + 1) / (self.predicted.sum(axis=0) + 1)).tolist())

    def audits(self, checked: Sequence[int], count: int, rng: Generator) -> list[SliceId]:
        """Draw slices by how much they count in the mean Dice over cases, however sure the model is of them.

        Args:
            checked: For each class, how many checked slices show it. A class with few is drawn more often.
        """
        if not self.slices:
            return []
        sizes = self.predicted.astype(float) + self.variance + np.finfo(np.float32).eps
        totals = np.stack([np.bincount(self.cases, column) for column in sizes.T], axis=1)
        by_size = (sizes / totals[self.cases]) @ (1 / (1 + np.asarray(checked)))
        evenly = 1 / np.bincount(self.cases)[self.cases]
        chances = (1 - ANYWHERE) * by_size / by_size.sum() + ANYWHERE * evenly / evenly.sum()
        return [self.slices[row] for row in rng.choice(len(chances), min(count, len(chances)), False, chances)]
