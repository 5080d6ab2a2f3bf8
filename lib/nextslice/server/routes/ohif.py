"""The page, the add-on, and OHIF's own files, which are served from MONAI Label's package."""

import re
from pathlib import Path

import monailabel
from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from starlette.staticfiles import StaticFiles

from nextslice import web
from nextslice.server.auth.roles import USER
from nextslice.web.pages import THIS_HOST_ONLY, static_file

BUNDLED = Path(monailabel.__file__).parent / "endpoints" / "static" / "ohif"
ADDON = Path(web.__file__).with_name("static") / "ohif"


def router() -> APIRouter:
    routes = APIRouter(include_in_schema=False, dependencies=[USER])
    bundled, addon = StaticFiles(directory=BUNDLED, check_dir=False), StaticFiles(directory=ADDON)

    @routes.get("/ohif")
    def without_slash(request: Request) -> Response:
        return RedirectResponse(f"ohif/?{request.url.query}".rstrip("?"))

    @routes.get("/ohif/")
    def page() -> Response:
        """Ours, as the bundled one fetches fonts from Google."""
        bundle = next(BUNDLED.glob("app.bundle.*.js"), None)
        if bundle is None:
            raise HTTPException(404, "This installation of MONAI Label has no OHIF. Its wheel from PyPI does.")
        html = (
            (Path(web.__file__).with_name("templates") / "ohif.html")
            .read_text(encoding="utf-8")
            .replace("{bundle}", bundle.name)
        )
        return HTMLResponse(html, headers={"content-security-policy": f"{THIS_HOST_ONLY}; form-action 'none'"})

    @routes.get("/ohif/app.bundle.css")
    def styles() -> Response:
        """Less its imports of those fonts."""
        css = re.sub(rb"@import url\(https:[^)]*\);", b"", (BUNDLED / "app.bundle.css").read_bytes())
        return Response(css, media_type="text/css", headers={"cache-control": "private, max-age=3600"})

    @routes.get("/ohif/addon/{path:path}")
    async def addon_file(path: str, request: Request) -> Response:
        return await static_file(addon, path, request)

    @routes.get("/ohif/{path:path}")
    async def bundled_file(path: str, request: Request) -> Response:
        if ".html" in path.lower():  # OHIF's own pages would run without the policy above
            raise HTTPException(404, "The viewer is at /ohif/.")
        return await static_file(bundled, path, request)

    return routes
