"""Logging in and out: MONAI Label's routes, which Slicer's dialog uses, and a form that gives a browser a cookie."""

import re
from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Form, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from nextslice.server.auth.logins import TOKEN_SECONDS, Logins, User
from nextslice.server.auth.roles import USER, peer_of
from nextslice.server.replies import Json
from nextslice.web.pages import page

Field = Annotated[str, Form()]

OWN_LINK = re.compile(r"([\w-][\w.-]*/)*([\w-][\w.-]*)?(\?[!-~]*)?", re.ASCII)
"""A path below the server's root, with any query. It has no scheme, host, backslash or `..` to lead elsewhere."""


def router(logins: Logins, release_leases: Callable[[str], None]) -> APIRouter:
    """Return the routes for logging in and out. `release_leases` is given the name of whoever logs out."""
    routes = APIRouter(prefix="/auth")

    @routes.get("/")
    def about() -> Json:
        return {"enabled": logins.are_required}

    @routes.post("/token")
    def token(request: Request, username: Field, password: Field) -> Json:
        return {"access_token": logins.log_in(username, password, peer=peer_of(request)), "token_type": "Bearer"}

    @routes.get("/token/valid")
    def valid(user: Annotated[User, USER]) -> Json:
        return {"username": user.name, "roles": sorted(user.roles)}

    @routes.get("/login", include_in_schema=False)
    def form(to: str = "") -> Response:
        return page("login.html", problem=None, name="") if logins.are_required else _redirect(to)

    @routes.post("/login", include_in_schema=False)
    def log_in(request: Request, username: Field = "", password: Field = "", to: str = "") -> Response:
        try:
            given = logins.log_in(username, password, peer=peer_of(request))
        except HTTPException as error:
            return page("login.html", error.status_code, problem=error.detail, name=username)
        response = _redirect(to)
        is_tls = "https" in (request.url.scheme, request.headers.get("origin", "").partition(":")[0])
        response.set_cookie(logins.cookie, given, TOKEN_SECONDS, secure=is_tls, httponly=True, samesite="lax")
        return response

    @routes.post("/logout", include_in_schema=False)
    def log_out(request: Request) -> Response:
        logins.log_out(logins.token_of(request))
        user: User | None = request.scope["user"]
        if user and user.name:
            release_leases(user.name)
        response = RedirectResponse("login", 303)
        response.delete_cookie(logins.cookie)
        return response

    return routes


def _redirect(link: str) -> Response:
    """Lead to the page that was asked for before the login. The address is relative, so it works behind a proxy."""
    return RedirectResponse(f"../{link if link and OWN_LINK.fullmatch(link) else 'nextslice/'}", 303)
