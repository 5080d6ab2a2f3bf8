"""Replace the routes and error handlers of MONAI Label's FastAPI app with ours, and put the guard around it."""

import errno
import logging
import sqlite3
from collections.abc import Callable, Sequence

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from monailabel.config import settings

from nextslice.errors import ConflictError, NotFoundError, TooLargeError, UnavailableError, UserError
from nextslice.server.auth.guard import Guard
from nextslice.server.auth.logins import Logins
from nextslice.server.routes import auth

logger = logging.getLogger(__name__)

STATUS_CODES = {UserError: 400, NotFoundError: 404, ConflictError: 409, TooLargeError: 413, UnavailableError: 503}


def install_routes(
    api: FastAPI, routers: Sequence[APIRouter], logins: Logins, check_available: Callable[[], None]
) -> None:
    """Serve `routers` and the login's routes. Every stock route goes, even one that a later MONAI Label adds.

    Args:
        api: MONAI Label's app, which is already running.
        routers: The study's routes.
        logins: Decides who gets in.
        check_available: Raises `UnavailableError` while a folder of the study is missing. It runs before each route.
    """

    async def on_error(request: Request, error: Exception) -> Response:
        # A folder that goes in the middle of a request causes all kinds of errors, which would hide the cause.
        try:
            await run_in_threadpool(check_available)
        except UnavailableError as cause:
            error = cause
        return _user_error(error) if isinstance(error, UserError) else _storage_error(request, error)

    prefix = settings.MONAI_LABEL_API_STR
    api.router.routes[:] = [route for route in api.router.routes if getattr(route, "path", None) == api.openapi_url]
    api.include_router(auth.router(logins), prefix=prefix)
    for router in routers:
        api.include_router(router, prefix=prefix, dependencies=[Depends(check_available)])
    api.user_middleware.clear()  # the stock CORS layer, which lets any origin read replies
    for kind in (UserError, OSError, sqlite3.OperationalError):
        api.add_exception_handler(kind, on_error)
    api.middleware_stack = Guard(api.build_middleware_stack(), logins, prefix=prefix)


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
