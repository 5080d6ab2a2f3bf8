"""The study's accounts, in one file that the server reads anew whenever it changes."""

import hashlib
import hmac
import re
import secrets
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, Self

from filelock import FileLock
from pydantic import BaseModel, Field, ValidationError

from nextslice.durable import replacing
from nextslice.errors import NotFoundError, UserError

FILE_NAME = "accounts.json"
MIN_PASSWORD_LENGTH = 10
NOT_PEOPLE = ("import", "unknown")
"""Authors that the server gives to labels itself."""


class Account(BaseModel, frozen=True):
    salt: str
    scrypt: str
    token_key: str = Field(default_factory=lambda: secrets.token_hex(32))
    """Signs the account's tokens, so that a new password ends all of its logins."""

    @classmethod
    def with_password(cls, password: str) -> Self:
        salt = secrets.token_hex(16)
        return cls(salt=salt, scrypt=_hashed(password, salt))

    def accepts(self, password: str) -> bool:
        return hmac.compare_digest(_hashed(password, self.salt), self.scrypt)


class _File(BaseModel):
    format: Literal[1] = 1
    accounts: dict[str, Account] = {}


class Accounts:
    def __init__(self, state: Path) -> None:
        self._path = state / FILE_NAME
        self._read: tuple[object, dict[str, Account]] = (None, {})

    @property
    def are_required(self) -> bool:
        """From the first account on, also once the last is removed: a proxy may be in front by then."""
        return self._path.exists()

    def all(self) -> dict[str, Account]:
        if not self.are_required:
            return {}
        stat = self._path.stat()
        if self._read[0] != (signature := (stat.st_ino, stat.st_mtime_ns, stat.st_size)):
            try:
                self._read = signature, _File.model_validate_json(self._path.read_bytes()).accounts
            except ValidationError:
                raise UserError(f"{self._path} is damaged, or from a newer release of nextslice.") from None
        return self._read[1]

    def set(self, name: str, password: str) -> None:
        """Create an account, or give it a new password."""
        if not re.fullmatch(r"\w[\w.@-]{0,63}", name := account_name(name)) or name in NOT_PEOPLE:
            raise UserError(f"{name!r} cannot name an account. Use up to 64 letters, digits and . _ @ -")
        if len(password) < MIN_PASSWORD_LENGTH:
            raise UserError(f"A password needs at least {MIN_PASSWORD_LENGTH} characters.")
        with self._editing() as accounts:
            accounts[name] = Account.with_password(password)

    def remove(self, name: str) -> None:
        if account_name(name) not in self.all():
            raise NotFoundError(f"There is no account {name!r}.")
        with self._editing() as accounts:
            accounts.pop(account_name(name), None)

    @contextmanager
    def _editing(self) -> Iterator[dict[str, Account]]:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self._path.with_suffix(".lock")):
            yield (accounts := dict(self.all()))
            with replacing(self._path) as temporary:
                temporary.touch(0o600)
                temporary.write_text(_File(accounts=accounts).model_dump_json(indent=1), encoding="utf-8")


def account_name(typed: str) -> str:
    return unicodedata.normalize("NFC", typed).strip().casefold()


def _hashed(password: str, salt: str) -> str:
    secret = unicodedata.normalize("NFC", password).encode(errors="replace")
    return hashlib.scrypt(secret, salt=bytes.fromhex(salt), n=2**15, r=8, p=3, maxmem=2**26).hex()
