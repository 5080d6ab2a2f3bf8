"""Logging in and out: MONAI Label's routes, which Slicer's dialog uses, and a form that gives a browser a cookie."""

import re
from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Form, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from nextslice.server.auth.logins import Logins, User
from nextslice.server.auth.roles import USER, peer_of
from nextslice.server.replies import Json
from nextslice.web.pages import page

Field = Annotated[str, Form()]

OWN_LINK = re.compile(r"([\w-][\w.-]*/)*([\w-][\w.-]*)?(\?[!-~]*)?", re.ASCII)
"""A path below the server's root, with any query. It has no scheme, host, backslash or `..` to lead elsewhere."""


def router(logins: Logins, release_leases: Callable[[str], None]) -> APIRouter:
    """Return the routes for logging in and out. `release_leases` is given the name of whoever logs out."""
    routes = APIRouter(prefix="/auth")

    def must_log_in(request: Request) -> bool:
        return logins.are_required or request.scope["user"] is None

    def form_page(code: int = 200, problem: str | None = None, name: str = "") -> Response:
        return page("login.html", code, has_accounts=logins.are_required, problem=problem, name=name)

    @routes.get("/")
    def about(request: Request) -> Json:
        return {"enabled": must_log_in(request)}

    @routes.post("/token")
    def token(request: Request, username: Field, password: Field) -> Json:
        return {"access_token": logins.log_in(username, password, peer=peer_of(request)), "token_type": "Bearer"}

    @routes.get("/token/valid")
    def valid(user: Annotated[User, USER]) -> Json:
        return {"username": user.name, "roles": sorted(user.roles)}

    @routes.get("/login", include_in_schema=False)
    def form(request: Request, to: str = "") -> Response:
        return form_page() if must_log_in(request) else _redirect(to)

    @routes.post("/login", include_in_schema=False)
    def log_in(request: Request, username: Field = "", password: Field = "", to: str = "") -> Response:
        try:
            given = logins.log_in(username, password, peer=peer_of(request))
        except HTTPException as error:
            return form_page(error.status_code, error.detail, username)
        response = _redirect(to)
        logins.remember(given, request, response)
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
