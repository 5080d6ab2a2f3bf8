"""Where one image of a folder is, and how to read it from there."""

import hashlib
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from cachetools import LRUCache, cached
from pydantic import BaseModel

from nextslice.arrays import Array
from nextslice.images.dicom.headers import series_of
from nextslice.images.dicom.stacks import main_stack
from nextslice.images.formats import archive
from nextslice.images.formats.files import read_grid, read_image, reading, split_suffix
from nextslice.images.grid import Grid
from nextslice.images.image import Image, check_size
from nextslice.images.resample import resampled

KEPT_CINE_BYTES = 2**27


class Packed(BaseModel, frozen=True):
    """Where an image is inside an archive."""

    files: tuple[str, ...]
    part: str
    data: tuple[str, ...]


@dataclass(frozen=True)
class Source:
    """The file, the files of several channels, or the DICOM files that hold one image."""

    name: str
    """The volume's id: its path below the folder, without suffix or channel; or its series' UID."""
    paths: tuple[Path, ...]
    part: str = ""
    """Which of the images in those files it is, if they hold several. Each format has its own way to say so."""
    data: tuple[Path, ...] = ()
    """The files that hold the voxels of detached headers."""
    siblings: tuple[Path, ...] = field(default=(), compare=False)
    """All files of the series or numbered run that it is one volume of, or nothing."""
    members: tuple["Source", ...] = ()
    """The scans that are resampled to be its channels, if any. `paths` are then those of the finest."""
    channel_names: tuple[str, ...] = field(default=(), compare=False)
    """What each of its files or members shows, such as `t2`, if that is known."""

    @property
    def files(self) -> tuple[Path, ...]:
        """Every file that it is read from."""
        return tuple(path for each in self.members or (self,) for path in (*each.paths, *each.data))

    @property
    def lead(self) -> "Source":
        """The member that gives it its grid; or itself."""
        return next((each for each in self.members if (each.paths, each.part) == (self.paths, self.part)), self)

    @property
    def is_dicom(self) -> bool:
        return not (split_suffix(self.paths[0].name)[1] or archive.is_archive(self.paths[0]))

    @property
    def is_packed_dicom(self) -> bool:
        return archive.is_archive(self.paths[0]) and not split_suffix(Packed.model_validate_json(self.part).files[0])[1]

    @property
    def recording(self) -> str:
        """A name that the frames of one cine, the images of one file and the volumes of one series have in common."""
        if self.is_dicom or self.is_packed_dicom:
            return series_of(self.name.rpartition("/")[2])
        is_packed = archive.is_archive(self.paths[0])
        has_part = Packed.model_validate_json(self.part).part if is_packed else self.part
        return self.name.rpartition("-t")[0] if has_part else self.name

    @property
    def cine_frame(self) -> int | None:
        """Its place on the fourth axis, if it is one frame of a NIfTI cine."""
        return int(self.part) if self.part.isdecimal() and not self.is_dicom else None

    def signature(self) -> str:
        """Return a text that changes whenever one of the files does."""
        try:
            stats = [(path.name, path.stat()) for path in self.files]
        except OSError:
            return ""
        text = ";".join(f"{name}:{s.st_size}:{s.st_mtime_ns}:{s.st_ctime_ns}" for name, s in stats)
        return hashlib.sha256(os.fsencode(text)).hexdigest() if self.is_dicom else text

    def read(self) -> Image:
        if self.members:
            return self._read_members()
        with self.unpacked() as source:
            if (frame := source.cine_frame) is None:
                image = read_image(source.paths, source.part, source.data)
            else:
                whole = _read_cine(source.paths, source.data, source.signature())
                image = Image(whole.voxels[frame : frame + 1].copy(order="K"), whole.layout)
        return image.converted() if self.part else image

    def header_grid(self) -> Grid | None:
        """Return the grid of a series or a single file, without reading its voxels."""
        if not self.is_dicom:
            return read_grid(self.paths[0])
        with reading(self.paths[0], quote=False):
            return main_stack(self.paths, self.part).grid

    def _read_members(self) -> Image:
        lead = self.lead.read()
        grid = lead.layout.grid
        channels: list[Array] = []
        for member in self.members:
            image = lead if member == self.lead else member.read()
            check_size((len(channels) + len(image.voxels), *grid.shape), np.float32().itemsize)
            for channel in image.voxels:
                darkest = float(np.nan_to_num(channel).min())
                channels.append(resampled(channel, image.layout.grid, grid, is_smooth=True, outside=darkest))
        return Image(np.stack(channels), lead.layout).converted()

    def inside(self, folder: Path) -> "Source":
        """Return the source that this one in an archive is, once that has been unpacked to `folder`."""
        packed = Packed.model_validate_json(self.part)
        paths, data = (tuple(folder / name for name in names) for names in (packed.files, packed.data))
        return Source(self.name, paths, packed.part, data)

    @contextmanager
    def unpacked(self, *, one_file: bool = False) -> Iterator["Source"]:
        """Yield this source itself or, for one in an archive, a temporary copy of its files, or of the middle one."""
        if not archive.is_archive(self.paths[0]):
            yield self
            return
        packed = Packed.model_validate_json(self.part)
        if one_file:
            packed = Packed(files=(packed.files[len(packed.files) // 2],), part="", data=())
        with reading(self.paths[0], quote=False), archive.unpacked(self.paths[0], packed.files + packed.data) as folder:
            yield replace(self, part=packed.model_dump_json()).inside(folder)


@dataclass(frozen=True)
class Skipped:
    """A file that is not used, or not wholly, or not without a guess; and why."""

    file: str
    reason: str
    is_private: bool = False
    """The names of DICOM files and folders are often the patient's, and stay out of logs."""
    is_note: bool = False
    """Whether it is only worth knowing, and no reason for a command to fail."""
    needs_choice: bool = False
    """Whether a setting should decide it before anyone labels. The first page shows these openly."""


def shown(path: Path, root: Path) -> str:
    """Return a path below `root` as text that JSON and SQLite accept."""
    return path.relative_to(root).as_posix().encode(errors="replace").decode()


@cached(LRUCache(KEPT_CINE_BYTES, getsizeof=lambda image: image.voxels.nbytes), lock=threading.Lock())
def _read_cine(paths: tuple[Path, ...], data: tuple[Path, ...], signature: str) -> Image:
    """Keep a cine for its next frame, since a gzipped file can only be read from its start."""
    return read_image(paths, data=data)
