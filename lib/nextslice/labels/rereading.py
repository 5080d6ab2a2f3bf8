"""Move the labels that release 0.2.0 stored onto the same anatomy, where their file is now read differently."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from nextslice.arrays import Mask
from nextslice.dataset.cases import Case, Volume
from nextslice.images.earlier import EarlierReading
from nextslice.images.region import Region
from nextslice.images.slicing import planes
from nextslice.labels.event_files import Planes
from nextslice.labels.events import Event, MaskEvent


class Rereading:
    """Rewrites an earlier volume's events, in their order, for the case that its file is now."""

    def __init__(self, old: Volume, case: Case, earlier: EarlierReading) -> None:
        self._old, self._case, self._earlier = old, case, earlier
        self._drawn_on: dict[int, int] = {}

    @property
    def is_possible(self) -> bool:
        """Whether the case is sliced in the plane that was labelled."""
        return self._earlier.order[self._case.volume.axis] == self._old.axis

    def moved(self, event: Event, pixels: Planes) -> tuple[Event, Planes]:
        volume = self._case.volume
        changes: dict[str, Any] = {"name": self._case.name, "volume": volume}
        if not isinstance(event, MaskEvent):
            return event.model_copy(update=changes | {"slices": self._numbers(event.slices)}), {}

        confirmed, flagged, regions = {}, set(self._numbers(event.flagged)), {}
        for old in (*event.confirmed, *event.flagged):
            for index, region in self._places(old, event.region(old)):
                if region != Region.whole(volume.plane_shape):
                    regions[index] = region
                if old not in event.confirmed:
                    continue
                # Pages that were slices may now be channels of one. Answers for two of them are a conflict.
                if self._drawn_on.get(index, old) in event.confirmed:
                    confirmed[index] = event.confirmed[old]
                else:
                    flagged.add(index)
                if old in pixels and pixels[old].any():
                    self._drawn_on.setdefault(index, old)
        changes |= {
            "regions": regions,
            "confirmed": confirmed,
            "flagged": tuple(sorted(flagged - confirmed.keys())),
            "drafts": tuple(index for index in self._numbers(event.drafts) if index not in confirmed),
        }
        carried = self._carried(pixels)
        return event.model_copy(update=changes), {index: carried[index] for index in self._numbers(pixels)}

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
