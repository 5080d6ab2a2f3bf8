"""Remember the tokens that were logged out, until they would have expired anyway."""

import hashlib
import threading
import time
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from nextslice.durable import read_stored, store_text
from nextslice.errors import UserError

FILE_NAME = "logouts.json"
EXPIRY_BY_HASH = TypeAdapter(dict[str, float])


class Logouts:
    """A set of revoked tokens that survives a restart. Only their hashes are stored."""

    def __init__(self, state: Path) -> None:
        self._path = state / FILE_NAME
        self._lock = threading.Lock()
        try:
            self._expiry = EXPIRY_BY_HASH.validate_json(read_stored(self._path)) if self._path.exists() else {}
        except (ValidationError, UserError):
            raise UserError(
                f"{self._path} is damaged. Deleting it and its .sha256 file undoes the log-outs of the last 12 hours."
            ) from None

    def __contains__(self, token: str) -> bool:
        return _hashed(token) in self._expiry

    def add(self, token: str, *, expires: float) -> None:
        """Revoke a token. If the file cannot be written, this raises, and the token is revoked until a restart."""
        with self._lock:
            now = time.time()
            self._expiry = {key: end for key, end in self._expiry.items() if end > now} | {_hashed(token): expires}
            store_text(self._path, EXPIRY_BY_HASH.dump_json(self._expiry).decode())


def _hashed(token: str) -> str:
    # The signature is left out, because base64 can spell one signature in several ways.
    return hashlib.sha256(token.rpartition(".")[0].encode(errors="replace")).hexdigest()
