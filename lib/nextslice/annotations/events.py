"""A label version: one upload, kept whole in a file that is never changed, with a sidecar that explains it."""

import hashlib
from datetime import datetime
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, ValidationError

from nextslice.annotations.submissions import Origin
from nextslice.arrays import Mask
from nextslice.dataset.cases import Volume
from nextslice.durable import PARTIAL, replacing, write_text
from nextslice.errors import UserError
from nextslice.images.formats import read_file, write_mask

Split = Literal["training", "validation"]


class Version(BaseModel, frozen=True):
    format: Literal[1] = 1
    id: int
    """Counts up over the whole study."""
    time: datetime
    author: str
    name: str
    """The volume's id at the time. The label is bound to `volume.key`, not to this."""
    volume: Volume
    side: Split
    request: str | None = None
    imported_sha256: str | None = None
    restored_from: int | None = None
    sha256: str | None = None
    """Of the mask's file."""
    classes: tuple[str, ...]
    """What the file's values 1, 2, ... mean."""
    answered: tuple[str, ...]
    confirmed: dict[int, Origin]
    unchanged: tuple[int, ...] = ()
    """Confirmed slices that already had this very label."""
    drafts: tuple[int, ...] = ()
    flagged: tuple[int, ...] = ()
    skipped: tuple[int, ...] = ()
    """Slices that are unusable. A version with these, or with the next, is a decision alone: its mask is blank."""
    discarded: tuple[int, ...] = ()
    """Slices whose drafts are no longer shown."""


class VersionFiles:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def mask_path(self, version: Version) -> Path:
        return self._folder / version.volume.key / f"{version.id:06d}.nii.gz"

    def sidecar(self, version: Version) -> Path:
        return self._folder / version.volume.key / f"{version.id:06d}.json"

    def write(self, version: Version, mask: Mask) -> Version:
        """The sidecar comes last: a version exists once that does. Returns it as it was written."""
        with replacing(self.mask_path(version)) as temporary:
            write_mask(temporary, mask, version.volume.layout)
            version = version.model_copy(update={"sha256": _digest(temporary)})
        write_text(self.sidecar(version), version.model_dump_json(indent=1))
        return version

    def discard(self, version: Version) -> None:
        """Undo a write that was never acknowledged."""
        self.sidecar(version).unlink(missing_ok=True)
        self.mask_path(version).unlink(missing_ok=True)

    def verify(self, version: Version) -> None:
        """nibabel stops reading before gzip's own checksum, so it would not notice a changed byte."""
        path = self.mask_path(version)
        if not path.exists() or version.sha256 not in (None, _digest(path)):
            raise UserError(f"The stored label {path} is missing or has changed. Restore it from a backup.")

    def read(self, version: Version) -> Mask:
        self.verify(version)
        path = self.mask_path(version)
        try:
            return read_file(path).voxels[0].astype(np.uint8, copy=False)
        except UserError as error:
            raise UserError(f"The stored label {path} cannot be read: {error}. Restore it from a backup.") from error

    def highest_id(self) -> int:
        """Counts masks without a sidecar too, so that no file is ever written over."""
        stems = (path.name.removesuffix(".nii.gz") for path in self._folder.glob("*/*.nii.gz"))
        return max((int(stem) for stem in stems if stem.isdecimal()), default=0)

    def sidecars(self) -> list[Path]:
        return sorted((p for p in self._folder.glob("*/*.json") if p.stem.isdecimal()), key=lambda p: int(p.stem))

    def version(self, sidecar: Path) -> Version:
        try:
            version = Version.model_validate_json(sidecar.read_bytes())
        except ValidationError as error:
            raise UserError(f"{sidecar} is damaged, or from a newer release of nextslice.") from error
        if self.sidecar(version) != sidecar:
            raise UserError(f"{sidecar} has been moved or renamed. It belongs at {self.sidecar(version)}.")
        return version

    def clear_partial(self) -> None:
        for path in self._folder.glob(f"*/{PARTIAL}*"):
            path.unlink()


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
