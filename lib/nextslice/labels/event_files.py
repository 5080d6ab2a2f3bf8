"""The label files: a JSON sidecar for each event, and a NIfTI file with the slices of each that has pixels."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

import numpy as np

from nextslice.arrays import Mask
from nextslice.dataset.state import migrations
from nextslice.durable import PARTIAL, file_digest, read_stored, remove_stored, replacing, store_text
from nextslice.errors import UserError
from nextslice.images.formats.files import read_file, write_mask
from nextslice.images.image import Layout
from nextslice.images.slicing import planes
from nextslice.labels.events import EVENTS, BaseEvent, Event, MaskEvent

Planes = Mapping[int, Mask]
"""Slices by their number, with the file's own axes. One that is missing is blank."""
E = TypeVar("E", bound=BaseEvent)


class EventFiles:
    """These files are the record of a study's labels. The database can be rebuilt from them."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def mask_path(self, event: BaseEvent) -> Path:
        return self._folder / event.volume.key / f"{event.id:06d}.nii.gz"

    def sidecar(self, event: BaseEvent) -> Path:
        return self._folder / event.volume.key / f"{event.id:06d}.json"

    def write(self, event: E, pixels: Planes) -> E:
        """Write an event, and return it with its checksum. The sidecar comes last: an event exists once that does."""
        if isinstance(event, MaskEvent):
            volume = event.volume
            first = min(pixels, default=0)
            shape = list(volume.layout.grid.shape)
            shape[volume.axis] = max(pixels, default=0) + 1 - first
            start = [first if axis == volume.axis else 0 for axis in range(3)]
            slab = np.zeros(shape, np.uint8, order="F")
            for index, plane in pixels.items():
                planes(slab, volume.axis)[index - first] = plane
            with replacing(self.mask_path(event)) as temporary:
                write_mask(temporary, slab, Layout(format="nifti", grid=volume.layout.grid.part(start, slab.shape)))
                event = event.replaced(sha256=file_digest(temporary), first_slice=first)
        store_text(self.sidecar(event), event.model_dump_json(indent=1, exclude_none=True))
        return event

    def discard(self, event: BaseEvent) -> None:
        """Undo a write that was never acknowledged."""
        remove_stored(self.sidecar(event))
        self.mask_path(event).unlink(missing_ok=True)

    def verify(self, event: MaskEvent) -> None:
        """Check a mask file against its checksum. nibabel stops before gzip's own, and would miss a changed byte."""
        path = self.mask_path(event)
        if not path.exists() or event.sha256 not in (None, file_digest(path)):
            raise UserError(f"The stored label {path} is missing or has changed. Restore it from a backup.")

    def read(self, event: BaseEvent) -> dict[int, Mask]:
        """Return an event's slices, with the values that they were stored with."""
        if not isinstance(event, MaskEvent):
            return {}
        self.verify(event)
        path = self.mask_path(event)
        try:
            slab = read_file(path).voxels[0].astype(np.uint8, copy=False)
        except UserError as error:
            raise UserError(f"The stored label {path} cannot be read: {error}. Restore it from a backup.") from error
        return dict(enumerate(planes(slab, event.volume.axis), event.first_slice))

    def highest_id(self) -> int:
        """Return the highest id of any file, also of a mask without a sidecar, so that none is ever written over."""
        stems = (path.name.partition(".")[0] for path in self._folder.glob("*/*"))
        return max((int(stem) for stem in stems if stem.isdecimal()), default=0)

    def sidecars(self) -> list[Path]:
        return sorted((p for p in self._folder.glob("*/*.json") if p.stem.isdecimal()), key=lambda p: int(p.stem))

    def event(self, sidecar: Path) -> Event:
        try:
            event = EVENTS.validate_python(migrations.event(json.loads(read_stored(sidecar))))
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{sidecar} is damaged, or from a newer release of nextslice.") from error
        if self.sidecar(event) != sidecar:
            raise UserError(f"{sidecar} has been moved or renamed. It belongs at {self.sidecar(event)}.")
        return event

    def clear_partial(self) -> None:
        for path in self._folder.glob(f"*/{PARTIAL}*"):
            path.unlink()
