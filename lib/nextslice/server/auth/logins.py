"""Log people in and out, with the study's own accounts or with MONAI Label's Keycloak realm."""

import hashlib
import secrets
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import jwt
import requests
from cachetools import TTLCache
from fastapi import HTTPException, Request, Response
from monailabel.config import settings
from monailabel.endpoints.user import auth

from nextslice.dataset.people import has_control_character
from nextslice.dataset.state.accounts import Account, Accounts, account_name
from nextslice.server.auth.logouts import Logouts
from nextslice.server.auth.token import Token

TOKEN_SECONDS = 12 * 3600
ATTEMPTS, SECONDS_LOCKED_OUT = 5, 60
TICKET_SECONDS = 120
HASHES_AT_ONCE = 2
WRONG_TOKEN = "That is not this server's token. It has a new one each time it starts."
ALL_ROLES = frozenset(auth.DEFAULT_USER.roles)
ROLES = {
    "admin": ALL_ROLES,
    "reviewer": ALL_ROLES - {settings.MONAI_LABEL_AUTH_ROLE_ADMIN},
    "annotator": ALL_ROLES - {settings.MONAI_LABEL_AUTH_ROLE_ADMIN, settings.MONAI_LABEL_AUTH_ROLE_REVIEWER},
}
"""An account's role, as MONAI Label's roles."""


@dataclass(frozen=True)
class User:
    """The sender of a request."""

    name: str | None
    """None where no login is asked for."""
    roles: frozenset[str] = ALL_ROLES
    is_operator: bool = False
    """Whether this is known to be the user who started the server."""
    has_token: bool = False
    """Whether that is known only from the server's token."""


class Logins:
    """Issue, verify and revoke the tokens of the study whose state is in the given folder."""

    def __init__(self, state: Path) -> None:
        # Cookies are shared by all ports of a host, so each study has one of its own name.
        self.cookie = f"nextslice-{hashlib.sha256(bytes(state)).hexdigest()[:8]}"
        self.token = Token()
        """Admits its holder while the study has no accounts."""
        self._accounts = Accounts(state)
        self._accounts.all()  # a damaged file stops the start
        self._logouts = Logouts(state)
        self._lock = threading.Lock()
        self._hashing = threading.Semaphore(HASHES_AT_ONCE)
        self._attempts: TTLCache[tuple[str, str], int] = TTLCache(100_000, SECONDS_LOCKED_OUT)
        self._tickets: TTLCache[tuple[str, str], bool] = TTLCache(100_000, TICKET_SECONDS)

    @property
    def are_required(self) -> bool:
        return bool(settings.MONAI_LABEL_AUTH_ENABLE) or self._accounts.are_required

    def log_in(self, name: str, password: str, *, peer: str) -> str:
        """Check a password and return a new token. `peer` is the client's address, for counting wrong attempts.

        Without accounts, the server's own token is the password of any name, so that Slicer's dialog can take it.
        """
        if not self.are_required:
            if not self.token.matches(password):
                raise HTTPException(401, WRONG_TOKEN, {"www-authenticate": "Bearer"})
            return self.token.text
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

    def log_out(self, token: str) -> None:
        """Refuse this token from now on. The account's other logins go on."""
        if self.user(token):
            self._logouts.add(token, expires=jwt.decode(token, options={"verify_signature": False})["exp"])

    def token_of(self, request: Request) -> str:
        """Return a request's bearer token, else its cookie's token, else an empty string."""
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        return bearer.strip() if scheme.lower() == "bearer" else request.cookies.get(self.cookie, "")

    def remember(self, token: str, request: Request, response: Response) -> None:
        """Have a browser send this token from now on, and keep it from the page's scripts."""
        is_tls = "https" in (request.url.scheme, request.headers.get("origin", "").partition(":")[0])
        seconds = TOKEN_SECONDS if self.are_required else None
        response.set_cookie(self.cookie, token, seconds, secure=is_tls, httponly=True, samesite="lax")

    def user(self, token: str) -> User | None:
        """Return the token's user, or None if it is forged, expired or logged out."""
        if token in self._logouts:
            return None
        try:
            if settings.MONAI_LABEL_AUTH_ENABLE:
                return _realm_user(token)
            name = str(jwt.decode(token, options={"verify_signature": False}).get("sub"))
            if account := self._accounts.all().get(name):
                jwt.decode(token, account.token_key, algorithms=["HS256"], options={"require": ["exp"]})
                return User(name, ROLES[account.role])
        except jwt.InvalidTokenError:
            pass
        return None

    def give_ticket(self, request_id: str, peer: str) -> None:
        """Let the address `peer` download one sample's image once without a token, which Slicer does not send."""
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
        claims = {"sub": name, "exp": int(time.time()) + TOKEN_SECONDS, "jti": secrets.token_hex(8)}
        return jwt.encode(claims, account.token_key, "HS256")


def _realm_token(name: str, password: str) -> str | None:
    form = {"client_id": settings.MONAI_LABEL_AUTH_CLIENT_ID, "grant_type": "password"}
    try:
        form |= {"username": name, "password": password}
        reply = requests.post(auth.token_uri(), data=form, timeout=settings.MONAI_LABEL_AUTH_TIMEOUT)
        return reply.json()["access_token"] if reply.ok else None
    except requests.RequestException as error:
        raise HTTPException(502, "The login server does not answer.") from error


def _realm_user(token: str) -> User | None:
    """Verify a realm's token. MONAI Label's own check names no algorithm, so PyJWT 2 refuses every token there."""
    try:
        key = auth.get_public_key(settings.MONAI_LABEL_AUTH_REALM_URI)
    except requests.RequestException:
        return None
    claims = jwt.decode(token, key, algorithms=["RS256"], options={"verify_aud": False, "require": ["exp"]})
    roles = claims
    for step in settings.MONAI_LABEL_AUTH_TOKEN_ROLES.split("#"):
        roles = roles.get(step) or {}
    name = claims.get(settings.MONAI_LABEL_AUTH_TOKEN_USERNAME)
    if not name or has_control_character(str(name)):
        return None
    return User(name, frozenset(roles))
