"""The token that lets the user into a study without accounts, where their connection cannot be told from a stranger's.

That is so from outside a container or WSL, through a proxy, and from another machine. Whoever has the token gets in.
So it is shown only where it may be needed, and never through the logger, whose files others may read.
"""

import atexit
import os
import platform
import secrets
import stat
import sys
import tempfile
from pathlib import Path

from nextslice.errors import UserError

VARIABLE = "NEXTSLICE_TOKEN"
SHORTEST = 20


def is_wsl() -> bool:
    """Whether this is Linux inside Windows, whose browser connects through a relay."""
    return sys.platform == "linux" and "microsoft" in platform.release().lower()


class Token:
    """A secret that lasts as long as the server runs, unless the user has chosen one."""

    def __init__(self) -> None:
        chosen = os.environ.get(VARIABLE, "").strip()
        if chosen and not (len(chosen) >= SHORTEST and chosen.isascii() and _fits_an_address(chosen)):
            raise UserError(f"{VARIABLE} must be at least {SHORTEST} letters, digits, hyphens or underscores.")
        self.text = chosen or secrets.token_hex(24)
        self._is_known_to_user = bool(chosen)
        self._address = ""

    def matches(self, given: str) -> bool:
        return secrets.compare_digest(given.strip().encode(errors="replace"), self.text.encode())

    def announce(self, address: str, *, is_needed: bool) -> bool:
        """Take note of the server's address. If the token is needed, show the two, and return True.

        A pipe counts as private here, since that is how a container's output reaches its user.
        """
        self._address = address
        return is_needed and self._show(is_private=not _is_file_that_others_read(sys.stderr.fileno()))

    def show_to_user(self) -> None:
        """Show the address with the token, as somebody has asked for a page without it. That may be anybody."""
        if self._address:
            self._show(is_private=sys.stderr.isatty())

    def _show(self, *, is_private: bool) -> bool:
        if self._is_known_to_user:
            return False
        self._is_known_to_user = True
        link = f"{self._address}?token={self.text}"
        line = f"Open {link}" if is_private else f"Open the address in {_private_file(link)}, which only you can read"
        print(line, file=sys.stderr, flush=True)
        return True


def _fits_an_address(text: str) -> bool:
    return all(character.isalnum() or character in "-_" for character in text)


def _is_file_that_others_read(descriptor: int) -> bool:
    mode = os.fstat(descriptor).st_mode
    return stat.S_ISREG(mode) and bool(mode & (stat.S_IRGRP | stat.S_IROTH))


def _private_file(line: str) -> Path:
    descriptor, name = tempfile.mkstemp(prefix="address-", suffix=".txt")
    with open(descriptor, "w", encoding="utf-8") as file:
        print(line, file=file)
    atexit.register(Path(name).unlink, missing_ok=True)
    return Path(name)
