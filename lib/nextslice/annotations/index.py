"""What is known about each slice, found by replaying the events in order."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, takewhile

from nextslice.annotations.events import Discard, Event, MaskEvent, Skip, Split
from nextslice.dataset.cases import SliceId
from nextslice.errors import NotFoundError

LISTED_VERSIONS = 20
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

    def after(self, event: Event) -> "VolumeLabels":
        confirmed, drafts, conflicts = dict(self.confirmed), dict(self.drafts), dict(self.conflicts)
        skipped, side = self.skipped, self.side
        if isinstance(event, Skip):
            skipped = skipped.union(event.slices)
        elif isinstance(event, Discard):
            for index in event.slices:
                if event.conflict is None:
                    drafts.pop(index, None)
                elif others := tuple(e for e in conflicts.pop(index, ()) if e.id != event.conflict):
                    conflicts[index] = others
        else:
            for index in event.confirmed:
                confirmed[index] = on_top(confirmed.get(index, ()), event, index)
                drafts.pop(index, None)
                conflicts.pop(index, None)
            for index in event.drafts:
                drafts[index] = on_top(drafts.get(index, ()), event, index)
            for index in event.flagged:
                conflicts[index] = (*conflicts.get(index, ()), event)
            skipped, side = skipped.difference(event.confirmed), side or (event.side if event.confirmed else None)
        return VolumeLabels((*self.events, event), confirmed, drafts, conflicts, skipped, side)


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
        """Return the slices whose label has changed after event `number`."""
        return {
            SliceId(key, index)
            for key, labels in self.volumes.items()
            if labels.events[-1].id > number
            for event in labels.since(number)
            for index in event.confirmed.keys() - event.unchanged
        }


def on_top(history: SliceHistory, event: MaskEvent, index: int) -> SliceHistory:
    """Add an event to a slice's history, and drop those that it wholly replaces."""

    def is_replaced(old: MaskEvent) -> bool:
        return set(old.answered) <= set(event.answered) and (
            index not in event.regions or event.region(index).contains(old.region(index))
        )

    return (*(old for old in history if not is_replaced(old)), event)
