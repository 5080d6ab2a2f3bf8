"""Pages that the server renders, and their static files. Everything put into a page is escaped."""

import hashlib
import os
import re

from fastapi import Request, Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.staticfiles import StaticFiles

from nextslice.study import Study

TEMPLATES = Environment(loader=PackageLoader("nextslice.web"), autoescape=True, undefined=StrictUndefined)
NO_SCRIPTS = "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'"
THIS_HOST_ONLY = (
    "default-src 'self'; script-src 'self' 'unsafe-eval'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data: blob:; font-src 'self' data:; object-src 'none'; base-uri 'none'; form-action 'none'"
)
"""OHIF, and Plotly's WebGL plots, compile code as they run."""
NAMED_BY_HASH = re.compile(r"[0-9a-f]{20}\.(js|wasm)$")
FOR_GOOD = "private, max-age=31536000, immutable"
WHILE_UNCHANGED = "private, no-cache"


def page(template: str, code: int = 200, policy: str = NO_SCRIPTS, **values: object) -> HTMLResponse:
    """Render a template, with a content security policy."""
    return HTMLResponse(TEMPLATES.get_template(template).render(values), code, {"content-security-policy": policy})


def study_page(template: str, study: Study, user: str | None, rights: str, **values: object) -> HTMLResponse:
    """Render a page that runs scripts, for an account or with None for a study without accounts."""
    stores = {"store": _store_name(study, user), "store_without_accounts": _store_name(study, None)}
    return page(template, 200, THIS_HOST_ONLY, name=study.name, user=user, rights=rights, **stores, **values)


def _store_name(study: Study, user: str | None) -> str:
    """A browser keeps unsent work under this name, so that it never reaches another study or account.

    Changing the formula would strand that work.
    """
    return hashlib.sha256(os.fsencode(f"{study.folder}\n{user}")).hexdigest()[:16]


async def static_file(folder: StaticFiles, path: str, request: Request) -> Response:
    """Starlette keeps the path inside the folder, and reads on a thread. A mount would skip the login."""
    response = await folder.get_response(path, request.scope)
    response.headers["cache-control"] = FOR_GOOD if NAMED_BY_HASH.search(path) else WHILE_UNCHANGED
    return response
