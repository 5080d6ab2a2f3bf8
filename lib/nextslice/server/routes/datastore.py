"""Images and labels."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Response, UploadFile
from fastapi.responses import FileResponse, JSONResponse

from nextslice.annotations.store import Store
from nextslice.errors import NotFoundError
from nextslice.images.formats import OWN_MASK_SUFFIX, split_suffix
from nextslice.server import transfer
from nextslice.server.auth.logins import User
from nextslice.server.auth.roles import ANNOTATOR, USER
from nextslice.server.monailabel.datastore import FINAL, Json, StudyDatastore


def router(datastore: StudyDatastore, store: Store) -> APIRouter:
    routes = APIRouter(prefix="/datastore")

    @routes.get("/", dependencies=[USER])
    def listing(output: Literal["stats", "all", "train"] = "stats") -> Response:
        return JSONResponse({"stats": datastore.status, "all": datastore.json, "train": datastore.datalist}[output]())

    @routes.head("/image", dependencies=[USER], include_in_schema=False)
    @routes.get("/image", dependencies=[USER])
    def image(image: str, channel: int = 0) -> Response:
        """The image's own file. `channel` chooses among the files of one that has a file a channel."""
        case = store.find(image).on_disk()
        if case.source.is_dicom:
            return transfer.attachment(datastore.get_image(image), transfer.download_name(case.name, ".nrrd"))
        if not 0 <= channel < len(case.source.paths):
            raise NotFoundError(f"{case.name} has {len(case.source.paths)} file(s), numbered from 0.")
        path = case.source.paths[channel]
        return FileResponse(path, media_type=transfer.BINARY, filename=transfer.download_name(*split_suffix(path.name)))

    @routes.get("/image/info", dependencies=[USER])
    def image_info(image: str) -> Json:
        return datastore.get_image_info(image)

    @routes.put("/label")
    def submit(
        image: str,
        label: UploadFile,
        user: Annotated[User, ANNOTATOR],
        tag: str = FINAL,
        params: Annotated[str, Form()] = "{}",
    ) -> Json:
        with transfer.received(label, store.folder) as path:
            return datastore.submit(image, path, tag, params, shown_as=transfer.name_of(label), user=user.name)

    @routes.get("/label", dependencies=[USER])
    def label(label: str, tag: str = FINAL, version: int | None = None) -> Response:
        ref = store.find(label)
        name = transfer.download_name(ref.name, OWN_MASK_SUFFIX[ref.volume.layout.format])
        return transfer.attachment(
            datastore.get_label(label, tag) if version is None else datastore.get_version(label, version), name
        )

    @routes.get("/label/info", dependencies=[USER])
    def label_info(label: str, tag: str = FINAL) -> Json:
        return datastore.get_label_info(label, tag)

    @routes.post("/label/restore")
    def restore(label: str, version: int, user: Annotated[User, ANNOTATOR], params: Json | None = None) -> Json:
        return datastore.restore(label, version, params, user=user.name)

    @routes.post("/label/skip")
    def skip(image: str, slice: int, user: Annotated[User, ANNOTATOR], params: Json | None = None) -> Json:
        """Never ask for this slice again."""
        return datastore.skip(image, slice, params, user=user.name)

    @routes.post("/label/draft/{action}")
    def resolve_draft(
        action: Literal["accept", "discard"],
        image: str,
        slice: int,
        version: int,
        user: Annotated[User, ANNOTATOR],
        params: Json | None = None,
    ) -> Json:
        return datastore.resolve_draft(image, slice, version, params, accept=action == "accept", user=user.name)

    return routes
