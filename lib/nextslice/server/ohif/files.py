"""The page, the add-on, and OHIF's own files, which are served from MONAI Label's package."""

import re
from pathlib import Path

import monailabel
from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from starlette.staticfiles import StaticFiles

BUNDLED = Path(monailabel.__file__).parent / "endpoints" / "static" / "ohif"
ADDON = Path(__file__).with_name("addon")

THIS_HOST_ONLY = (
    "default-src 'self'; script-src 'self' 'unsafe-eval'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data: blob:; font-src 'self' data:; object-src 'none'; base-uri 'none'; form-action 'none'"
)
NAMED_BY_HASH = re.compile(r"[0-9a-f]{20}\.(js|wasm)$")
FOR_GOOD = "private, max-age=31536000, immutable"
WHILE_UNCHANGED = "private, no-cache"


def router() -> APIRouter:
    routes = APIRouter(include_in_schema=False)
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
        html = Path(__file__).with_name("page.html").read_text(encoding="utf-8").replace("{bundle}", bundle.name)
        return HTMLResponse(html, headers={"content-security-policy": THIS_HOST_ONLY})

    @routes.get("/ohif/app.bundle.css")
    def styles() -> Response:
        """Less its imports of those fonts."""
        css = re.sub(rb"@import url\(https:[^)]*\);", b"", (BUNDLED / "app.bundle.css").read_bytes())
        return Response(css, media_type="text/css", headers={"cache-control": "private, max-age=3600"})

    @routes.get("/ohif/addon/{path:path}")
    async def addon_file(path: str, request: Request) -> Response:
        return await _send(addon, path, request)

    @routes.get("/ohif/{path:path}")
    async def bundled_file(path: str, request: Request) -> Response:
        if ".html" in path.lower():  # OHIF's own pages would run without the policy above
            raise HTTPException(404, "The viewer is at /ohif/.")
        return await _send(bundled, path, request)

    return routes


async def _send(folder: StaticFiles, path: str, request: Request) -> Response:
    """Starlette keeps the path inside the folder, and reads on a thread. A mount would skip the login."""
    response = await folder.get_response(path, request.scope)
    response.headers["cache-control"] = FOR_GOOD if NAMED_BY_HASH.search(path) else WHILE_UNCHANGED
    return response
