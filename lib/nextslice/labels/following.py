"""Let labels follow their slices when an image grows, is read differently, or is joined with other scans."""

import logging
import math
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from nextslice.dataset.cases import Case, Dataset, Volume
from nextslice.errors import ConflictError
from nextslice.images.dicom.headers import series_of
from nextslice.images.earlier import EarlierReading
from nextslice.images.region import Region
from nextslice.images.subgrid import Subgrid
from nextslice.images.summary import content_key
from nextslice.labels.copying import Stamp, not_yet_copied, stamp
from nextslice.labels.event_files import Planes
from nextslice.labels.events import Event, Signature
from nextslice.labels.index import LabelIndex, VolumeLabels
from nextslice.labels.regridding import Regridding
from nextslice.labels.rereading import Rereading
from nextslice.labels.service import AnnotationService
from nextslice.labels.store import Store

logger = logging.getLogger(__name__)


class LabelFollower:
    """Copy the events of a volume that has left the pool to the one that now has its name and all of its voxels.

    The originals stay. What is left to copy is worked out from the events alone, so a crash loses nothing and
    repeats nothing, and a late answer for the old volume follows too.
    """

    def __init__(self, store: Store, service: AnnotationService) -> None:
        self._store = store
        self._service = service
        self._following = threading.Lock()
        self._places: dict[tuple[str, str], Subgrid | None] = {}

    def follow(self) -> None:
        """Copy whatever has not been copied yet. Call this after a scan."""
        with self._following:
            self._follow_all()

    def _follow_all(self) -> None:
        for case in self._store.dataset.cases:
            for earlier in case.earlier:
                self._follow_rereading(case, earlier)
        self._follow_joining()
        pairs = _replacements(self._store.labels.index, self._store.dataset)
        # Of a series that grew twice, the larger version goes first: its history has the smaller one's in order.
        for known, case in sorted(pairs, key=lambda pair: -_size(pair[0])):
            with suppress(ConflictError):  # it is changing again, and the next scan sees to it
                self._follow(known, case)

    def _follow_rereading(self, case: Case, earlier: EarlierReading) -> None:
        labels = self._store.labels
        events = labels.index.of(earlier.key).events
        if not (missing := {event.id for event in not_yet_copied(events, labels.index.of(case.volume.key))}):
            return
        if not (rereading := Rereading(events[0].volume, case, earlier)).is_possible:
            return
        logger.info("%s is now read differently, and its labels follow", case.name)
        moved = (rereading.moved(event, labels.files.read(event)) for event in events)
        self._service.copy(events, (copy for copy in moved if copy[0].id in missing))

    def _follow_joining(self) -> None:
        """Copy labels from scans to the case that they have been joined into, and back once they are parted."""
        dataset = self._store.dataset
        gone = [key for key in self._store.labels.index.volumes if key not in dataset.by_key]
        with_scan = defaultdict(list)
        for case in dataset.cases if gone else ():
            for key in _scans(case.volume):
                with_scan[key].append(case)
        leads = {case.volume.members[0] for case in dataset.cases if case.volume.members} if gone else set()
        for key in sorted(gone, key=lambda key: key not in leads):  # of two answers, that on the case's grid stands
            known = self._store.labels.index.of(key)
            old = self._store.catalog.volume(key) or known.events[0].volume
            near = {case.name: case for scan in _scans(old) for case in with_scan[scan]}.values()
            ways = [(case, Regridding(old, case)) for case in near if _is_same_patient(known, old, case)]
            for case, regridding in [way for way in ways if way[1].is_same_grid] or ways:
                self._regrid(known, case, regridding)

    def _regrid(self, known: VolumeLabels, case: Case, regridding: Regridding) -> None:
        labels = self._store.labels
        missing = not_yet_copied(known.events, labels.index.of(case.volume.key))
        if missing and regridding.is_possible:
            logger.info("%s now has other channels, and its labels follow", case.name)
            self._service.copy(known.events, (regridding.moved(event, labels.files.read(event)) for event in missing))

    def _follow(self, known: VolumeLabels, case: Case) -> None:
        labels = self._store.labels
        old = known.events[0].volume
        new = case.volume
        if not (missing := not_yet_copied(known.events, labels.index.of(new.key))):
            return
        if (old.key, new.key) not in self._places:
            self._places[old.key, new.key] = place_in(case, old)
        if (place := self._places[old.key, new.key]) is None:
            return
        logger.info("%s has grown from %d to %d slices, and its labels follow", case.name, old.slices, new.slices)
        self._service.copy(known.events, (_moved(event, labels.files.read(event), case, place) for event in missing))


