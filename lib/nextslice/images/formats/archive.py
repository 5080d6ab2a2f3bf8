"""Unpack zip, tar and gzip files, within the limits on size."""

import io
import shutil
import tarfile
import tempfile
import weakref
import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from nextslice.errors import TooLargeError, UserError
from nextslice.images import image

MAX_MEMBERS = 20_000
CHUNK_BYTES = 2**20
SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES)


class Unpacked:
    """A temporary folder with these files of an archive, or all of them. It lasts until nothing refers to it."""

    def __init__(self, path: Path, names: Collection[str] | None = None) -> None:
        self.folder = Path(tempfile.mkdtemp())
        self.remove = weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)
        try:
            (_unzip if path.suffix.lower() == ".zip" else _untar)(path, names, self.folder)
        except BaseException:
            self.remove()
            raise


@contextmanager
def unpacked(path: Path, names: Collection[str] | None = None) -> Iterator[Path]:
    """Yield a temporary folder that holds these files of an archive, or all of them."""
    files = Unpacked(path, names)
    try:
        yield files.folder
    finally:
        files.remove()


def copy_within_limit(packed: IO[bytes] | io.BufferedIOBase, path: Path) -> None:
    with path.open("wb") as file:
        while chunk := packed.read(CHUNK_BYTES):
            _check_size(file.tell() + len(chunk))
            file.write(chunk)


def _check_size(size: int) -> None:
    if size > image.MAX_BYTES:
        raise TooLargeError(f"it unpacks to more than the limit of {image.MAX_BYTES:,} bytes; unpack it yourself")


def _check_count(count: int) -> None:
    if count > MAX_MEMBERS:
        raise TooLargeError(f"it holds more than the limit of {MAX_MEMBERS:,} files; unpack it")


def _unzip(path: Path, names: Collection[str] | None, folder: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist() if names is None else [archive.getinfo(name) for name in names]
        _check_count(len(members))
        # zipfile never unpacks more than a member's stated size.
        _check_size(sum(member.file_size for member in members))
        if any(member.flag_bits & 1 for member in members):
            raise UserError("it needs a password; unpack it")
        archive.extractall(folder, members)


def _untar(path: Path, names: Collection[str] | None, folder: Path) -> None:
    """A tar file has no index, so it is read from its start. Only plain files are taken, and no links."""
    wanted, size = None if names is None else set(names), 0
    with tarfile.open(path) as archive:
        for count, member in enumerate(archive, 1):
            _check_count(count)
            _check_size(size := size + member.size)
            name = Path(member.name.lstrip("/"))
            if ".." in name.parts:
                raise UserError("it names a file outside itself")
            if member.isfile() and (wanted is None or name.as_posix() in wanted):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                copy_within_limit(archive.extractfile(member) or io.BytesIO(), folder / name)
                if wanted is not None and not (wanted := wanted - {name.as_posix()}):
                    return
