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

from nextslice.durable import check_in_place, read_stored, storing
from nextslice.errors import NotFoundError, UnavailableError, UserError

FILE_NAME = "accounts.json"
MIN_PASSWORD_LENGTH = 10
Role = Literal["annotator", "reviewer", "admin"]
NOT_PEOPLE = ("import", "unknown")
"""Authors that the server gives to labels itself."""


class Account(BaseModel, frozen=True):
    """A password's salted hash, and the key for the account's tokens."""

    salt: str
    scrypt: str
    role: Role = "admin"
    """Release 0.2.0 stored no role, and let every account do everything."""
    token_key: str = Field(default_factory=lambda: secrets.token_hex(32))
    """Signs the account's tokens, so that a new password ends all of its logins."""

    @classmethod
    def with_password(cls, password: str, role: Role) -> Self:
        salt = secrets.token_hex(16)
        return cls(salt=salt, scrypt=_hashed(password, salt), role=role)

    def accepts(self, password: str) -> bool:
        return hmac.compare_digest(_hashed(password, self.salt), self.scrypt)


class _File(BaseModel):
    format: Literal[1] = 1
    accounts: dict[str, Account] = {}


class Accounts:
    """Read and edit the accounts of the study whose state is in the given folder."""

    def __init__(self, state: Path) -> None:
        self._path = state / FILE_NAME
        self._read: tuple[object, dict[str, Account]] = (None, {})

    @property
    def are_required(self) -> bool:
        """Whether the study has ever had an account.

        Removing the last account does not turn logins off, because a proxy may be in front of the server by then.
        """
        self._refresh()
        return self._read[0] is not None

    def all(self) -> dict[str, Account]:
        self._refresh()
        return self._read[1]

    def set(self, name: str, password: str, role: Role | None = None) -> None:
        """Create an account, or give it a new password. Without a role, see `_default_role`."""
        name = valid_name(name)
        if len(password) < MIN_PASSWORD_LENGTH:
            raise UserError(f"A password needs at least {MIN_PASSWORD_LENGTH} characters.")
        with self._editing() as accounts:
            accounts[name] = Account.with_password(password, role or _default_role(name, accounts))

    def set_role(self, name: str, role: Role) -> None:
        if account_name(name) not in self.all():
            raise NotFoundError(f"There is no account {name!r}.")
        with self._editing() as accounts:
            accounts[account_name(name)] = accounts[account_name(name)].model_copy(update={"role": role})

    def remove(self, name: str) -> None:
        if account_name(name) not in self.all():
            raise NotFoundError(f"There is no account {name!r}.")
        with self._editing() as accounts:
            accounts.pop(account_name(name), None)

    def _refresh(self) -> None:
        try:
            check_in_place(self._path)
            stat = self._path.stat()
            if self._read[0] != (signature := (stat.st_ino, stat.st_mtime_ns, stat.st_size)):
                self._read = signature, _File.model_validate_json(read_stored(self._path)).accounts
        except UnavailableError:
            pass  # The accounts last read stay in force, so that an unmounted state does not turn logins off.
        except FileNotFoundError:
            self._read = None, {}
        except ValidationError:
            raise UserError(f"{self._path} is damaged, or from a newer release of nextslice.") from None

    @contextmanager
    def _editing(self) -> Iterator[dict[str, Account]]:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self._path.with_suffix(".lock")):
            yield (accounts := dict(self.all()))
            with storing(self._path) as temporary:
                temporary.touch(0o600)
                temporary.write_text(_File(accounts=accounts).model_dump_json(indent=1), encoding="utf-8")


def account_name(typed: str) -> str:
    """Return a name as it is stored: trimmed and in lower case."""
    return unicodedata.normalize("NFC", typed).strip().casefold()


def valid_name(typed: str) -> str:
    """Return a name as it is stored, or raise `UserError` if no account may have it."""
    if not re.fullmatch(r"\w[\w.@-]{0,63}", name := account_name(typed)) or name in NOT_PEOPLE:
        raise UserError(f"{name!r} cannot name an account. Use up to 64 letters, digits and . _ @ -")
    return name


def _default_role(name: str, accounts: dict[str, Account]) -> Role:
    """An account keeps its role. The first one is an admin, and later ones are annotators."""
    if name in accounts:
        return accounts[name].role
    return "annotator" if accounts else "admin"


def _hashed(password: str, salt: str) -> str:
    secret = unicodedata.normalize("NFC", password).encode(errors="replace")
    return hashlib.scrypt(secret, salt=bytes.fromhex(salt), n=2**15, r=8, p=3, maxmem=2**26).hex()
