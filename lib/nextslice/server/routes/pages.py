"""Our own pages, their scripts, and Plotly, which is served from its Python package."""

from typing import Annotated

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from starlette.staticfiles import StaticFiles

from nextslice.server.auth.logins import User
from nextslice.server.auth.roles import USER, rights_of
from nextslice.study import Study
from nextslice.web.pages import static_file, study_page

PAGES = {
    "/nextslice/": "dashboard.html",
    "/nextslice/start/": "start.html",
    "/nextslice/label/": "annotator.html",
    "/nextslice/cases/": "cases.html",
    "/nextslice/case/": "case.html",
    "/nextslice/readings/": "readings.html",
}


def router(study: Study) -> APIRouter:
    """Return the routes of the pages and their files."""
    routes = APIRouter(include_in_schema=False, dependencies=[USER])
    own, plotly = (StaticFiles(packages=[pair]) for pair in (("nextslice.web", "static"), ("plotly", "package_data")))

    @routes.get("/")
    def home() -> Response:
        return RedirectResponse("nextslice/" if study.classes.are_named else "nextslice/start/")

    def add_page(path: str, template: str) -> None:
        @routes.get(path)
        def page(user: Annotated[User, USER]) -> Response:
            return study_page(template, study, user.name, rights_of(user))

    for path, template in PAGES.items():
        add_page(path, template)

    @routes.get("/nextslice/static/plotly.min.js")
    async def plotly_file(request: Request) -> Response:
        return await static_file(plotly, "plotly.min.js", request)

    @routes.get("/nextslice/static/{path:path}")
    async def own_file(path: str, request: Request) -> Response:
        return await static_file(own, path, request)

    return routes
