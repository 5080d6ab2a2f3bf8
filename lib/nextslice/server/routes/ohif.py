"""OHIF's page, and its own files, which are served from MONAI Label's package."""

import re
from pathlib import Path
from typing import Annotated

import monailabel
from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import RedirectResponse
from starlette.staticfiles import StaticFiles

from nextslice.server.auth.logins import User
from nextslice.server.auth.roles import USER, rights_of
from nextslice.study import Study
from nextslice.web.pages import static_file, study_page

BUNDLED = Path(monailabel.__file__).parent / "endpoints" / "static" / "ohif"


def router(study: Study) -> APIRouter:
    """Return the routes under `/ohif`."""
    routes = APIRouter(include_in_schema=False, dependencies=[USER])
    bundled = StaticFiles(directory=BUNDLED, check_dir=False)

    @routes.get("/ohif")
    def without_slash(request: Request) -> Response:
        return RedirectResponse(f"ohif/?{request.url.query}".rstrip("?"))

    @routes.get("/ohif/")
    def page(user: Annotated[User, USER]) -> Response:
        """Our own page, since the bundled one fetches fonts from Google."""
        bundle = next(BUNDLED.glob("app.bundle.*.js"), None)
        if bundle is None:
            raise HTTPException(404, "This installation of MONAI Label has no OHIF. Its wheel from PyPI does.")
        return study_page("ohif.html", study, user.name, rights_of(user), bundle=bundle.name)

    @routes.get("/ohif/app.bundle.css")
    def styles() -> Response:
        """OHIF's style sheet, without its imports of those fonts."""
        css = re.sub(rb"@import url\(https:[^)]*\);", b"", (BUNDLED / "app.bundle.css").read_bytes())
        return Response(css, media_type="text/css", headers={"cache-control": "private, max-age=3600"})

    @routes.get("/ohif/{path:path}")
    async def bundled_file(path: str, request: Request) -> Response:
        if ".html" in path.lower():  # OHIF's own pages would run without our content security policy
            raise HTTPException(404, "The viewer is at /ohif/.")
        return await static_file(bundled, path, request)

    return routes
