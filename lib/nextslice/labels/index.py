"""What is known about each slice, found by replaying the events in order."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, takewhile
from typing import Any

from nextslice.dataset.cases import SliceId
from nextslice.errors import NotFoundError
from nextslice.labels.classes import ClassList
from nextslice.labels.events import (
    Discard,
    End,
    Event,
    Island,
    MaskEvent,
    Reading,
    Removal,
    Reopen,
    Review,
    Signature,
    Skip,
    Split,
)

LISTED_VERSIONS = 20
AGREED_DICE = 0.8
"""Two readings of a slice differ if some class has less than this."""
SliceHistory = tuple[MaskEvent, ...]
"""The events that make up a slice's label, oldest first: several only if they cover different classes or parts."""


@dataclass(frozen=True)
class VolumeLabels:
    """One volume's events, and what they add up to for each slice."""

    events: tuple[Event, ...] = ()
    confirmed: dict[int, SliceHistory] = field(default_factory=dict)
    drafts: dict[int, SliceHistory] = field(default_factory=dict)
    conflicts: dict[int, tuple[MaskEvent, ...]] = field(default_factory=dict)
    """Answers that lost to an earlier one, until someone chooses."""
    skipped: frozenset[int] = frozenset()
    side: Split | None = None
    """Fixed for good by the first confirmed slice."""
    signature: Signature | None = None
    reopened: Reopen | None = None
    """What ended the last signature, until there is a new one."""
    removals: tuple[Removal, ...] = ()
    readings: dict[int, Reading] = field(default_factory=dict)
    reviews: dict[int, Review] = field(default_factory=dict)

    @property
    def mask_events(self) -> list[MaskEvent]:
        return [event for event in self.events if isinstance(event, MaskEvent)]

    def event(self, number: int) -> Event:
        for event in reversed(self.events):
            if event.id == number:
                return event
        known = ", ".join(str(event.id) for event in self.events[-LISTED_VERSIONS:])
        raise NotFoundError(f"This image has no version {number}. Its latest are: {known or 'none'}.")

    def with_answer_id(self, answer_id: str | None) -> Event | None:
        return next((e for e in reversed(self.events) if e.answer_id == answer_id), None) if answer_id else None

    def since(self, number: int) -> Iterator[MaskEvent]:
        """Yield the events with pixels that came after event `number`, the newest first."""
        newer = takewhile(lambda event: event.id > number, reversed(self.events))
        return (event for event in newer if isinstance(event, MaskEvent))

    @property
    def version(self) -> int:
        """The id of its newest event."""
        return self.events[-1].id if self.events else 0

    @property
    def differences(self) -> dict[int, Reading]:
        """The second readings that differ from their slice's label, and that no reviewer has settled."""
        return {i: each for i, each in self.readings.items() if each.dice < AGREED_DICE and i not in self.reviews}

    @property
    def only_accepted(self) -> list[int]:
        """The slices that nobody answered for by themselves, and that a signature confirmed as they were shown."""
        last = ((index, history[-1]) for index, history in self.confirmed.items())
        return sorted(i for i, event in last if isinstance(event, Signature) and event.confirmed[i] == "accepted")

    @cached_property
    def for_training(self) -> set[int]:
        """The confirmed slices that a model learns from. Those only accepted would drown the corrected ones."""
        return self.confirmed.keys() - self.only_accepted

    def signed(self, classes: ClassList) -> Signature | None:
        """Return the signature that is in force. One that knows nothing of a newer class is not."""
        required = (key for each in classes.classes for key in each.required)
        return self.signature if self.signature and set(self.signature.answered).issuperset(required) else None

    def after(self, event: Event) -> "VolumeLabels":
        return replace(self, events=(*self.events, event), **self._changes(event))

    def _changes(self, event: Event) -> dict[str, Any]:
        if isinstance(event, Skip):
            return {"skipped": self.skipped.union(event.slices)}
        if isinstance(event, Discard):
            return self._discarding(event)
        if isinstance(event, Reopen):
            return {"signature": None, "reopened": event}
        if isinstance(event, End | Island):
            return {"removals": (*self.removals, event)}
        if isinstance(event, Reading):
            return {"readings": dict.fromkeys(event.drafts, event) | self.readings}
        if isinstance(event, Review):
            return {"reviews": self.reviews | dict.fromkeys(event.slices, event)}
        changes = self._labelling(event)
        if isinstance(event, Signature) and len(changes["confirmed"]) == event.volume.slices and not event.flagged:
            return changes | {"signature": event, "reopened": None}
        return changes | ({"signature": None} if event.confirmed.keys() - event.unchanged else {})

    def _discarding(self, event: Discard) -> dict[str, Any]:
        drafts, conflicts = dict(self.drafts), dict(self.conflicts)
        for index in event.slices:
            if event.conflict is None:
                drafts.pop(index, None)
            elif others := tuple(e for e in conflicts.pop(index, ()) if e.id != event.conflict):
                conflicts[index] = others
        removals = tuple(each for each in self.removals if each.id != event.conflict)
        return {"drafts": drafts, "conflicts": conflicts, "removals": removals}

    def _labelling(self, event: MaskEvent) -> dict[str, Any]:
        confirmed, drafts, conflicts = dict(self.confirmed), dict(self.drafts), dict(self.conflicts)
        for index in event.confirmed:
            confirmed[index] = on_top(confirmed.get(index, ()), event, index)
            drafts.pop(index, None)
            conflicts.pop(index, None)
        for index in event.drafts:
            drafts[index] = on_top(drafts.get(index, ()), event, index)
        for index in event.flagged:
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

    def is_confirmed(self, slice_id: SliceId) -> bool:
        return slice_id.key in self.volumes and slice_id.slice in self.volumes[slice_id.key].confirmed

    def is_closed(self, slice_id: SliceId) -> bool:
        """Confirmed or skipped, and so never asked for again."""
        labels = self.volumes.get(slice_id.key)
        return labels is not None and (slice_id.slice in labels.confirmed or slice_id.slice in labels.skipped)

    def closed(self) -> Iterator[SliceId]:
        return chain(self.confirmed(), self.skipped())

    def skipped(self) -> Iterator[SliceId]:
        return (SliceId(key, index) for key, labels in self.volumes.items() for index in sorted(labels.skipped))

    def confirmed(self, side: Split | None = None) -> Iterator[SliceId]:
        for key, labels in self.volumes.items():
            if side in (None, labels.side):
                yield from (SliceId(key, index) for index in labels.confirmed)

    def changed_since(self, number: int) -> set[SliceId]:
        """Return the slices whose label has changed after event `number`, and that a model learns from."""
        return {
            SliceId(key, index)
            for key, labels in self.volumes.items()
            if labels.events[-1].id > number
            for event in labels.since(number)
            for index in event.confirmed.keys() - event.unchanged
            if not isinstance(event, Signature) or index in labels.for_training
        }


def on_top(history: SliceHistory, event: MaskEvent, index: int) -> SliceHistory:
    """Add an event to a slice's history, and drop those that it wholly replaces."""

    def is_replaced(old: MaskEvent) -> bool:
        return set(old.answered) <= set(event.answered) and (
            index not in event.regions or event.region(index).contains(old.region(index))
        )

    return (*(old for old in history if not is_replaced(old)), event)
