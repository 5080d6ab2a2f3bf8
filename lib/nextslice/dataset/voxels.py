"""The voxels of the volumes in use, kept so that one slice can be read without reading its whole file again."""

import os
import shutil
import threading
from pathlib import Path
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache, cachedmethod

from nextslice.arrays import Array
from nextslice.dataset.cases import Case
from nextslice.dataset.volume_cache import volume_cache
from nextslice.durable import replacing

SMALL_BYTES = 2**23
"""A volume up to this size is quick to read again, and is kept in memory alone."""
MEMORY_BYTES = 2**27
CACHED_VOLUMES = 64
DISK_BYTES = 2**34
DISK_SHARE = 0.25
"""Of the free space. The labels share the disk, and must never go short."""


class _Read(NamedTuple):
    voxels: Array
    is_on_disk: bool


def _bytes_to_keep(read: _Read) -> int | None:
    return None if read.is_on_disk else read.voxels.nbytes


class VoxelCache:
    """Large volumes are unpacked to disk slice by slice, and memory-mapped. The folder is safe to delete."""

    def __init__(self, cache: Path) -> None:
        self._folder = cache / "voxels"
        self._in_memory: LRUCache[str, _Read] = volume_cache(MEMORY_BYTES, CACHED_VOLUMES, _bytes_to_keep)
        self._reading = threading.Condition()

    def unpacked(self, case: Case) -> Array | None:
        """Return a case's voxels, memory-mapped, if they are on disk."""
        try:
            os.utime(self._path(case))
            # Mapped anew for each caller, so that the pages that it touched leave this process with it.
            return np.asarray(np.load(self._path(case), mmap_mode="r")).transpose(np.argsort(_order(case)))
        except (OSError, ValueError):
            return None

    def of(self, case: Case) -> Array:
        """Return a case's (C, X, Y, Z) voxels, which must not be changed. Callers at the same time share one read."""
        return self._read(case).voxels

    @cachedmethod(
        lambda self: self._in_memory, key=lambda self, case: case.volume.key, condition=lambda self: self._reading
    )
    def _read(self, case: Case) -> _Read:
        if (mapped := self.unpacked(case)) is not None:
            return _Read(mapped, is_on_disk=True)
        voxels = case.read().voxels
        is_on_disk = voxels.nbytes > SMALL_BYTES and self._unpack(voxels.transpose(_order(case)), self._path(case))
        return _Read(voxels, is_on_disk)

    def _path(self, case: Case) -> Path:
        return self._folder / f"{case.volume.key}-{case.volume.axis}.npy"

    def _unpack(self, slices: Array, path: Path) -> bool:
        """Write a volume, making room by deleting those used longest ago. False if the disk cannot spare it."""
        try:
            files = sorted(self._folder.glob("*.npy"), key=lambda file: file.stat().st_mtime)
            used = sum(file.stat().st_size for file in files)
            room = min(DISK_BYTES, DISK_SHARE * (used + shutil.disk_usage(self._folder.parents[1]).free))
            if slices.nbytes > room:
                return False
            while used + slices.nbytes > room:
                used -= files[0].stat().st_size
                files.pop(0).unlink()
            with replacing(path) as temporary, temporary.open("wb") as file:
                header = {"descr": slices.dtype.str, "fortran_order": False, "shape": slices.shape}
                np.lib.format.write_array_header_1_0(file, header)
                for one in slices:
                    file.write(np.ascontiguousarray(one).data)
        except OSError:
            return False
        return True


def _order(case: Case) -> tuple[int, ...]:
    """Slices first, and within one the file's order, so that both writing and reading a slice are contiguous."""
    return (1 + case.volume.axis, 0, *(1 + axis for axis in (2, 1, 0) if axis != case.volume.axis))
