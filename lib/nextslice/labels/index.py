"""What is known about each slice, found by replaying the events in order."""

import heapq
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import chain, takewhile
from typing import Any

from nextslice.dataset.cases import SliceId
from nextslice.errors import NotFoundError
from nextslice.labels.classes import ClassList
from nextslice.labels.events import (
    Answer,
    Discard,
    End,
    Event,
    Hint,
    Import,
    Island,
    MaskEvent,
    Presence,
    Reading,
    Removal,
    Reopen,
    Review,
    Signature,
    Skip,
    Split,
    SplitMark,
)
from nextslice.labels.supervision import SliceHistory, Supervision, supervision

LISTED_VERSIONS = 20
LATEST_EVENTS = 24
LATEST_REQUESTS = 8
AGREED_DICE = 0.8
"""Two readings of a slice differ if some class has less than this."""


@dataclass(frozen=True)
class VolumeLabels:
    """One volume's events, and what they add up to for each slice."""

    events: tuple[Event, ...] = ()
    confirmed: dict[int, SliceHistory] = field(default_factory=dict)
    drafts: dict[int, SliceHistory] = field(default_factory=dict)
    conflicts: dict[int, tuple[MaskEvent, ...]] = field(default_factory=dict)
    """Answers that lost to an earlier one, until someone chooses."""
    skipped: frozenset[int] = frozenset()
    present: frozenset[int] = frozenset()
    """The slices that were marked on a sheet as showing some class."""
    side: Split | None = None
    """Fixed for good by the first confirmed slice."""
    is_test_case: bool = False
    hides_prediction: bool = False
    """Whether it is a test case that is labelled without the model's help."""
    signature: Signature | None = None
    reopened: Reopen | None = None
    """What ended the last signature, until there is a new one."""
    removals: tuple[Removal, ...] = ()
    hints: tuple[Hint, ...] = ()
    readings: dict[int, Reading] = field(default_factory=dict)
    reviews: dict[int, Review] = field(default_factory=dict)

    @property
    def mask_events(self) -> list[MaskEvent]:
        return [event for event in self.events if isinstance(event, MaskEvent)]

    @property
    def version(self) -> int:
        """The id of its newest event."""
        return self.events[-1].id if self.events else 0

    @property
    def reshapings(self) -> list[Removal | Hint]:
        """What people have done to the unlabelled slices' mask, and can take back. The oldest comes first."""
        return sorted([*self.removals, *self.hints], key=lambda event: event.id)

    @property
    def differences(self) -> dict[int, Reading]:
        """The second readings that differed from their slice's label, and that no reviewer has settled."""
        return {i: each for i, each in self.readings.items() if each.dice < AGREED_DICE and i not in self.reviews}

    @cached_property
    def for_training(self) -> set[int]:
        """The confirmed slices that have a weight in training."""
        return {index for index in self.confirmed if self.supervision(index).weight}

    @cached_property
    def rough(self) -> list[int]:
        """The confirmed slices whose edges nobody vouches for, in order."""
        return [index for index in sorted(self.confirmed) if not self.supervision(index).is_exact]

    def supervision(self, index: int) -> Supervision:
        """Say what a confirmed slice's label is worth."""
        return supervision(self.confirmed[index], index, is_test_case=self.is_test_case)

    def signed(self, classes: ClassList) -> Signature | None:
        """Return the signature that is in force. One that knows nothing of a newer class is not."""
        signature = self.signature
        if signature and not classes.unknown_to([(signature.classes, signature.answered)]):
            return signature
        return None

    def event(self, number: int) -> Event:
        for event in reversed(self.events):
            if event.id == number:
                return event
        known = ", ".join(str(event.id) for event in self.events[-LISTED_VERSIONS:])
        raise NotFoundError(f"This image has no version {number}. Its latest are: {known or 'none'}.")

    def with_answer_id(self, answer_id: str | None) -> Event | None:
        if not answer_id:
            return None
        return next((event for event in reversed(self.events) if event.answer_id == answer_id), None)

    def since(self, number: int) -> Iterator[MaskEvent]:
        """Yield the events with pixels that came after event `number`, the newest first."""
        newer = takewhile(lambda event: event.id > number, reversed(self.events))
        return (event for event in newer if isinstance(event, MaskEvent))

    def history_at(self, index: int, number: int) -> SliceHistory:
        """Return a slice's label as it stood just after event `number`."""
        history: SliceHistory = ()
        for event in self.mask_events:
            if event.id <= number and index in event.confirmed:
                history = self.with_event(history, event, index)
        return history

    def with_event(self, history: SliceHistory, event: MaskEvent, index: int) -> SliceHistory:
        """Return a slice's label once an event has confirmed it."""
        under = event.entries[index].under
        if under is not None:
            earlier = [each for each in self.mask_events if each.id in under and index in each.entries]
            return stacked([*earlier, event], index)
        return on_top(history, event, index)

    def after(self, event: Event) -> "VolumeLabels":
        return replace(self, events=(*self.events, event), **self._changes(event))

    def _changes(self, event: Event) -> dict[str, Any]:
        match event:
            case Skip():
                return {"skipped": self.skipped.union(event.slices)}
            case Presence():
                return {"present": self.present.union(event.slices)}
            case Discard():
                return self._discarding(event)
            case Reopen():
                return {"signature": None, "reopened": event}
            case End() | Island():
                return {"removals": (*self.removals, event)}
            case Hint():
                return {"hints": (*self.hints, event)}
            case Reading():
                counted = dict.fromkeys(event.drafts, event) if event.is_blind else {}
                return {"readings": counted | self.readings}
            case Review():
                return {"reviews": self.reviews | dict.fromkeys(event.slices, event)}
            case SplitMark():
                return {"is_test_case": event.is_test, "hides_prediction": event.is_blind}
        changes = self._labelling(event)
        if isinstance(event, Signature) and len(changes["confirmed"]) == event.volume.slices and not event.flagged:
            changes.update(signature=event, reopened=None)
        elif event.changed:
            changes.update(signature=None)
        return changes

    def _discarding(self, event: Discard) -> dict[str, Any]:
        drafts = dict(self.drafts)
        conflicts = dict(self.conflicts)
        for index in event.slices:
            if event.conflict is None:
                drafts.pop(index, None)
            elif others := tuple(each for each in conflicts.pop(index, ()) if each.id != event.conflict):
                conflicts[index] = others
        removals = tuple(each for each in self.removals if each.id != event.conflict)
        hints = tuple(each for each in self.hints if each.id != event.conflict)
        return {"drafts": drafts, "conflicts": conflicts, "removals": removals, "hints": hints}

    def _without_imports(self, ids: tuple[int, ...]) -> dict[int, SliceHistory]:
        """Return the slices' labels less these imports. An import that a person's answer lies on stays."""
        confirmed = {}
        for index, history in self.confirmed.items():
            if all(isinstance(event, Import) for event in history):
                history = tuple(event for event in history if event.id not in ids)
            if history:
                confirmed[index] = history
        return confirmed

    def _labelling(self, event: MaskEvent) -> dict[str, Any]:
        confirmed = self._without_imports(event.replaces) if isinstance(event, Import) else dict(self.confirmed)
        drafts = dict(self.drafts)
        conflicts = dict(self.conflicts)
        for index, entry in event.entries.items():
            if entry.confirms:
                confirmed[index] = self.with_event(confirmed.get(index, ()), event, index)
                drafts.pop(index, None)
                conflicts.pop(index, None)
            elif entry.outcome == "draft":
                drafts[index] = on_top(drafts.get(index, ()), event, index)
            else:
                conflicts[index] = (*conflicts.get(index, ()), event)
        return {
            "confirmed": confirmed,
            "drafts": drafts,
            "conflicts": conflicts,
            "skipped": self.skipped.difference(event.confirmed),
            "side": self.side or (event.side if event.confirmed else None),
        }


