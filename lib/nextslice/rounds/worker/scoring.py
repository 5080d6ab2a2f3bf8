"""A pass over the pool, in which each array that is asked for is made by its provider."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from nextslice.arrays import Array
from nextslice.dataset.cases import SliceId
from nextslice.errors import UserError
from nextslice.rounds.scores import Scores
from nextslice.rounds.worker.context import RoundContext
from nextslice.rounds.worker.measurer import Measurer
from nextslice.rounds.worker.sampling import slices_to_score


@dataclass(frozen=True)
class Provider:
    """One way to make some of the arrays that strategies need.

    Attributes:
        step: What its seconds are called in a round's timings.
        gives: The names of its arrays.
        compute: Adds those of them that it is given the names of to a pass.
        inputs: The arrays that it reads. Their providers come before it in the table.
        may_fail: Whether the round still counts if it raises a `UserError`, as when weights cannot be fetched.
    """

    step: str
    gives: Collection[str]
    compute: Callable[["ScoringPass", frozenset[str]], None]
    inputs: Collection[str] = ()
    may_fail: bool = False


def with_inputs(names: Collection[str], providers: Sequence[Provider]) -> frozenset[str]:
    """Return these arrays, and all that they are made from."""
    wanted = frozenset(names)
    for provider in reversed(providers):
        if wanted.intersection(provider.gives):
            wanted = wanted.union(provider.inputs)
    return wanted


class ScoringPass:
    """The arrays of one model on one choice of slices, as far as they have been made."""

    def __init__(self, context: RoundContext, measurer: Measurer, providers: Sequence[Provider]) -> None:
        self.context = context
        self.measurer = measurer
        self.device = measurer.model.network.device
        self.progress = context.progress_of("scoring")
        self.seed = context.setup.settings.seed_of(context.job.round)
        self.slices = slices_to_score(context)
        self.arrays: dict[str, Array] = {}
        """One row for each open slice."""
        self.labelled: dict[str, Array] = {}
        """One row for each labelled slice, of the arrays that strategies compare with those."""
        self.labelled_sketches: Array | None = None
        """What the labelled slices get their places on a map by."""
        self.placed: dict[SliceId, tuple[float, float]] = {}
        self.seconds: dict[str, float] = defaultdict(float)
        self.problem = ""
        """Why an array is missing, if one is. The round still counts for the other strategies."""
        self._providers = providers

    @property
    def scores(self) -> Scores:
        return Scores(self.slices.open, self.arrays, self.labelled, self.placed) if self.arrays else Scores()

    def provide(self, names: Collection[str]) -> None:
        """Make those of these arrays that are not there yet."""
        if not self.slices.is_open.any():
            return
        lacking = with_inputs(names, self._providers).difference(self.arrays)
        for provider in self._providers:
            if own := lacking.intersection(provider.gives):
                started = time.perf_counter()
                try:
                    provider.compute(self, own)
                except UserError as error:
                    if not provider.may_fail:
                        raise
                    self.problem = str(error)
                self.seconds[provider.step] += time.perf_counter() - started
