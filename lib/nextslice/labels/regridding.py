"""Move labels between a scan and the case that it is a channel of, by their place in the patient."""

from collections.abc import Iterable, Iterator

import numpy as np

from nextslice.arrays import Array
from nextslice.dataset.cases import Case, Volume
from nextslice.images.grid import place
from nextslice.images.region import Region
from nextslice.images.resample import parallel_axis
from nextslice.labels.event_files import Planes
from nextslice.labels.events import Event, MaskEvent, Signature, SlicesEvent


class Regridding:
    """Rewrites a volume's events for a case that shows the same anatomy, perhaps on another grid."""

    def __init__(self, old: Volume, case: Case) -> None:
        self._old = old
        self._case = case
        self._new = case.volume
        self._to_old = np.linalg.solve(old.layout.grid.matrix, self._new.layout.grid.matrix)
        centres = np.tile((np.array(self._new.layout.grid.shape) - 1) / 2, (self._new.slices, 1))
        centres[:, self._new.axis] = np.arange(self._new.slices)
        self._heights = centres @ self._to_old[old.axis, :3] + self._to_old[old.axis, 3]
        """Where each of the case's slices lies among the old ones."""

    @property
    def is_possible(self) -> bool:
        """Whether the case is sliced in the plane that was labelled."""
        return parallel_axis(self._old.layout.grid, self._old.axis, self._new.layout.grid) == self._new.axis

    @property
    def is_same_grid(self) -> bool:
        return place(self._old.layout.grid, self._new.layout.grid) is not None

    def moved(self, event: Event, pixels: Planes) -> tuple[Event, Planes]:
        if isinstance(event, Signature) and not self.is_same_grid:  # nobody has seen the resampled mask
            event = event.as_answer()
        named: Iterable[int] = ()
        if isinstance(event, MaskEvent | SlicesEvent):
            named = event.entries if isinstance(event, MaskEvent) else event.slices
        sources = self._sources(named)

        def places(old: int, region: Region) -> Iterator[tuple[int, Region]]:
            inside = np.zeros(self._old.plane_shape, np.uint8)
            inside[region.pixels] = 1
            for index, source in sources.items():
                if source == old and (carried := self._carried(inside, index)).any():
                    yield index, Region.around(carried)

        with_pixels = self._sources(pixels) | sources
        planes = {index: self._carried(pixels[old], index) for index, old in with_pixels.items() if old in pixels}
        return event.moved(self._case.name, self._new, places), planes

    def _sources(self, slices: Iterable[int]) -> dict[int, int]:
        """For each new slice that lies within one of these old ones, or has one within it, return the nearest."""
        old = np.array(sorted(slices))
        if not old.size:
            return {}
        reach = max(1.0, abs(self._to_old[self._old.axis, self._new.axis])) / 2
        offsets = self._heights[:, None] - old + 1e-6  # a slice on the border of two belongs to the later
        nearest = np.abs(offsets).argmin(axis=1)
        return {index: int(old[at]) for index, at in enumerate(nearest) if abs(offsets[index, at]) < reach}

    def _carried(self, plane: Array, index: int) -> Array:
        """Return an old slice as it lies on one of the new ones."""
        first, second = np.ogrid[: self._new.plane_shape[0], : self._new.plane_shape[1]]
        padded = np.pad(plane, 1)
        indices = []
        for row, length in zip(np.delete(self._to_old[:3], self._old.axis, 0), plane.shape, strict=True):
            steps = np.delete(row[:3], self._new.axis)
            position = first * steps[0] + second * steps[1] + index * row[self._new.axis] + row[3]
            indices.append(np.floor(position + 0.5 + 1e-6).clip(-1, length).astype(np.intp) + 1)
        return padded[indices[0], indices[1]]