def superseded(index: LabelIndex, dataset: Dataset) -> set[str]:
    """Return the keys of the volumes that have left the pool, and whose events have all followed to another."""
    gone = {key: known for key, known in index.volumes.items() if key not in dataset.by_key}
    holders: dict[Stamp, set[str]] = defaultdict(set)
    for key, known in index.volumes.items() if gone else ():
        for event in known.events:
            holders[stamp(event)].add(key)

    def has_successor(known: VolumeLabels) -> bool:
        with_all_events = set.intersection(*(holders[stamp(event)] for event in known.events))
        return any(other in dataset.by_key or _size(index.of(other)) > _size(known) for other in with_all_events)

    return {key for key, known in gone.items() if has_successor(known)}


def _replacements(index: LabelIndex, dataset: Dataset) -> Iterator[tuple[VolumeLabels, Case]]:
    """Yield the labels of each volume that has left the pool, with any case that now has one of its names."""
    by_series = defaultdict(list)  # the runs of a series with a gap become one volume when the gap is filled
    for name, case in dataset.by_name.items() if index.volumes.keys() - dataset.by_key.keys() else ():
        by_series[series_of(name)].append(case)
    for key, known in index.volumes.items():
        if key not in dataset.by_key:
            for name in sorted({series_of(event.name) for event in known.events} & by_series.keys()):
                yield from ((known, case) for case in by_series[name])


def _scans(volume: Volume) -> tuple[str, ...]:
    return volume.members or (volume.key,)


def _is_same_patient(known: VolumeLabels, old: Volume, case: Case) -> bool:
    """One shared scan is not enough: files may have been swapped, and a blank stand-in is the same in many cases."""
    before = _scans(old)
    now = _scans(case.volume)
    if set(before) <= set(now) or set(now) <= set(before):
        return True
    return before[0] == now[0] and case.name == known.events[-1].name


def _size(known: VolumeLabels) -> int:
    return math.prod(known.events[0].volume.layout.grid.shape)


def place_in(case: Case, old: Volume) -> Subgrid | None:
    """Return where the old volume's slices lie in the case, if all are there with identical pixels."""
    place = Subgrid.find(old.layout.grid, case.volume.layout.grid)
    if place is None or case.volume.axis != old.axis or any(each.step > 1 for each in _in_plane(place, old.axis)):
        return None
    # The old pixels are gone, but the old key is their hash.
    return place if content_key(place.cut(case.read(), old.layout)) == old.key else None


def _moved(event: Event, pixels: Planes, case: Case, place: Subgrid) -> tuple[Event, Planes]:
    """Return an event and its pixels as they lie in the case. On slices that have grown, it covers the old part."""
    volume = case.volume
    number = place.ranges[volume.axis]
    first, second = _in_plane(place, volume.axis)
    shift = (first.start, first.start, second.start, second.start)
    if isinstance(event, Signature):  # nobody has seen what has been added
        event = event.as_answer()

    def places(index: int, region: Region) -> list[tuple[int, Region]]:
        return [(number[index], Region(*np.add(region, shift).tolist()))]

    margins = [
        (each.start, length - each.stop) for each, length in zip((first, second), volume.plane_shape, strict=True)
    ]
    padded = {number[index]: np.pad(plane, margins) for index, plane in pixels.items()}
    return event.moved(case.name, volume, places), padded


def _in_plane(place: Subgrid, axis: int) -> list[range]:
    return [each for other, each in enumerate(place.ranges) if other != axis]
