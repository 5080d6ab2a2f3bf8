"""Unpack zip and gzip files, within the limits on size."""

import io
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from nextslice.errors import TooLargeError, UserError
from nextslice.images import image

MAX_MEMBERS = 20_000
CHUNK_BYTES = 2**20


def is_archive(path: Path) -> bool:
    return path.suffix.lower() == ".zip"


@contextmanager
def unpacked(path: Path, names: Iterable[str] | None = None) -> Iterator[Path]:
    """Yield a temporary folder that holds these files of a zip archive, or all of them."""
    with zipfile.ZipFile(path) as archive, TemporaryDirectory() as folder:
        members = archive.infolist() if names is None else [archive.getinfo(name) for name in names]
        if len(members) > MAX_MEMBERS:
            raise TooLargeError(f"it holds more than the limit of {MAX_MEMBERS:,} files; unpack it")
        # zipfile never unpacks more than a member's stated size.
        _check_size(sum(member.file_size for member in members))
        if any(member.flag_bits & 1 for member in members):
            raise UserError("it needs a password; unpack it")
        archive.extractall(folder, members)
        yield Path(folder)


def copy_within_limit(packed: IO[bytes] | io.BufferedIOBase, path: Path) -> None:
    with path.open("wb") as file:
        while chunk := packed.read(CHUNK_BYTES):
            _check_size(file.tell() + len(chunk))
            file.write(chunk)


def _check_size(size: int) -> None:
    if size > image.MAX_BYTES:
        raise TooLargeError(f"it unpacks to more than the limit of {image.MAX_BYTES:,} bytes; unpack it yourself")
