"""Notice when the folder of images has been moved or unmounted."""

import os
from contextlib import suppress
from pathlib import Path

from nextslice.durable import identity
from nextslice.errors import UnavailableError


class ImagesFolder:
    """Tell the folder that the server started on from the empty one that an unmount leaves at its path."""

    def __init__(self, path: Path) -> None:
        self._path, self._identity, self._names = path, identity(path), _names(path)

    def check(self) -> None:
        """Raise `UnavailableError` unless the folder is in place. While it is, this costs one `stat`."""
        found = identity(self._path)
        if found and found == self._identity:
            return
        # A share that is mounted again has a new identity, so it is recognised by what it holds.
        names = _names(self._path)
        if not (names & self._names if self._names else names):
            raise UnavailableError(
                f"The folder of images {self._path} has been moved or unmounted. Nothing is saved until it is back."
            )
        self._identity, self._names = found, names


def _names(folder: Path) -> set[str]:
    with suppress(OSError):
        return {name for name in os.listdir(folder) if not name.startswith(".")}
    return set()
