"""The app's description, Next Sample and inference."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, Response, UploadFile
from requests_toolbelt import MultipartEncoder

from nextslice.errors import UserError
from nextslice.images.formats.files import split_suffix
from nextslice.server import transfer
from nextslice.server.auth.logins import Logins, User
from nextslice.server.auth.roles import USER, named, peer_of
from nextslice.server.monailabel.clicks import Clicking
from nextslice.server.monailabel.infer import Segmentation
from nextslice.server.monailabel.strategy import SliceStrategy
from nextslice.server.params import ClickParams, InferParams, SampleParams
from nextslice.server.replies import Inferred, Json, NextSample
from nextslice.study import Study


def router(
    study: Study,
    info: Callable[[], Json],
    strategies: dict[str, SliceStrategy],
    models: dict[str, Segmentation | Clicking],
    logins: Logins,
) -> APIRouter:
    """Return `/info`, `/activelearning` and `/infer`."""
    routes = APIRouter(dependencies=[USER])

    @routes.get("/info/")
    def describe() -> Json:
        """MONAI Label's own description of an app: its classes, strategies, models and training progress."""
        return info()

    @routes.post("/activelearning/{strategy}", response_model_exclude_none=True)
    def next_sample(
        request: Request, strategy: str, user: Annotated[User, USER], params: Json | None = None
    ) -> NextSample:
        """Lease the next slices."""
        chosen, parsed = named("strategy", strategy, strategies), SampleParams.parse(params)
        sample = chosen.run(parsed, user=user.name)
        if sample.id and parsed.download_by_ticket:
            logins.give_ticket(sample.id, peer_of(request))
        return sample

    @routes.post("/infer/{model}", responses={200: {"model": Inferred}})
    def infer(
        model: str,
        user: Annotated[User, USER],
        image: str = "",
        output: Literal["image", "json", "all"] = "all",
        params: Annotated[str, Form()] = "{}",
        file: UploadFile | None = None,
        label: UploadFile | None = None,
    ) -> Response:
        """A mask for an image of the pool, or for an uploaded one; or its description; or both, as multipart."""
        parsed, task = InferParams.parse(params), named("model", model, models)
        if isinstance(task, Clicking):
            with transfer.received(label, study.folder) if label else nullcontext() as upload:
                path, about = task.run(image, ClickParams.parse(params), upload)
        elif file:
            with transfer.received(file, study.folder) as upload:
                path, about = task.run(upload, parsed, shown_as=transfer.name_of(file))
        elif image:
            path, about = task.run(image, parsed, user=user.name)
        else:
            raise UserError("Name an image with ?image=, or upload one as `file`.")

        name, mask = f"prediction{split_suffix(path.name)[1]}", transfer.taken(path)
        described = about.model_dump_json(exclude_unset=True)
        if output == "json":
            return Response(described, media_type="application/json")
        if output == "image":
            return transfer.attachment(mask, name)
        form = MultipartEncoder(
            {"params": (None, described, "application/json"), "image": (name, mask, transfer.BINARY)}
        )
        return Response(form.to_string(), media_type=form.content_type)

    return routes
