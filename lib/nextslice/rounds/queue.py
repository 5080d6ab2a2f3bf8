"""Handing out requests."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from nextslice.annotations import split as validation
from nextslice.annotations.assignments import Assignment
from nextslice.annotations.store import Store
from nextslice.dataset.cases import Case
from nextslice.rounds.messages import Setup
from nextslice.rounds.records import Pick
from nextslice.rounds.selection import VALIDATION, Selection
from nextslice.study.background import Background

logger = logging.getLogger(__name__)

OWN_CHOICE = "own choice"


@dataclass(frozen=True)
class AllHandedOut:
    """Every unlabelled slice is in someone's hands."""

    retry_after_seconds: float


class SampleQueue:
    def __init__(self, store: Store, setup: Setup, selection: Selection, *, on_picks: Callable[[], None]) -> None:
        self.selection = selection
        self.in_use = frozenset({setup.settings.strategy})
        """The strategies whose needs each round must meet."""
        self._store, self._setup, self._on_picks = store, setup, on_picks
        self._leasing = threading.Lock()
        self._last_asked = setup.settings.strategy
        self._last_used = self._prime(selection, setup.settings.strategy)
        self._refill = Background("refill", self._choose_ahead)

    def prepare(self, selection: Selection) -> list[Pick]:
        """Choose a new ranking's first batches, so that nobody waits for them. Returns the picks likely to go first."""
        for strategy in sorted(self.in_use):
            try:
                self._prime(selection, strategy)
            except Exception:  # one broken strategy must not keep a round from the others
                logger.exception("The strategy %s failed", strategy)
        return selection.ready(self._fallbacks(selection, self._last_asked)[0])

    def next(self, strategy: str, *, count: int, has_model: bool) -> Assignment | AllHandedOut | None:
        """Lease up to `count` slices of one volume. None means that everything is labelled."""
        self.in_use |= {strategy}
        self._last_asked = strategy
        selection = self.selection
        for source in self._sources(selection, strategy):
            while selection.ready(source) or selection.fill(source):
                if request := self._lease(
                    selection, source, count, _fallback_reason(selection, strategy, source, has_model)
                ):
                    self._last_used = source
                    self._refill.wake()
                    return request

        if self._store.is_fully_labelled:
            return None
        now = time.time()
        return AllHandedOut(min((request.expires for request in self._store.requests.live()), default=now) - now)

    def open(self, case: Case, index: int) -> Assignment:
        """A request for a slice that a person chose. It has no lease, so that looking keeps nothing from others."""
        with self._leasing:
            request = Assignment(
                key=case.volume.key,
                name=case.name,
                slices=(index,),
                round=self.selection.number,
                strategy=OWN_CHOICE,
                reason="You opened this slice.",
                after_version=self._store.labels.label_index.latest,
                expires=0,
            )
            self._store.requests.add(request)
            return request

    def upcoming(self) -> list[Pick]:
        """The next picks of the strategy that was last asked for, or of the one that stands in for it."""
        selection = self.selection
        return selection.ready(self._fallbacks(selection, self._last_asked)[0])

    def close(self) -> None:
        self._refill.close()

    def _sources(self, selection: Selection, strategy: str) -> Iterator[str]:
        """The strategy asked for, then whatever can stand in for it."""
        if self._validation_is_due():
            yield VALIDATION
        yield from self._fallbacks(selection, strategy)
        yield VALIDATION

    def _fallbacks(self, selection: Selection, strategy: str) -> list[str]:
        configured = self._setup.settings.strategy
        names = [strategy, *([configured] if selection.scores.arrays else []), self._setup.recipe.cold_start]
        return [name for name in dict.fromkeys(names) if selection.can_serve(name)]

    def _validation_is_due(self) -> bool:
        split = self._store.split
        if not split.has_begun:
            return False
        out = sum(
            split.is_reserved(s.key) and not split.label_index.is_closed(s) for s in self._store.requests.leased()
        )
        due = (split.count("training") - validation.MIN_TRAINING_SLICES) // (validation.ONE_IN - 1)
        # Never two running, so that catching up after an import does not stall learning.
        return split.count("validation") + out <= due and self._last_used != VALIDATION

    def _lease(self, selection: Selection, source: str, count: int, fallback_reason: str) -> Assignment | None:
        """None if another thread took the last ready pick first, or its file has changed."""
        if not (ready := selection.ready(source)):
            return None
        case = self._store.dataset.by_key.get(ready[0].key)
        if case is None or not case.is_current:
            self._store.scan()
            return None
        if count > 1:
            selection.fill(source, at_least=count, key=case.volume.key)
        with self._leasing:
            picks = [pick for pick in selection.ready(source) if pick.key == case.volume.key][:count]
            if not picks or (count == 1 and picks[0] != ready[0]):
                return None
            request = Assignment(
                key=case.volume.key,
                name=case.name,
                slices=tuple(sorted(pick.slice for pick in picks)),
                round=selection.number,
                strategy=source,
                reason=fallback_reason + _reason(picks, selection.number),
                after_version=self._store.labels.label_index.latest,
                expires=time.time() + 60 * self._setup.settings.lease_minutes,
            )
            self._store.requests.add(request)
            return request

    def _prime(self, selection: Selection, strategy: str) -> str:
        source = self._fallbacks(selection, strategy)[0]
        selection.fill(source)
        return source

    def _choose_ahead(self) -> None:
        selection = self.selection
        selection.fill(
            self._fallbacks(selection, self._last_asked)[0], at_least=max(1, self._setup.settings.batch_size // 2)
        )
        if self._store.split.has_begun:
            selection.fill(VALIDATION)
        self._on_picks()


def _fallback_reason(selection: Selection, asked: str, source: str, has_model: bool) -> str:
    if source in (asked, VALIDATION):
        return ""
    if not has_model:
        return f"There is no model yet, so {source} chose. "
    if not selection.can_serve(asked):
        return f"The scores for {asked} are not ready, so {source} chose. "
    return f"No scored slice is left, so {source} chose. "


def _reason(picks: Sequence[Pick], number: int) -> str:
    first = picks[0]
    dry = number and first.batch and first.strategy != VALIDATION
    return first.reason + (f" Round {number}'s own batch is used up; this is from its next picks." if dry else "")
