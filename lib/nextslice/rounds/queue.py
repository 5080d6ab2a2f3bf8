"""Which of a round's picks is offered next: a strategy's, or now and then a validation slice, audit or revisit."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from nextslice.dataset.settings import Settings
from nextslice.labels.assignments import Assignment, Holder, Offer, Purpose
from nextslice.labels.split import MIN_TRAINING_SLICES, ONE_IN, ValidationSplit
from nextslice.labels.store import Store
from nextslice.rounds.messages import Setup
from nextslice.rounds.records import Pick
from nextslice.rounds.selection import AUDIT, NO_STRATEGY, REVISIT, VALIDATION, Selection
from nextslice.rounds.state import RoundState

AUDIT_EVERY = 8
ROUGH_WITHOUT_AUDITS = 48
"""Labels. An audit takes as long as several rough answers, and says little of later models while these are so few."""
ROUGH_AUDIT_EVERY = 4
"""From then on, until there is an estimate."""


@dataclass(frozen=True)
class AllHandedOut:
    """Every unlabelled slice is in someone's hands."""

    retry_after_seconds: float
    own: int
    """How many of those assignments the asker holds."""


class SampleQueue:
    """Offers the picks of whichever selection it is given to the leaser."""

    def __init__(self, store: Store, setup: Setup) -> None:
        self._store = store
        self._settings = setup.settings
        self._last_asked = self._last_used = setup.settings.strategy
        # So that a server that is restarted often still comes to an audit.
        self._since_audit = sum(1 for _ in store.labels.index.closed()) % (setup.settings.audit_every or AUDIT_EVERY)

    def next(self, state: RoundState, strategy: str, *, count: int, holder: Holder) -> Assignment | AllHandedOut | None:
        """Lease up to `count` slices of one volume. None means that everything is labelled."""
        selection = state.selection
        has_model = state.predictor is not None
        self._last_asked = strategy
        audit_every = 0
        if has_model and strategy == self._settings.strategy:
            audit_every = _audit_every(self._settings, self._store.split, has_estimate=state.has_estimate)
        for source in self._sources(selection, strategy):
            while self._is_due(source, audit_every) and (selection.ready(source) or selection.fill(source)):
                why = _fallback_reason(selection, strategy, source, has_model)
                if assignment := self._lease(selection, source, count, why, holder, audit_every):
                    self._last_used = source
                    return assignment
        if self._store.is_fully_labelled:
            return None
        now = time.time()
        waiting = self.unanswered()
        ends = min((each.expires for each in waiting), default=now)
        return AllHandedOut(ends - now, sum(each.holder == holder.name for each in waiting) if holder.name else 0)

    def choose_ahead(self, selection: Selection) -> None:
        """Top up the picks that are likely to be asked for next."""
        strategy = selection.stand_ins(self._last_asked)[0]
        selection.fill(strategy, at_least=max(1, self._settings.batch_size // 2))
        selection.fill_revisits()
        if self._store.split.has_begun:
            selection.fill(VALIDATION)

    def unanswered(self) -> list[Assignment]:
        """Return the leases that keep an open slice of the pool from others."""
        index = self._store.labels.index
        present = self._store.dataset.by_key
        live = [each for each in self._store.assignments.live() if each.key in present]
        return [each for each in live if not all(map(index.is_closed, each.slice_ids))]

    def _sources(self, selection: Selection, strategy: str) -> Iterator[str]:
        """The strategy asked for and its fallbacks. Now and then a validation slice, audit or revisit goes first."""
        if self._validation_is_due():
            yield VALIDATION
        yield AUDIT
        selection.fill_revisits()
        if self._last_used != REVISIT:
            yield REVISIT
        yield from selection.stand_ins(strategy)
        yield from (VALIDATION, REVISIT)

    def _is_due(self, source: str, audit_every: int) -> bool:
        return source != AUDIT or 0 < audit_every <= self._since_audit + 1

    def _validation_is_due(self) -> bool:
        split = self._store.split
        if not split.has_begun:
            return False
        leased = self._store.assignments.leased()
        out = sum(split.is_reserved(at.key) and not split.label_index.is_closed(at) for at in leased)
        due = (split.count("training") - MIN_TRAINING_SLICES) // (ONE_IN - 1)
        # Never two running, so that catching up after an import does not stall learning.
        return split.count("validation") + out <= due and self._last_used != VALIDATION

    def _lease(
        self, selection: Selection, source: str, count: int, why: str, holder: Holder, audit_every: int
    ) -> Assignment | None:
        """None if another thread took the last ready pick first, or its file has changed."""
        if not (ready := selection.ready(source)):
            return None
        case = self._store.dataset.by_key.get(ready[0].key)
        if case is None or not case.is_current:
            self._store.scan()
            return None
        if count > 1:
            selection.fill(source, at_least=count, key=case.volume.key)

        def choose() -> Offer | None:
            picks = [pick for pick in selection.ready(source) if pick.key == case.volume.key][:count]
            if not picks or (count == 1 and picks[0] != ready[0]):
                return None
            if not self._is_due(source, audit_every):
                return None
            if source in (AUDIT, VALIDATION):  # a validation slice is drawn at random too, and takes an audit's place
                self._since_audit = 0
            elif audit_every:
                self._since_audit += 1
            slices = [pick.slice for pick in picks]
            reason = why + _reason(picks[0], selection.number)
            if source in NO_STRATEGY:
                return Offer(case, slices, Purpose(source), reason, selection.number)
            return Offer(case, slices, Purpose.LEARNING, reason, selection.number, picked_by=source)

        return self._store.assignments.lease(choose, holder)


def _audit_every(settings: Settings, split: ValidationSplit, *, has_estimate: bool) -> int:
    """Return one in how many requests is an audit now, or 0 for none."""
    if settings.audit_every is not None:
        return settings.audit_every
    if settings.recipe.endswith("paper"):
        return 0
    if not split.label_index.is_answered_roughly:
        return 0 if settings.strategy == "random" else AUDIT_EVERY
    if split.count("training") < ROUGH_WITHOUT_AUDITS:
        return 0
    return AUDIT_EVERY if has_estimate else ROUGH_AUDIT_EVERY


def _fallback_reason(selection: Selection, asked: str, source: str, has_model: bool) -> str:
    """`strategy_used` names the strategy that stood in. An annotator needs only to know why."""
    if source in (asked, *NO_STRATEGY):
        return ""
    if not has_model:
        return "There is no model yet. "
    return "No scored slice is left. " if selection.can_serve(asked) else f"The scores for {asked} are not ready. "


def _reason(pick: Pick, number: int) -> str:
    is_further_batch = number and pick.batch and pick.strategy != VALIDATION
    return pick.reason + (
        f" Round {number}'s own batch is used up; this is from its next picks." if is_further_batch else ""
    )
