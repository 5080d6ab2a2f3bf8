"""Write files so that a crash leaves all or nothing, and never into a folder that has been moved away."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from weakref import WeakValueDictionary

from nextslice.errors import UnavailableError

PARTIAL = ".partial-"


class Anchor:
    """An open file that shows whether its folder is still in place.

    Until the anchor is released, this process writes nothing below that folder while the file is missing from
    its path. The folder's own existence would prove nothing, since unmounting a disk leaves an empty folder.
    """

    def __init__(self, file: Path, *, gives_way: bool = False) -> None:
        """With `gives_way`, an anchor that this process has on the folder already stays in force."""
        self._file = file.absolute()
        self._identity = identity(file)
        if not (gives_way and self._file.parent in _ANCHORS):
            _ANCHORS[self._file.parent] = self

    def check(self) -> None:
        """Raise `UnavailableError` unless the same file is still at its path."""
        found, folder = identity(self._file), self._file.parent
        if found is None:
            raise UnavailableError(
                f"The state folder {folder} has been moved or unmounted. Nothing is saved until it is back."
            )
        if found != self._identity:
            raise UnavailableError(
                f"The state folder {folder} was replaced while the server ran. Nothing is saved until it restarts."
            )

    def release(self) -> None:
        if _ANCHORS.get(self._file.parent) is self:
            del _ANCHORS[self._file.parent]


_ANCHORS: WeakValueDictionary[Path, Anchor] = WeakValueDictionary()


def identity(path: Path) -> tuple[int, int] | None:
    """Return the device and inode of a file or folder, or None if it cannot be reached."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def check_in_place(path: Path) -> None:
    """Raise `UnavailableError` if `path` lies in an anchored folder that is no longer in place."""
    for folder in path.absolute().parents:
        if anchor := _ANCHORS.get(folder):
            anchor.check()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path with `path`'s suffix; on success it is synced and renamed to `path`."""
    check_in_place(path)
    _make_folder(path.parent)
    temporary = path.with_name(f"{PARTIAL}{secrets.token_hex(4)}-{path.name}")
    try:
        yield temporary
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
        _sync_folder(path.parent)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write a text file, whole or not at all."""
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        _sync_folder(folder.parent)


def _sync_folder(folder: Path) -> None:
    if os.name == "posix":  # Windows cannot open a folder
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
