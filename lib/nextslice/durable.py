"""Write files so that a crash leaves all or nothing, and never into a folder that has been moved away."""

import hashlib
import os
import secrets
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from weakref import WeakValueDictionary

from nextslice.errors import UnavailableError, UserError

PARTIAL = ".partial-"
CHECKSUM = ".sha256"
SECONDS_FOR_READERS = 5 if sys.platform == "win32" else 0
"""Windows cannot replace or delete a file while another thread, or a virus scanner, has it open."""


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
        found = identity(self._file)
        folder = self._file.parent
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
        _despite_readers(lambda: temporary.replace(path))
        _sync_folder(path.parent)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write a text file, whole or not at all."""
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="")


@contextmanager
def storing(path: Path) -> Iterator[Path]:
    """Like `replacing`, for a file that a study keeps: its checksum is written beside it, for `nextslice check`.

    The old checksum goes first and the new one comes last. So a crash may leave none, but never a wrong one.
    """
    with replacing(checksum_path(path)) as checksum, replacing(path) as temporary:
        yield temporary
        checksum.write_bytes(_checksum_line(temporary, path.name))
        _remove(checksum_path(path))


def store_text(path: Path, text: str) -> None:
    """Write a text file that a study keeps, with its checksum."""
    with storing(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="")


def read_stored(path: Path) -> bytes:
    """Read a stored file, unless it is damaged. What is made from it would get a checksum, and hide the damage."""
    if matches_checksum(path) is False and path.exists():
        raise UserError(f"{path} is damaged: it differs from its checksum. Run `nextslice check`.")
    return path.read_bytes()


def remove_stored(path: Path) -> None:
    """Delete a stored file. Its checksum goes first, since a checksum alone says that the file was lost."""
    _remove(checksum_path(path))
    _remove(path)


def checksum_path(path: Path) -> Path:
    return path.with_name(path.name + CHECKSUM)


def matches_checksum(path: Path) -> bool | None:
    """Return whether a file is as it was stored, or None if it has no checksum. It may be stored anew meanwhile."""
    while (expected := _read_if_there(checksum_path(path))) is not None:
        with suppress(FileNotFoundError):
            if _checksum_line(path, path.name) == expected:
                return True
        if _read_if_there(checksum_path(path)) == expected:
            return False
    return None


def file_digest(path: Path) -> str:
    """Return a file's SHA-256."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _checksum_line(content: Path, name: str) -> bytes:
    """Return the line that `sha256sum --check` reads."""
    return os.fsencode(f"{file_digest(content)}  {name}\n")


def _read_if_there(path: Path) -> bytes | None:
    with suppress(FileNotFoundError):
        return path.read_bytes()
    return None


def _remove(path: Path) -> None:
    _despite_readers(lambda: path.unlink(missing_ok=True))


def _despite_readers(change: Callable[[], object]) -> None:
    deadline = time.monotonic() + SECONDS_FOR_READERS
    while time.monotonic() < deadline:
        with suppress(PermissionError):
            change()
            return
        time.sleep(0.02)
    change()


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
