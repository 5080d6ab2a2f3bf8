"""The folder that an export fills. It appears whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from nextslice.errors import UserError

UNFINISHED = "INCOMPLETE.txt"


@contextmanager
def filling(out: Path, *, outside: Iterable[Path] = (), called: str = "the study") -> Iterator[Path]:
    """Yield a folder to write to, which becomes `out` on success. On an error, all that was written is deleted.

    Args:
        out: A new or empty folder.
        outside: The folders that it must not be in, since a mask would be taken for an image there.
        called: What an error calls those.
    """
    if any(out.resolve().is_relative_to(folder.resolve()) for folder in outside):
        raise UserError(f"{out} is inside {called}. Choose a folder elsewhere.")
    existed = out.exists()
    out.mkdir(parents=True, exist_ok=True)
    if any(out.iterdir()):
        raise UserError(f"{out} is not empty. Choose a new folder.")

    # The folder itself is renamed and renamed back, so that it keeps its owner and permissions.
    final = folder = out.resolve()
    with suppress(OSError):  # a mount point cannot be, so only the note shows that it is unfinished
        folder = final.rename(final.with_name(f"{final.name}.incomplete-{secrets.token_hex(4)}"))
    try:
        (folder / UNFINISHED).write_text("This export is still running, or was stopped. Do not use it.\n")
        yield folder
        _sync_files(folder)
        (folder / UNFINISHED).unlink()
    except BaseException:
        _empty(folder)
        if not existed:
            folder.rmdir()
        elif folder != final:
            folder.rename(final)
        raise
    if folder != final:
        folder.rename(final)


def _sync_files(folder: Path) -> None:
    """A full disk may be reported only now."""
    for path in folder.rglob("*"):
        if path.is_file():
            with path.open("r+b") as file:
                os.fsync(file.fileno())


def _empty(folder: Path) -> None:
    for path in folder.iterdir():
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
