"""The pool's images as they were at one moment."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel

from nextslice.arrays import Array, Floats, Indices
from nextslice.errors import ConflictError, UserError
from nextslice.images.display import Display, display_of
from nextslice.images.earlier import EarlierReading
from nextslice.images.image import Image, Layout
from nextslice.images.intensity import Intensity
from nextslice.images.masks.sets import Target
from nextslice.images.slicing import Slicing
from nextslice.images.source import Skipped, Source
from nextslice.images.summary import content_key


class Volume(BaseModel, frozen=True):
    """An image's content, whatever its file is called."""

    key: str
    layout: Layout
    axis: int
    intensity: tuple[Intensity, ...]
    members: tuple[str, ...] = ()
    """The key that each scan has by itself, if several were joined into it. That of its grid comes first."""

    @property
    def slices(self) -> int:
        return self.layout.grid.shape[self.axis]

    @property
    def channels(self) -> int:
        return len(self.intensity)

    @property
    def plane_shape(self) -> tuple[int, int]:
        """A slice's shape, with the file's own axes."""
        first, second = (length for axis, length in enumerate(self.layout.grid.shape) if axis != self.axis)
        return first, second

    @cached_property
    def slicing(self) -> Slicing:
        return Slicing.of(self.layout.grid, self.axis)


class SliceId(NamedTuple):
    """One slice of one volume."""

    key: str
    slice: int


@dataclass(frozen=True)
class Case:
    """A volume under its present name."""

    source: Source
    signature: str
    volume: Volume
    thumbnails: Floats
    earlier: tuple[EarlierReading, ...] = ()
    is_stale: bool = False
    """Whether an earlier release read it last, which may have made other voxels of it."""

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def display(self) -> Display:
        return display_of(self.source, self.signature)

    @property
    def is_current(self) -> bool:
        return self.source.signature() == self.signature

    def read(self) -> Image:
        """Read the voxels that `volume.key` stands for. It raises rather than return any others."""
        try:
            image = self.source.read()
        except UserError as error:
            raise ConflictError(f"{self.name} can no longer be read: {error}.") from error
        if not self.is_current:
            raise ConflictError(f"{self.name} has just changed on disk. Try again.")
        if self.is_stale and content_key(image) != self.volume.key:
            raise ConflictError(
                f"{self.name} is now read differently. Serve the study once, so that its labels follow."
            )
        return image


@dataclass(frozen=True)
class Screening:
    """What a study's method makes of the pool's images before any mask is there."""

    unwanted: frozenset[str] = frozenset()
    """The keys of the images that are never asked for."""
    skipped: Sequence[Skipped] = ()
    rounds_without_masks: int = 0
    """How many rounds the method can learn from these images as they are."""
    facts: Mapping[str, Any] = field(default_factory=dict)
    """All else that it knows of them, as JSON. Its rounds are given this, and nothing else reads it."""
    to_judge: Sequence[str] = ()
    """The keys of the frames that sheets ask about first. No round starts by itself meanwhile."""
    labels_version: int | None = None
    """The newest event that it takes into account, if it depends on the labels at all."""


class Dataset:
    """The pool's cases, with their slices numbered from 0. It never changes; a rescan makes a new one."""

    def __init__(
        self,
        cases: Sequence[Case] = (),
        *,
        aliases: Mapping[str, Case] | None = None,
        skipped: Sequence[Skipped] = (),
        unused: Sequence[Path] = (),
        twins: Sequence[Source] = (),
    ) -> None:
        self.cases = cases
        self.skipped = skipped
        self._twins = twins
        self.unused = unused
        """The files of the images that have another channel count than the pool."""
        self.by_name = {**(aliases or {}), **{case.name: case for case in cases}}
        self.by_key = {case.volume.key: case for case in cases}
        self._starts = np.array([0, *accumulate(case.volume.slices for case in cases)])
        self._start_of = dict(zip(self.by_key, self._starts.tolist(), strict=False))
        self.total_slices = int(self._starts[-1])
        self.channels = max((case.volume.channels for case in cases), default=None)

    @property
    def targets(self) -> list[Target]:
        """The cases as masks are paired with them, under each of their names."""
        pairs = [
            *((case.source, case) for case in self.cases),
            *((twin, self.by_name[twin.name]) for twin in self._twins),
        ]
        return [Target(source.name, case.volume.key, source, case.volume.layout) for source, case in pairs]

    @cached_property
    def thumbnails(self) -> Floats:
        return np.concatenate([case.thumbnails for case in self.cases])

    @cached_property
    def off_centre(self) -> Floats:
        """0 for the middle of a volume, nearly 1 at its ends."""
        counts = [case.volume.slices for case in self.cases]
        return np.concatenate([np.abs(2 * np.arange(count) + 1 - count) / count for count in counts])

    def slice_at(self, position: int) -> SliceId:
        number = int(np.searchsorted(self._starts, position, side="right")) - 1
        return SliceId(self.cases[number].volume.key, int(position - self._starts[number]))

    def positions(self, slices: Iterable[SliceId]) -> Indices:
        """Return each slice's number in the pool, or -1 if its volume has left it."""
        start_of = self._start_of
        return np.array([start_of[key] + index if key in start_of else -1 for key, index in slices], np.intp)

    def marking(self, slices: Iterable[SliceId]) -> Array:
        """Return one flag for each slice of the pool: whether it is one of these."""
        flags = np.zeros(self.total_slices + 1, bool)
        flags[self.positions(slices)] = True
        return flags[:-1]

    def whole(self, keys: Container[str]) -> Array:
        """Return one flag for each slice of the pool: whether its volume is one of these."""
        return np.repeat(np.array([key in keys for key in self.by_key], bool), np.diff(self._starts))

    def slices_of(self, keys: Iterable[str]) -> list[SliceId]:
        return [SliceId(key, index) for key in keys for index in range(self.by_key[key].volume.slices)]
