"""What MONAI Label has no route for: the study's status, its rounds, and DEAL's maps."""

from typing import Literal

import numpy as np
from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse

from nextslice.server import transfer
from nextslice.server.auth.roles import USER
from nextslice.server.monailabel.datastore import Json
from nextslice.study import status as views
from nextslice.study.study import Study


def router(study: Study) -> APIRouter:
    routes = APIRouter(dependencies=[USER])

    @routes.get("/nextslice/status")
    def status() -> Json:
        return views.status(study)

    @routes.get("/nextslice/rounds/{number}")
    def round_record(number: int) -> Response:
        return JSONResponse(views.round_record(study, number))

    @routes.get("/nextslice/maps/{kind}")
    def deal_map(kind: Literal["cam", "coarse", "standard", "fine"], image: str) -> Response:
        """One of DEAL's maps for a frame, as a PNG in which 255 stands for 1."""
        values = study.deal_maps.of_kind(kind, study.learner.predictor, study.store.find(image).on_disk().read())
        return transfer.png(np.rint(255 * values[:, :, 0].T).astype(np.uint8))

    return routes
