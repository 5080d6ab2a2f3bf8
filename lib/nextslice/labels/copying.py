"""Append copies of label events to a volume's history, without replacing anyone's newer work."""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any

from nextslice.labels.event_files import Planes
from nextslice.labels.events import BaseEvent, Discard, Event, Import, MaskEvent, Reading, Restore, Skip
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
        self._labels, self._next_id = labels, next_id
        self._stamps = {event.id: stamp(event) for event in source}
        self._in_source = set(self._stamps.values())

    def add(self, event: Event, pixels: Planes) -> None:
        """Store a copy of an event that already has the target's volume, slice numbers and class ids."""
        target = self._labels.index.of(event.volume.key)
        changes: dict[str, Any] = {"id": self._next_id()}
        if isinstance(event, Skip):
            changes["slices"] = tuple(index for index in event.slices if index not in target.confirmed)
        elif isinstance(event, Discard) and event.conflict is not None:
            changes["conflict"] = self._copy_of(event.conflict, target)
        elif isinstance(event, Discard):
            changes["slices"] = tuple(i for i in event.slices if not self._foreign(target.drafts.get(i, ())))
        elif isinstance(event, MaskEvent) and not isinstance(event, Reading):
            changes |= self._giving_way(event, target)
        if isinstance(event, Restore):
            changes["restored_from"] = self._copy_of(event.restored_from, target)
        self._labels.add(event.model_copy(update=changes), pixels)

    def _giving_way(self, event: MaskEvent, target: VolumeLabels) -> dict[str, Any]:
        """Return the fields that keep an event from replacing what people have done only in the target."""
        taken = {
            index
            for index in event.confirmed
            for other in self._foreign(target.confirmed.get(index, ()))
            if not isinstance(other, Import) and not set(event.answered).isdisjoint(other.answered)
        }
        return {
            "confirmed": {index: origin for index, origin in event.confirmed.items() if index not in taken},
            "flagged": () if isinstance(event, Import) else tuple(sorted({*event.flagged, *taken})),
            "drafts": tuple(index for index in event.drafts if not self._foreign(target.drafts.get(index, ()))),
            "unchanged": (),
            "bases": {},
        }

    def _foreign(self, events: Iterable[MaskEvent]) -> list[MaskEvent]:
        return [event for event in events if stamp(event) not in self._in_source]

    def _copy_of(self, number: int, target: VolumeLabels) -> int:
        """Return the id that a source event has in the target, or 0, which no event has."""
        return next((event.id for event in target.events if stamp(event) == self._stamps.get(number)), 0)
