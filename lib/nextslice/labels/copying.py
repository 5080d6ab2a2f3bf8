"""Append copies of label events to a volume's history, without replacing anyone's newer work."""

from collections.abc import Callable, Iterable
from datetime import datetime

from nextslice.labels.event_files import Planes
from nextslice.labels.events import BaseEvent, Discard, Entry, Event, Import, Labelling, MaskEvent, Skip
from nextslice.labels.index import VolumeLabels
from nextslice.labels.labels import Labels

Stamp = tuple[datetime, str]


def stamp(event: BaseEvent) -> Stamp:
    """Return what an event has in common with its copies, and with no other event of the same volume."""
    return event.time, event.author


def not_yet_copied(events: Iterable[Event], target: VolumeLabels) -> list[Event]:
    """Return the events that have no copy among a volume's own."""
    present = set(map(stamp, target.events))
    return [event for event in events if stamp(event) not in present]


class EventCopier:
    """Copy events from one history to another, in order. A copy has a new id, and the original's author and time.

    Args:
        labels: Where the copies are stored.
        source: All the events of the history that is copied from.
        next_id: Gives an unused event id.
    """

    def __init__(self, labels: Labels, source: Iterable[Event], next_id: Callable[[], int]) -> None:
        self._labels = labels
        self._next_id = next_id
        self._stamps = {event.id: stamp(event) for event in source}
        self._in_source = set(self._stamps.values())

    def add(self, event: Event, pixels: Planes) -> None:
        """Store a copy of an event that already has the target's volume, slice numbers and class ids."""
        target = self._labels.index.of(event.volume.key)
        event = event.with_event_ids(lambda number: self._copy_of(number, target))
        self._labels.add(self._giving_way(event, target).replaced(id=self._next_id()), pixels)

    def _giving_way(self, event: Event, target: VolumeLabels) -> Event:
        """Keep an event from replacing what people have done only in the target."""
        if isinstance(event, Skip):
            return event.replaced(slices=tuple(index for index in event.slices if index not in target.confirmed))
        if isinstance(event, Discard) and event.conflict is None:
            return event.replaced(slices=tuple(i for i in event.slices if not self._foreign(target.drafts.get(i, ()))))
        if isinstance(event, Labelling):
            entries = {index: self._entry(event, index, target) for index in event.entries}
            return event.replaced(entries={index: entry for index, entry in entries.items() if entry})
        return event

    def _entry(self, event: MaskEvent, index: int, target: VolumeLabels) -> Entry | None:
        entry = event.entries[index]
        if entry.outcome == "draft":
            return None if self._foreign(target.drafts.get(index, ())) else entry
        newer = [other for other in self._foreign(target.confirmed.get(index, ())) if not isinstance(other, Import)]
        if entry.confirms and all(set(event.answered).isdisjoint(other.answered) for other in newer):
            under = None if entry.under is None else (*entry.under, *(other.id for other in newer))
            is_repeat = entry.outcome == "unchanged" and index in target.confirmed
            is_repeat = is_repeat and not self._foreign(target.confirmed[index])
            return entry.replaced(outcome="unchanged" if is_repeat else "confirmed", under=under)
        return None if isinstance(event, Import) else entry.replaced(outcome="conflict")

    def _foreign(self, events: Iterable[MaskEvent]) -> list[MaskEvent]:
        """Return the events that were made in the target, and are no copies from the source."""
        return [event for event in events if stamp(event) not in self._in_source]

    def _copy_of(self, number: int, target: VolumeLabels) -> int:
        """Return the id that a source event has in the target, or 0, which no event has."""
        return next((event.id for event in target.events if stamp(event) == self._stamps.get(number)), 0)
