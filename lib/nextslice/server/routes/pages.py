"""The two pages, their scripts, and Plotly, which is served from its Python package."""

import hashlib
import os
from typing import Annotated

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from starlette.staticfiles import StaticFiles

from nextslice.server.auth.logins import User
from nextslice.server.auth.roles import USER
from nextslice.study import Study
from nextslice.web.pages import THIS_HOST_ONLY, page, static_file


def router(study: Study) -> APIRouter:
    routes = APIRouter(include_in_schema=False, dependencies=[USER])
    own, plotly = (StaticFiles(packages=[pair]) for pair in (("nextslice.web", "static"), ("plotly", "package_data")))

    def render(template: str, user: User) -> Response:
        # A browser keeps unsent work under this, so that it never reaches another study, or goes under another name.
        keeper = hashlib.sha256(os.fsencode(f"{study.folder}\n{user.name}")).hexdigest()[:16]
        about = {"name": study.name, "user": user.name, "classes": study.classes.names, "keeper": keeper}
        return page(template, 200, f"{THIS_HOST_ONLY}; form-action 'self'", status=study.status(), **about)

    @routes.get("/")
    def home() -> Response:
        return RedirectResponse("nextslice/")

    @routes.get("/nextslice/")
    def dashboard(user: Annotated[User, USER]) -> Response:
        return render("dashboard.html", user)

    @routes.get("/nextslice/label/")
    def annotator(user: Annotated[User, USER]) -> Response:
        return render("annotator.html", user)

    @routes.get("/nextslice/static/plotly.min.js")
    async def plotly_file(request: Request) -> Response:
        return await static_file(plotly, "plotly.min.js", request)

    @routes.get("/nextslice/static/{path:path}")
    async def own_file(path: str, request: Request) -> Response:
        return await static_file(own, path, request)

    return routes
