"""The app's description, Next Sample and inference."""

import json
from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, Response, UploadFile
from fastapi.responses import JSONResponse
from monailabel.interfaces.app import MONAILabelApp
from requests_toolbelt import MultipartEncoder

from nextslice.errors import UserError
from nextslice.images.formats import split_suffix
from nextslice.server import transfer
from nextslice.server.auth.logins import Logins
from nextslice.server.auth.roles import USER, peer_of
from nextslice.server.monailabel.datastore import Json
from nextslice.server.params import InferParams, SampleParams


def router(app: MONAILabelApp, state: Path, logins: Logins) -> APIRouter:
    routes = APIRouter(dependencies=[USER])

    @routes.get("/info/")
    def info() -> Json:
        return Json(app.info())

    @routes.post("/activelearning/{strategy}")
    def next_sample(request: Request, strategy: str, params: Json | None = None) -> Json:
        sample = Json(app.next_sample((params or {}) | {"strategy": strategy}))
        if "id" in sample and SampleParams.parse(params).download_by_ticket:
            logins.give_ticket(sample["id"], peer_of(request))
        return sample

    @routes.post("/infer/{model}")
    def infer(
        model: str,
        image: str = "",
        output: Literal["image", "json", "all"] = "all",
        params: Annotated[str, Form()] = "{}",
        file: UploadFile | None = None,
    ) -> Response:
        request = InferParams.parse(params).model_dump() | {"model": model}
        if file:
            with transfer.received(file, state) as path:
                result = app.infer(request | {"image": path, "shown_as": transfer.name_of(file)})
        elif image:
            result = app.infer(request | {"image": image})
        else:
            raise UserError("Name an image with ?image=, or upload one as `file`.")

        path = Path(result["file"])
        name, mask = f"prediction{split_suffix(path.name)[1]}", transfer.taken(path)
        if output == "json":
            return JSONResponse(result["params"])
        if output == "image":
            return transfer.attachment(mask, name)
        form = MultipartEncoder(
            {"params": (None, json.dumps(result["params"]), "application/json"), "image": (name, mask, transfer.BINARY)}
        )
        return Response(form.to_string(), media_type=form.content_type)

    return routes
