"""Which of the pool's slices a job scores."""

from dataclasses import dataclass
from itertools import compress

import numpy as np

from nextslice.arrays import Array
from nextslice.dataset.cases import SliceId
from nextslice.rounds.worker.context import RoundContext
from nextslice.strategies.steps import evenly

USUAL_PIXELS = 192**2
MIN_SCORED = 400


@dataclass(frozen=True)
class ScoredSlices:
    """The slices of a scoring pass, in the pool's order."""

    all: list[SliceId]
    is_open: Array
    """One flag for each: whether it has no label."""

    @property
    def open(self) -> list[SliceId]:
        return list(compress(self.all, self.is_open))

    @property
    def labelled(self) -> list[SliceId]:
        return list(compress(self.all, ~self.is_open))


def slices_to_score(context: RoundContext) -> ScoredSlices:
    """Return the slices that may be asked for, and the labelled ones among them. Of too many, return a sample."""
    job = context.job
    split = context.split
    keys = [
        key
        for key in split.dataset.by_key
        if key in context.slices and key not in split.unwanted and not split.is_reserved(key)
    ]
    skipped = set(split.label_index.skipped())
    slices = [at for at in split.dataset.slices_of(keys) if at not in skipped]
    is_open = np.array([not split.label_index.is_confirmed(at) for at in slices], bool)

    limit = job.max_scored
    if job.may_sample and context.setup.device == "cpu" and slices:
        limit = _affordable(min(limit or len(slices), len(slices)), context.slices.mean_pixels(keys))
    rng = np.random.default_rng(context.setup.settings.seed_of(job.round))
    open_rows = np.flatnonzero(is_open)
    labelled_rows = np.flatnonzero(~is_open)
    rows = np.union1d(
        open_rows[evenly(len(open_rows), limit, rng)], labelled_rows[evenly(len(labelled_rows), limit, rng)]
    )
    return ScoredSlices([slices[row] for row in rows], is_open[rows])


def _affordable(count: int, pixels: float) -> int:
    """A CPU scores fewer slices of a fine grid, so that the pass takes no longer than on one of `USUAL_PIXELS`."""
    return min(count, max(MIN_SCORED, round(count * USUAL_PIXELS / pixels)))
