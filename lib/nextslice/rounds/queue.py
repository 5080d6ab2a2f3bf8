"""Handing slices out to annotators, and their leases."""

import threading
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from nextslice.dataset.cases import Case
from nextslice.dataset.settings import Settings
from nextslice.labels.assignments import Assignment
from nextslice.labels.split import MIN_TRAINING_SLICES, ONE_IN
from nextslice.labels.store import Store
from nextslice.rounds.messages import Setup
from nextslice.rounds.records import Pick
from nextslice.rounds.selection import AUDIT, NO_STRATEGY, REVISIT, VALIDATION, Selection

OWN_CHOICE = "own choice"
AUDIT_EVERY = 8
SECONDS_TO_LOOK = 120
"""The lease on a slice that someone has only opened. Drawing on it renews that to a full one."""


@dataclass(frozen=True)
class AllHandedOut:
    """Every unlabelled slice is in someone's hands."""

    retry_after_seconds: float
    own: int
    """How many of those assignments the asker holds."""


class SampleQueue:
    """Leases the picks of whichever selection it is given. No slice is leased twice at once unless someone opens it."""

    def __init__(self, store: Store, setup: Setup) -> None:
        self._store, self._setup, self._settings = store, setup, setup.settings
        self._leasing = threading.Lock()
        self._last_asked = self._last_used = setup.settings.strategy
        self._audit_every = _audit_every(setup.settings)
        # So that a server that is restarted often still comes to an audit.
        self._since_audit = sum(1 for _ in store.labels.index.closed()) % max(1, self._audit_every)

    def next(
        self, selection: Selection, strategy: str, *, count: int, has_model: bool, holder: str | None
    ) -> Assignment | AllHandedOut | None:
        """Lease up to `count` slices of one volume. None means that everything is labelled."""
        self._last_asked = strategy
        is_audited = has_model and strategy == self._settings.strategy and self._audit_every > 0
        for source in self._sources(selection, strategy, is_audited=is_audited):
            while (source != AUDIT or self._audit_is_due()) and (selection.ready(source) or selection.fill(source)):
                why = _fallback_reason(selection, strategy, source, has_model)
                if assignment := self._lease(selection, source, count, why, holder, is_audited=is_audited):
                    self._last_used = source
                    return assignment
        if self._store.is_fully_labelled:
            return None
        now, waiting = time.time(), self._unanswered()
        ends = min((each.expires for each in waiting), default=now)
        return AllHandedOut(ends - now, sum(each.holder == holder for each in waiting) if holder else 0)

    def open(self, case: Case, index: int, *, round_number: int, holder: str) -> Assignment:
        """Assign a slice that a person chose, even if someone else holds it too."""
        with self._leasing:
            return self.assign(
                case, [index], round_number, OWN_CHOICE, "You opened this slice.", holder, SECONDS_TO_LOOK
            )

    def renew(self, assignment: Assignment) -> float:
        """Give an assignment a full lease from now on, and return its seconds."""
        seconds = 60 * self._settings.lease_minutes
        with self._leasing:
            self._store.assignments.put(assignment.model_copy(update={"expires": time.time() + seconds}))
        return seconds

    def release(self, assignment: Assignment) -> None:
        with self._leasing:
            self._store.assignments.put(assignment.model_copy(update={"expires": 0}))

    def take_back(self, holder: str, keep: Collection[str]) -> int:
        """End someone's unanswered leases, but for those in `keep`, and return how many that was."""
        own = [each for each in self._unanswered() if each.holder == holder and each.id not in keep]
        for assignment in own:
            self.release(assignment)
        return len(own)

    def upcoming(self, selection: Selection) -> list[Pick]:
        """Return the next picks of the strategy that was last asked for, or of the one that stands in for it."""
        return selection.ready(self._fallbacks(selection, self._last_asked)[0])

    def prime(self, selection: Selection, strategy: str) -> None:
        """Choose a strategy's first batch, so that nobody waits for it."""
        selection.fill(self._fallbacks(selection, strategy)[0])

    def choose_ahead(self, selection: Selection) -> None:
        """Top up the picks that are likely to be asked for next."""
        strategy = self._fallbacks(selection, self._last_asked)[0]
        selection.fill(strategy, at_least=max(1, self._settings.batch_size // 2))
        selection.fill_revisits()
        if self._store.split.has_begun:
            selection.fill(VALIDATION)

    def _unanswered(self) -> list[Assignment]:
        """The leases that keep an open slice of the pool from others."""
        index, present = self._store.labels.index, self._store.dataset.by_key
        live = [each for each in self._store.assignments.live() if each.key in present]
        return [each for each in live if not all(map(index.is_closed, each.slice_ids))]

    def _sources(self, selection: Selection, strategy: str, *, is_audited: bool) -> Iterator[str]:
        """The strategy asked for and its fallbacks. Now and then a validation slice, audit or revisit goes first."""
        if self._validation_is_due():
            yield VALIDATION
        if is_audited:
            yield AUDIT
        selection.fill_revisits()
        if self._last_used != REVISIT:
            yield REVISIT
        yield from self._fallbacks(selection, strategy)
        yield from (VALIDATION, REVISIT)

    def _fallbacks(self, selection: Selection, strategy: str) -> list[str]:
        configured = [self._settings.strategy] if selection.scores.arrays else []
        names = dict.fromkeys([strategy, *configured, self._setup.recipe.cold_start])
        return [name for name in names if selection.can_serve(name)]

    def _audit_is_due(self) -> bool:
        return self._since_audit + 1 >= self._audit_every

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
        self, selection: Selection, source: str, count: int, why: str, holder: str | None, *, is_audited: bool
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
        with self._leasing:
            picks = [pick for pick in selection.ready(source) if pick.key == case.volume.key][:count]
            if not picks or (count == 1 and picks[0] != ready[0]):
                return None
            if source == AUDIT and not self._audit_is_due():
                return None
            # A validation slice is drawn at random too, and takes the next audit's place.
            self._since_audit = 0 if source in (AUDIT, VALIDATION) else self._since_audit + is_audited
            slices, reason = [pick.slice for pick in picks], why + _reason(picks[0], selection.number)
            return self.assign(
                case, slices, selection.number, source, reason, holder, 60 * self._settings.lease_minutes
            )

    def assign(
        self,
        case: Case,
        slices: Sequence[int],
        number: int,
        strategy: str,
        reason: str,
        holder: str | None,
        seconds: float,
    ) -> Assignment:
        """Store a lease on these slices, whoever else may hold them."""
        assignment = Assignment(
            key=case.volume.key,
            name=case.name,
            slices=tuple(sorted(slices)),
            round=number,
            strategy=strategy,
            reason=reason,
            after_version=self._store.labels.index.latest,
            expires=time.time() + seconds,
            holder=holder,
        )
        self._store.assignments.put(assignment)
        return assignment


def _audit_every(settings: Settings) -> int:
    """Unless the user says otherwise, a paper's recipe asks for just what the paper does, and `random` needs none."""
    if settings.audit_every is not None:
        return settings.audit_every
    return 0 if settings.recipe.endswith("paper") or settings.strategy == "random" else AUDIT_EVERY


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
