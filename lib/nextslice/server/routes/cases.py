"""The routes for finishing cases: the list, a case's view, signing, second readings and the download."""

import gzip
from typing import Annotated, Literal

import numpy as np
from fastapi import APIRouter, Form, HTTPException, Query, Request, Response, UploadFile
from pydantic import Field

from nextslice.dataset.screen import stack
from nextslice.errors import NotFoundError
from nextslice.offline.export.run import Masks
from nextslice.offline.export.writer import Format
from nextslice.server import download
from nextslice.server.auth.logins import User
from nextslice.server.auth.roles import ANNOTATOR, REVIEWER, USER, may_review
from nextslice.server.page_answers import annotation_of
from nextslice.server.page_params import SignParams, Write
from nextslice.server.transfer import BINARY
from nextslice.study import Study
from nextslice.study.case_list import CaseList, CaseQuery, CaseView
from nextslice.study.readings import Readings
from nextslice.study.saved import Saved

Annotator = Annotated[User, ANNOTATOR]


class OnMask(Write, frozen=True):
    """A change to a case, whose mask was seen in this edition."""

    edition: str
    round: int | None = None


class EndHere(OnMask, frozen=True):
    """A structure goes no further than this slice."""

    index: int
    class_id: str


class RemoveIsland(OnMask, frozen=True):
    """A pixel of the picture, inside the part that is false."""

    index: int
    column: int
    row: int


class UndoRemoval(Write, frozen=True):
    """Put back what an end or a removed island took out."""

    version: int


class Reopen(Write, frozen=True):
    """End a signature. With a comment, the case needs a second look."""

    comment: str = Field("", max_length=1000)


class Settle(Reopen, frozen=True):
    """Choose between two readings of a slice, whose label was seen at the version `base`."""

    index: int
    base: int
    choice: Literal["first", "second"]


def router(study: Study) -> APIRouter:
    """Return the documented routes about cases, and those that serve our own pages."""
    routes = APIRouter(prefix="/nextslice", dependencies=[USER])

    @routes.get("/case-list")
    def cases(query: Annotated[CaseQuery, Query()]) -> CaseList:
        """Each case's state, volumes and doubt. By default, the most doubtful come first."""
        return study.cases.list(query)

    @routes.get("/agreement")
    def readings() -> Readings:
        """How well second readings agree with the first, and the slices on which they differ."""
        return study.readings.summary()

    @routes.get("/export", dependencies=[REVIEWER])
    def export(request: Request, masks: Masks, format: Format = "nifti") -> Response:
        """What `nextslice export` writes, as a zip file."""
        return download.exported(study, masks, format, request)

    for group in (_view, _changes):
        routes.include_router(group(study), prefix="/api")
    return routes


def _view(study: Study) -> APIRouter:
    routes = APIRouter()

    @routes.get("/case")
    def case(image: str, round: int | None = None) -> CaseView:
        return study.cases.view(study.images.find(image), round)

    @routes.get("/section")
    def section(
        image: str, along: Literal["row", "column"], at: int, channel: int = 0, round: int | None = None
    ) -> Response:
        """One row or column of every slice: its pixels as `slice` has them, and then its mask."""
        ref = study.images.find(image)
        case = ref.on_disk()
        columns, rows = ref.volume.slicing.shape
        if not 0 <= at < (rows if along == "row" else columns):
            raise NotFoundError(f"There is no {along} {at}.")
        picture = study.images.pixels(case).section(along, at, channel)
        mask = stack.section(stack.pictures(ref.volume, study.cases.mask(ref, round).mask), along, at)
        content = gzip.compress(picture + np.ascontiguousarray(mask).tobytes(), 1)
        return Response(content, media_type=BINARY, headers={"content-encoding": "gzip"})

    return routes


def _changes(study: Study) -> APIRouter:
    routes = APIRouter()

    @routes.post("/sign")
    def sign(pixels: UploadFile, params: Annotated[str, Form()], user: Annotator) -> Saved:
        parsed = SignParams.parse(params)
        ref = study.images.find(parsed.image)
        sender = parsed.sender(user)
        edits = annotation_of(ref, parsed, pixels.file)
        return study.cases.sign(ref, sender, hashes=parsed.hashes, edits=edits, round_number=parsed.round)

    @routes.post("/end")
    def end(body: EndHere, user: Annotator) -> Saved:
        ref = study.images.find(body.image)
        sender = body.sender(user)
        return study.cases.end(ref, body.index, body.class_id, sender, edition=body.edition, round_number=body.round)

    @routes.post("/island")
    def island(body: RemoveIsland, user: Annotator) -> Saved:
        ref = study.images.find(body.image)
        ref.check_slice(body.index)
        pixel = stack.region_of(ref.volume, (body.column, body.row, body.column + 1, body.row + 1))
        voxel = (body.index, pixel.first_start, pixel.second_start)
        return study.cases.remove_island(ref, voxel, body.sender(user), edition=body.edition, round_number=body.round)

    @routes.post("/undo-removal")
    def undo_removal(body: UndoRemoval, user: Annotator) -> Saved:
        return study.cases.undo_removal(study.images.find(body.image), body.version, body.sender(user))

    @routes.post("/reopen")
    def reopen(body: Reopen, user: Annotated[User, USER]) -> Saved:
        ref = study.images.find(body.image)
        sender = body.sender(user)
        signature = study.labels.of(ref.volume.key).signature
        if signature and signature.author != sender.author and not may_review(user):
            raise HTTPException(403, f"Only {signature.author}, who signed it, or a reviewer can reopen this case.")
        return study.cases.reopen(ref, sender, body.comment.strip())

    @routes.post("/settle")
    def settle(body: Settle, user: Annotated[User, REVIEWER]) -> Saved:
        ref = study.images.find(body.image)
        sender = body.sender(user)
        return study.readings.settle(ref, body.index, body.choice, body.comment.strip(), sender, base=body.base)

    return routes
