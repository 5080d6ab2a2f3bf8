"""Who someone is: by the study's own accounts, or by the Keycloak realm that MONAI Label is set up with."""

import hashlib
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import jwt
import requests
from cachetools import TTLCache
from fastapi import HTTPException
from monailabel.config import settings
from monailabel.endpoints.user import auth

from nextslice.storage.accounts import Account, Accounts, account_name

TOKEN_SECONDS = 12 * 3600
ATTEMPTS, SECONDS_LOCKED_OUT = 5, 60
TICKET_SECONDS = 120
HASHES_AT_ONCE = 2
ALL_ROLES = frozenset(auth.DEFAULT_USER.roles)


@dataclass(frozen=True)
class User:
    name: str | None
    """None where no login is asked for."""
    roles: frozenset[str] = ALL_ROLES


class Logins:
    def __init__(self, state: Path) -> None:
        # Cookies are shared by all ports of a host, so each study has one of its own name.
        self.cookie = f"nextslice-{hashlib.sha256(bytes(state)).hexdigest()[:8]}"
        self._accounts = Accounts(state)
        self._accounts.all()
        self._lock, self._hashing = threading.Lock(), threading.Semaphore(HASHES_AT_ONCE)
        self._attempts: TTLCache[tuple[str, str], int] = TTLCache(100_000, SECONDS_LOCKED_OUT)
        self._tickets: TTLCache[tuple[str, str], bool] = TTLCache(100_000, TICKET_SECONDS)

    @property
    def are_required(self) -> bool:
        return bool(settings.MONAI_LABEL_AUTH_ENABLE) or self._accounts.are_required

    def log_in(self, name: str, password: str, *, peer: str) -> str:
        """Returns a token."""
        who = (peer, account_name(name))
        with self._lock:
            if (attempts := self._attempts.get(who, 0)) >= ATTEMPTS:
                raise HTTPException(429, f"Too many wrong passwords. Wait {SECONDS_LOCKED_OUT} seconds.")
            self._attempts[who] = attempts + 1
        token = _realm_token(name, password) if settings.MONAI_LABEL_AUTH_ENABLE else self._own_token(who[1], password)
        if token is None:
            raise HTTPException(401, "The name or the password is wrong.", {"www-authenticate": "Bearer"})
        with self._lock:
            self._attempts.pop(who, None)
        return token

    def user(self, token: str) -> User | None:
        try:
            if settings.MONAI_LABEL_AUTH_ENABLE:
                return _realm_user(token)
            name = str(jwt.decode(token, options={"verify_signature": False}).get("sub"))
            if account := self._accounts.all().get(name):
                jwt.decode(token, account.token_key, algorithms=["HS256"], options={"require": ["exp"]})
                return User(name)
        except jwt.InvalidTokenError:
            pass
        return None

    def give_ticket(self, request_id: str, peer: str) -> None:
        """Slicer downloads a sample's image without its token. So that machine may fetch that image, once, soon."""
        with self._lock:
            self._tickets[request_id, peer] = True

    def take_ticket(self, request_id: str, peer: str) -> bool:
        with self._lock:
            return self._tickets.pop((request_id, peer), False)

    def _own_token(self, name: str, password: str) -> str | None:
        account = self._accounts.all().get(name)
        with self._hashing:  # an unknown name takes as long as a known one
            is_right = (account or Account(salt="", scrypt="")).accepts(password)
        if not (account and is_right):
            return None
        return jwt.encode({"sub": name, "exp": int(time.time()) + TOKEN_SECONDS}, account.token_key, "HS256")


def _realm_token(name: str, password: str) -> str | None:
    form = {"client_id": settings.MONAI_LABEL_AUTH_CLIENT_ID, "grant_type": "password"}
    try:
        form |= {"username": name, "password": password}
        reply = requests.post(auth.token_uri(), data=form, timeout=settings.MONAI_LABEL_AUTH_TIMEOUT)
        return reply.json()["access_token"] if reply.ok else None
    except requests.RequestException as error:
        raise HTTPException(502, "The login server does not answer.") from error


def _realm_user(token: str) -> User | None:
    """MONAI Label's own check names no algorithm, which PyJWT 2 refuses for every token."""
    try:
        key = auth.get_public_key(settings.MONAI_LABEL_AUTH_REALM_URI)
    except requests.RequestException:
        return None
    claims = jwt.decode(token, key, algorithms=["RS256"], options={"verify_aud": False, "require": ["exp"]})
    roles = claims
    for step in settings.MONAI_LABEL_AUTH_TOKEN_ROLES.split("#"):
        roles = roles.get(step) or {}
    name = claims.get(settings.MONAI_LABEL_AUTH_TOKEN_USERNAME)
    return User(name, frozenset(roles)) if name else None
