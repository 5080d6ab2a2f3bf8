"""Text files as people and Windows save them."""

import codecs
from pathlib import Path

from nextslice.errors import TooLargeError

MAX_BYTES = 2**30
START_BYTES = 2**16


def read_text(path: Path) -> str:
    """Read a file in UTF-8, UTF-16 or Windows-1252."""
    if path.stat().st_size > MAX_BYTES:
        raise TooLargeError(f"it is larger than the limit of {MAX_BYTES:,} bytes")
    return _decoded(path.read_bytes())


def start_of(path: Path) -> str:
    """Return the start of a file, or nothing if it cannot be opened."""
    try:
        with path.open("rb") as file:
            return _decoded(file.read(START_BYTES))
    except OSError:
        return ""


def _decoded(content: bytes) -> str:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", errors="replace")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return content.decode("cp1252", errors="replace")
