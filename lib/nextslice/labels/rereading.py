"""Move the labels that release 0.2.0 stored onto the same anatomy, where their file is now read differently."""

from collections.abc import Iterable, Iterator

import numpy as np

from nextslice.arrays import Mask
from nextslice.dataset.cases import Case, Volume
from nextslice.images.earlier import EarlierReading
from nextslice.images.region import Region
from nextslice.images.slicing import planes
from nextslice.labels.event_files import Planes
from nextslice.labels.events import Entry, Event, MaskEvent


class Rereading:
    """Rewrites an earlier volume's events, in their order, for the case that its file is now."""

    def __init__(self, old: Volume, case: Case, earlier: EarlierReading) -> None:
        self._old = old
        self._case = case
        self._earlier = earlier
        self._drawn_on: dict[int, int] = {}

    @property
    def is_possible(self) -> bool:
        """Whether the case is sliced in the plane that was labelled."""
        return self._earlier.order[self._case.volume.axis] == self._old.axis

    def moved(self, event: Event, pixels: Planes) -> tuple[Event, Planes]:
        moved = event.moved(self._case.name, self._case.volume, self._places)
        if not isinstance(event, MaskEvent):
            return moved, {}
        carried = self._carried(pixels)
        return moved.replaced(entries=self._entries(event, pixels)), {i: carried[i] for i in self._numbers(pixels)}

    def _entries(self, event: MaskEvent, pixels: Planes) -> dict[int, Entry]:
        """Pages that were slices may now be channels of one. Answers for two of them are a conflict."""
        whole = Region.whole(self._case.volume.plane_shape)
        entries: dict[int, Entry] = {}
        for old, entry in event.entries.items():
            for index, region in self._places(old, event.region(old)):
                moved = entry.replaced(region=None if region == whole else region)
                if entry.confirms and self._drawn_on.get(index, old) not in event.confirmed:
                    moved = moved.replaced(outcome="conflict")
                if index not in entries or moved.confirms:
                    entries[index] = moved
                if entry.confirms and old in pixels and pixels[old].any():
                    self._drawn_on.setdefault(index, old)
        return entries

    def _carried(self, pixels: Planes) -> Mask:
        mask = np.zeros(self._old.layout.grid.shape, np.uint8, order="F")
        for index, plane in pixels.items():
            planes(mask, self._old.axis)[index] = plane
        return planes(self._earlier.carry(mask, self._case.volume.layout.grid.shape), self._case.volume.axis)

    def _places(self, old: int, region: Region) -> Iterator[tuple[int, Region]]:
        """Yield the slices that a part of an earlier slice is on, each with its part."""
        inside = np.zeros(self._old.plane_shape, np.uint8)
        inside[region.pixels] = 1
        carried = self._carried({old: inside})
        for index in np.flatnonzero(carried.any(axis=(1, 2))).tolist():
            yield index, Region.around(carried[index])

    def _numbers(self, slices: Iterable[int]) -> tuple[int, ...]:
        carried = self._carried(dict.fromkeys(slices, np.ones(self._old.plane_shape, np.uint8)))
        return tuple(np.flatnonzero(carried.any(axis=(1, 2))).tolist())
