"""Images and labels."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Response, UploadFile
from fastapi.responses import FileResponse

from nextslice.errors import NotFoundError
from nextslice.images.formats.files import OWN_MASK_SUFFIX, split_suffix
from nextslice.server import transfer
from nextslice.server.auth.logins import User
from nextslice.server.auth.roles import ANNOTATOR, USER
from nextslice.server.monailabel.datastore import FINAL, StudyDatastore
from nextslice.server.params import SubmitParams
from nextslice.server.replies import Counts, ImageInfo, Json, Labelled, Listing
from nextslice.study import Study
from nextslice.study.history import LabelInfo
from nextslice.study.saved import Saved

Annotator = Annotated[User, ANNOTATOR]


def router(study: Study, datastore: StudyDatastore) -> APIRouter:
    """Return the routes under `/datastore`."""
    routes = APIRouter(prefix="/datastore")

    @routes.get("/", dependencies=[USER])
    def listing(output: Literal["stats", "all", "train"] = "stats") -> Counts | Listing | list[Labelled]:
        """The counts of slices, or every volume, or the labelled ones."""
        return (
            datastore.counts()
            if output == "stats"
            else datastore.listing()
            if output == "all"
            else datastore.labelled()
        )

    @routes.head("/image", dependencies=[USER], include_in_schema=False)
    @routes.get("/image", dependencies=[USER])
    def image(image: str, channel: int = 0) -> Response:
        """The image's own file, or NRRD where viewers need it. `channel` chooses among the files of its channels."""
        case = (ref := study.images.find(image)).on_disk()
        if transfer.is_converted(case, for_request=ref.assignment is not None):
            return transfer.attachment(transfer.as_nrrd(case, study.folder), transfer.download_name(case.name, ".nrrd"))
        if not 0 <= channel < len(case.source.paths):
            raise NotFoundError(f"{case.name} has {len(case.source.paths)} file(s), numbered from 0.")
        path = case.source.paths[channel]
        return FileResponse(path, media_type=transfer.BINARY, filename=transfer.download_name(*split_suffix(path.name)))

    @routes.get("/image/info", dependencies=[USER])
    def image_info(image: str) -> ImageInfo:
        return datastore.image_info(study.images.find(image).on_disk())

    @routes.put("/label")
    def submit(
        image: str, label: UploadFile, user: Annotator, tag: str = FINAL, params: Annotated[str, Form()] = "{}"
    ) -> Saved:
        """Upload a whole volume's mask. With the tag `draft`, it confirms no slice."""
        with transfer.received(label, study.folder) as path:
            return datastore.submit(image, path, tag, params, shown_as=transfer.name_of(label), user=user.name)

    @routes.get("/label")
    def label(label: str, user: Annotated[User, USER], tag: str = FINAL, version: int | None = None) -> Response:
        """The confirmed slices, or all that one version stored."""
        ref = datastore.find_label(label, tag)
        name = transfer.download_name(ref.name, OWN_MASK_SUFFIX[ref.volume.layout.format])
        return transfer.attachment(transfer.taken(datastore.label_file(ref, version, user=user.name)), name)

    @routes.get("/label/info", dependencies=[USER])
    def label_info(label: str, tag: str = FINAL) -> LabelInfo:
        return study.labels.info(datastore.find_label(label, tag))

    @routes.post("/label/restore")
    def restore(label: str, version: int, user: Annotator, params: Json | None = None) -> Saved:
        """Confirm an earlier version again."""
        ref, parsed = study.images.find(label), SubmitParams.parse(params)
        return study.labels.restore(ref, version, parsed.sender(user.name), slices=parsed.slices, base=parsed.base)

    @routes.post("/label/skip")
    def skip(image: str, slice: int, user: Annotator, params: Json | None = None) -> Saved:
        """Never ask for this slice again."""
        return study.labels.skip(study.images.find(image), slice, SubmitParams.parse(params).sender(user.name))

    @routes.post("/label/draft/{action}")
    def resolve_draft(
        action: Literal["accept", "discard"],
        image: str,
        slice: int,
        version: int,
        user: Annotator,
        params: Json | None = None,
    ) -> Saved:
        """Confirm a slice's draft, or drop it."""
        ref, parsed = study.images.find(image), SubmitParams.parse(params)
        if action == "accept":
            return study.labels.accept_draft(ref, slice, version, parsed.sender(user.name), base=parsed.base)
        return study.labels.discard(ref, slice, version, parsed.sender(user.name))

    return routes
