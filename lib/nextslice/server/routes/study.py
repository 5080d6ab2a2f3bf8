"""What MONAI Label has no route for: the study's status, its rounds, and a page that shows them."""

from typing import Annotated, Literal

import numpy as np
from fastapi import APIRouter, Response
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse

from nextslice.errors import ConflictError
from nextslice.loop.study import Study
from nextslice.server import transfer, views
from nextslice.server.datastore import Json
from nextslice.server.logins import User
from nextslice.server.pages import page
from nextslice.server.routes.access import USER

SHOWN_ROWS = 12


def router(study: Study) -> APIRouter:
    routes = APIRouter(dependencies=[USER])

    @routes.get("/", include_in_schema=False)
    def home() -> Response:
        return RedirectResponse("nextslice/")

    @routes.get("/nextslice/", response_class=HTMLResponse)
    def status_page(user: Annotated[User, USER]) -> Response:
        by_key = study.store.inventory.by_key
        return page(
            "status.html",
            user=user.name,
            name=study.store.name,
            status=views.status(study),
            rounds=list(reversed(study.store.rounds.finished.values()))[:SHOWN_ROWS],
            queue=[(by_key[p.key].name, p) for p in study.learner.dispatcher.upcoming() if p.key in by_key][
                :SHOWN_ROWS
            ],
        )

    @routes.get("/nextslice/status")
    def status() -> Json:
        return views.status(study)

    @routes.get("/nextslice/rounds/{number}")
    def round_record(number: int) -> Response:
        return JSONResponse(views.round_record(study, number))

    @routes.get("/nextslice/maps/{kind}")
    def deal_map(kind: Literal["cam", "coarse", "standard", "fine"], image: str) -> Response:
        """One of DEAL's maps for a frame, as a PNG in which 255 stands for 1."""
        entry, predictor = study.store.find(image).on_disk(), study.learner.predictor
        if not (study.setup.deal and predictor):
            raise ConflictError("There are no maps before a round of the deal recipe has finished.")
        frame, maps = entry.read(), study.deal_maps
        values = maps.cam(frame) if kind == "cam" else maps.probability(predictor, frame, kind)
        return transfer.png(np.rint(255 * values[:, :, 0].T).astype(np.uint8))

    return routes
