"""Our own pages, their scripts, and Plotly, which is served from its Python package."""

from typing import Annotated

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from starlette.staticfiles import StaticFiles

from nextslice.dataset.state.accounts import Accounts
from nextslice.server.auth.logins import User
from nextslice.server.auth.roles import USER, rights_of
from nextslice.study import Study
from nextslice.web.pages import static_file, study_page

PAGES_WITH_CLASSES = {
    "/nextslice/label/": "annotator.html",
    "/nextslice/cases/": "cases.html",
    "/nextslice/case/": "case.html",
    "/nextslice/sheet/": "sheet.html",
    "/nextslice/correct/": "correct.html",
    "/nextslice/readings/": "readings.html",
}


def first_page(study: Study, user: User, path: str) -> Response:
    """Render the page that asks for the classes. Until they are named, it stands in for any page that needs them.

    Args:
        path: Where it is served, so that its links can be relative.
    """
    root = "../" * (path.count("/") - 1)
    admins = [name for name, account in Accounts(study.folder).all().items() if account.role == "admin"]
    is_stand_in = path != "/nextslice/start/"
    return study_page(
        "start.html", study, user.name, rights_of(user), root=root, admins=admins, is_stand_in=is_stand_in
    )


def router(study: Study) -> APIRouter:
    """Return the routes of the pages and their files."""
    routes = APIRouter(include_in_schema=False, dependencies=[USER])
    own = StaticFiles(packages=[("nextslice.web", "static")])
    plotly = StaticFiles(packages=[("plotly", "package_data")])

    @routes.get("/")
    def home() -> Response:
        is_set_up = study.classes.are_named and not study.images.imports.is_asking
        return RedirectResponse("nextslice/" if is_set_up else "nextslice/start/")

    @routes.get("/nextslice/")
    def dashboard(user: Annotated[User, USER]) -> Response:
        return study_page("dashboard.html", study, user.name, rights_of(user))

    @routes.get("/nextslice/start/")
    def start(user: Annotated[User, USER]) -> Response:
        return first_page(study, user, "/nextslice/start/")

    @routes.get("/nextslice/finish/")
    def finish() -> Response:
        return RedirectResponse("../sheet/" if study.sheets.suit_the_study else "../case/")

    def add_page(path: str, template: str) -> None:
        @routes.get(path)
        def page(user: Annotated[User, USER]) -> Response:
            if not study.classes.are_named:
                return first_page(study, user, path)
            return study_page(template, study, user.name, rights_of(user), has_frames=study.sheets.has_frames)

    for path, template in PAGES_WITH_CLASSES.items():
        add_page(path, template)

    @routes.get("/nextslice/static/plotly.min.js")
    async def plotly_file(request: Request) -> Response:
        return await static_file(plotly, "plotly.min.js", request)

    @routes.get("/nextslice/static/{path:path}")
    async def own_file(path: str, request: Request) -> Response:
        return await static_file(own, path, request)

    return routes
