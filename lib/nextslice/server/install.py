"""Refitting MONAI Label's running FastAPI app: our routes, our errors, and the guard around them."""

import errno
import logging
import sqlite3
from collections.abc import Sequence

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import JSONResponse
from monailabel.config import settings

from nextslice.errors import ConflictError, NotFoundError, TooLargeError, UserError
from nextslice.server.auth.guard import Guard
from nextslice.server.auth.logins import Logins

logger = logging.getLogger(__name__)

STATUS_CODES = {UserError: 400, NotFoundError: 404, ConflictError: 409, TooLargeError: 413}


def install_routes(api: FastAPI, routers: Sequence[APIRouter], logins: Logins) -> None:
    """Every stock route goes, so one that a later MONAI Label adds is closed too."""
    api.router.routes[:] = [route for route in api.router.routes if getattr(route, "path", None) == api.openapi_url]
    for router in routers:
        api.include_router(router, prefix=settings.MONAI_LABEL_API_STR)
    api.user_middleware.clear()  # the stock CORS layer, which lets any origin read replies
    api.add_exception_handler(UserError, _user_error)
    api.add_exception_handler(OSError, _storage_error)
    api.add_exception_handler(sqlite3.OperationalError, _storage_error)
    api.middleware_stack = Guard(api.build_middleware_stack(), logins, prefix=settings.MONAI_LABEL_API_STR)


async def _user_error(request: Request, error: Exception) -> Response:
    assert isinstance(error, UserError)
    return JSONResponse({"detail": str(error)}, STATUS_CODES.get(type(error), 400))


async def _storage_error(request: Request, error: Exception) -> Response:
    logger.error("%s %s failed", request.method, request.url.path, exc_info=error)
    full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    full = full or getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
    cause = getattr(error, "strerror", None) or error
    detail = f"The server could not use its disk: {cause}. Nothing was saved, and earlier labels are whole."
    return JSONResponse({"detail": detail}, 507 if full else 500)
