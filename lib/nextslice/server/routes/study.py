"""What MONAI Label has no route for: the study's status, its rounds, and its method's maps."""

import numpy as np
from fastapi import APIRouter, Response

from nextslice.server import transfer
from nextslice.server.auth.roles import USER
from nextslice.study import Study
from nextslice.study.scores import RoundView
from nextslice.study.status import Status


def router(study: Study) -> APIRouter:
    """Return the documented routes under `/nextslice`."""
    routes = APIRouter(prefix="/nextslice", dependencies=[USER])

    @routes.get("/status")
    def status(brief: bool = False) -> Status:
        found = study.dashboard.status()
        return found.brief() if brief else found

    @routes.get("/rounds/{number}")
    def round_record(number: int) -> RoundView:
        return study.rounds.view(number)

    @routes.get("/maps/{kind}")
    def overlay(kind: str, image: str) -> Response:
        """One of the method's maps for a frame, as a PNG in which 255 stands for 1."""
        values = study.model.overlay(kind, study.images.find(image).on_disk())
        return transfer.png(np.rint(255 * values[:, :, 0].T).astype(np.uint8))

    return routes
