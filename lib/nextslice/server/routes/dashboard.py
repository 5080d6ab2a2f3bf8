"""The routes that serve our own pages. They may change with them."""

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse

from nextslice.server import transfer
from nextslice.server.auth.roles import USER
from nextslice.server.monailabel.datastore import Json
from nextslice.server.routes import editor as slices
from nextslice.server.routes import pages as files
from nextslice.study import overview
from nextslice.study.study import Study
from nextslice.web import previews
from nextslice.web.pixels import OpenVolumes


def router(study: Study) -> APIRouter:
    api, volumes = APIRouter(prefix="/nextslice/api", dependencies=[USER]), OpenVolumes()

    @api.get("/overview")
    def dashboard() -> Response:
        return JSONResponse(overview.overview(study))

    @api.get("/map")
    def pool_map() -> Response:
        return JSONResponse(overview.pool_map(study))

    @api.get("/confirmed")
    def confirmed() -> Response:
        return JSONResponse(overview.confirmed_slices(study))

    @api.get("/preview")
    def preview(key: str, index: int, kind: previews.Kind = "image") -> Response:
        case = study.store.case(key)
        return transfer.png(previews.preview(study, case, volumes.of(case), index, kind))

    @api.post("/open")
    def open_slice(image: str, index: int) -> Json:
        """A request for a slice of one's own choice."""
        ref = study.store.find(image)
        ref.check_slice(index)
        return {"id": study.learner.queue.open(ref.on_disk(), index).id}

    api.include_router(slices.router(study, volumes))
    routes = files.router(study)
    routes.include_router(api)
    return routes
