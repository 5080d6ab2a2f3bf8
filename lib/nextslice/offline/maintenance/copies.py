"""Copying stored files between a state and its backup."""

import filecmp
import shutil
from datetime import datetime
from pathlib import Path

from nextslice.durable import checksum_path, storing
from nextslice.offline.maintenance.kinds import REPLACED


class Copier:
    """Copy files from the folder `source` to the same places in `target`. Paths are given as in `source`."""

    def __init__(self, source: Path, target: Path) -> None:
        self._source = source
        self._target = target
        self.replaced = folder_for_replaced(target)

    def place(self, path: Path) -> Path:
        return self._target / path.relative_to(self._source)

    def is_same(self, path: Path) -> bool:
        """Return whether both folders have this file, with the same content."""
        filecmp.clear_cache()  # it goes by size and time, and a failing disk changes neither
        return path.exists() and self.place(path).exists() and filecmp.cmp(path, self.place(path), shallow=False)

    def copy(self, path: Path, *, keeps_old: bool) -> None:
        """Copy a file, and give the copy a checksum. With `keeps_old`, the one that it replaces goes to `replaced`."""
        place = self.place(path)
        with storing(place) as temporary:
            shutil.copy2(path, temporary)
            if keeps_old and place.exists():
                checksum_path(place).unlink(missing_ok=True)
                self.set_aside(place)

    def set_aside(self, place: Path) -> None:
        """Move a file or folder of the target to `replaced`."""
        kept = self.replaced / place.relative_to(self._target)
        kept.parent.mkdir(parents=True, exist_ok=True)
        place.rename(kept)


def folder_for_replaced(state: Path) -> Path:
    """Name a new folder in a state for the files that a repair replaces."""
    return state / f"{REPLACED}{datetime.now():%Y%m%d-%H%M%S-%f}"
