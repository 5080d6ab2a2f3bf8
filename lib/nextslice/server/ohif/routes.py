"""Serving OHIF."""

from fastapi import APIRouter

from nextslice.loop.study import Study
from nextslice.server.routes.access import USER


def router(study: Study) -> APIRouter:
    return APIRouter(dependencies=[USER])
