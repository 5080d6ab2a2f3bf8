"""Replace the routes and error handlers of MONAI Label's FastAPI app with ours, and put the guard around it."""

import errno
import logging
import mimetypes
import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exception_handlers import http_exception_handler
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from monailabel.config import settings
from starlette.exceptions import HTTPException

from nextslice.dataset.validation import in_words
from nextslice.errors import ConflictError, NotFoundError, TooLargeError, UnavailableError, UserError
from nextslice.images.dicom.pacs import is_address
from nextslice.server.auth.guard import Guard
from nextslice.server.auth.logins import Logins
from nextslice.server.bad_input import refuse_bad_values
from nextslice.server.ending import end_cleanly
from nextslice.server.private_paths import PrivatePaths
from nextslice.server.routes import auth
from nextslice.server.transfer import hold_temporary_files
from nextslice.study import Study

logger = logging.getLogger(__name__)

STATUS_CODES = {UserError: 400, NotFoundError: 404, ConflictError: 409, TooLargeError: 413, UnavailableError: 503}
MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml", ".wasm": "application/wasm"}
"""Windows takes these from its registry, where other programs often leave wrong ones, which a browser refuses."""


def install_routes(api: FastAPI, routers: Sequence[APIRouter], logins: Logins, study: Study) -> None:
    """Serve `routers` and the login's routes. Every stock route goes, even one that a later MONAI Label adds.

    Args:
        api: MONAI Label's app, which is already running.
        routers: The study's routes. Each first checks that the study's folders are in place.
        logins: Decides who gets in.
        study: It is closed when the process ends.
    """

    async def on_error(request: Request, error: Exception) -> Response:
        # A folder that goes in the middle of a request causes all kinds of errors, which would hide the cause.
        try:
            await run_in_threadpool(study.images.check_available)
        except UnavailableError as cause:
            error = cause
        return _user_error(error) if isinstance(error, UserError) else _storage_error(request, error)

    async def on_refusal(request: Request, refusal: Any) -> Response:
        # FastAPI blames the request when an upload cannot be held on disk, and a page would not send it again.
        if isinstance(refusal.__cause__, OSError) and refusal.status_code == 400:
            return await on_error(request, refusal.__cause__)
        return await http_exception_handler(request, refusal)

    mimetypes.init()
    for suffix, media_type in MEDIA_TYPES.items():
        mimetypes.add_type(media_type, suffix)
    prefix = settings.MONAI_LABEL_API_STR
    api.router.routes[:] = [route for route in api.router.routes if getattr(route, "path", None) == api.openapi_url]
    login_routes = auth.router(logins, study.assignments.release_all)
    api.include_router(login_routes, prefix=prefix, dependencies=[Depends(refuse_bad_values)])
    checks = [Depends(refuse_bad_values), Depends(study.images.check_available)]
    for router in routers:
        api.include_router(router, prefix=prefix, dependencies=checks)
    api.user_middleware.clear()  # the stock CORS layer, which lets any origin read replies
    for kind in (UserError, OSError, sqlite3.OperationalError):
        api.add_exception_handler(kind, on_error)
    api.add_exception_handler(HTTPException, on_refusal)
    api.add_exception_handler(RequestValidationError, _invalid_request)
    routes = PrivatePaths(api.build_middleware_stack(), _folders_of(study))
    api.middleware_stack = Guard(routes, logins, prefix=prefix, plain_http=study.settings.plain_http)
    hold_temporary_files(study.folder)
    end_cleanly(study.close)


def _folders_of(study: Study) -> list[Path]:
    """Return the places on the server that a message may name."""
    folders = [study.folder, Path(settings.MONAI_LABEL_APP_DIR)]
    if not is_address(settings.MONAI_LABEL_STUDIES):
        folders.append(Path(settings.MONAI_LABEL_STUDIES))
    return folders + [value for _, value in study.settings if isinstance(value, Path)]


async def _invalid_request(request: Request, error: Any) -> Response:
    return JSONResponse({"detail": in_words(error.errors()[0])}, 422)


def _user_error(error: UserError) -> Response:
    code = next(STATUS_CODES[kind] for kind in type(error).__mro__ if kind in STATUS_CODES)
    return JSONResponse({"detail": str(error)}, code)


def _storage_error(request: Request, error: Exception) -> Response:
    logger.error("%s %s failed", request.method, request.url.path, exc_info=error)
    full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    full = full or getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
    cause = getattr(error, "strerror", None) or error
    detail = f"The server could not use its disk: {cause}. Nothing was saved, and earlier labels are whole."
    return JSONResponse({"detail": detail}, 507 if full else 500)