@dataclass(frozen=True)
class LabelIndex:
    """Every volume's labels at one moment. It never changes, so any thread may read one without a lock."""

    volumes: dict[str, VolumeLabels] = field(default_factory=dict)
    latest: int = 0
    """The id of the newest event."""

    def of(self, key: str) -> VolumeLabels:
        return self.volumes.get(key) or VolumeLabels()

    def after(self, *events: Event) -> "LabelIndex":
        volumes = dict(self.volumes)
        for event in events:
            volumes[event.volume.key] = volumes.get(event.volume.key, VolumeLabels()).after(event)
        return LabelIndex(volumes, max([self.latest, *(event.id for event in events)]))

    def supervision(self, at: SliceId) -> Supervision:
        """Say what a confirmed slice's label is worth."""
        return self.volumes[at.key].supervision(at.slice)

    def is_confirmed(self, at: SliceId) -> bool:
        return at.key in self.volumes and at.slice in self.volumes[at.key].confirmed

    def is_closed(self, at: SliceId) -> bool:
        """Return whether a slice is confirmed or skipped, and so is never asked for again."""
        labels = self.volumes.get(at.key)
        return labels is not None and (at.slice in labels.confirmed or at.slice in labels.skipped)

    def closed(self) -> Iterator[SliceId]:
        return chain(self.confirmed(), self.skipped())

    def skipped(self) -> Iterator[SliceId]:
        return (SliceId(key, index) for key, labels in self.volumes.items() for index in sorted(labels.skipped))

    def confirmed(self, side: Split | None = None) -> Iterator[SliceId]:
        for key, labels in self.volumes.items():
            if side in (None, labels.side):
                yield from (SliceId(key, index) for index in labels.confirmed)

    def for_training(self, side: Split) -> list[SliceId]:
        """List one side's slices that have a weight. They are sorted, so the order of the answers changes no model."""
        volumes = ((key, labels) for key, labels in self.volumes.items() if labels.side == side)
        return sorted(SliceId(key, index) for key, labels in volumes for index in labels.for_training)

    @cached_property
    def latest_events(self) -> list[Event]:
        """The last few events of each of the volumes that were worked on last, the newest first."""
        volumes = heapq.nlargest(LATEST_EVENTS, self.volumes.values(), key=lambda labels: labels.version)
        events = (event for labels in volumes for event in labels.events[-LATEST_EVENTS:])
        return sorted(events, key=lambda event: -event.id)

    @cached_property
    def is_answered_roughly(self) -> bool:
        """Whether at least half of the latest requests got a rough label."""
        answers = [event for event in self.latest_events if isinstance(event, Answer) and event.request]
        rough = [any(entry.is_rough for entry in answer.entries.values()) for answer in answers[:LATEST_REQUESTS]]
        return any(rough) and 2 * sum(rough) >= len(rough)

    def changed_since(self, number: int) -> set[SliceId]:
        """Return the slices on which a model has had something else to learn since event `number`."""
        return {
            SliceId(key, index)
            for key, labels in self.volumes.items()
            if labels.version > number
            for event in labels.since(number)
            for index in event.changed
            if index in labels.for_training and not event.entries[index].is_bulk
        }


def on_top(history: SliceHistory, event: MaskEvent, index: int) -> SliceHistory:
    """Add an event to a slice's history, and drop those that it wholly replaces.

    A slice that was accepted with the rest of its case agrees with the answers under it, which stay to be learnt from.
    """
    is_bulk = index in event.entries and event.entries[index].is_bulk
    answered = set(event.answered)

    def is_replaced(old: MaskEvent) -> bool:
        if is_bulk and not old.entries[index].is_bulk:
            return False
        return answered.issuperset(old.answered) and event.region(index).contains(old.region(index))

    return (*(old for old in history if not is_replaced(old)), event)


def stacked(events: Iterable[MaskEvent], index: int) -> SliceHistory:
    """Return the history that these events give a slice, in this order."""
    start: SliceHistory = ()
    return reduce(lambda history, event: on_top(history, event, index), events, start)
