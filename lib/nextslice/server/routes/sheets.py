"""The routes of the sheet, on which frames are signed. They may change with its page."""

import io
from typing import Annotated

import PIL.Image
from fastapi import APIRouter, Response
from pydantic import Field

from nextslice.labels.service import Sender
from nextslice.server.auth.logins import User
from nextslice.server.auth.roles import ANNOTATOR, USER
from nextslice.server.page_params import InTab, Person, Signed
from nextslice.server.routes.leases import Released
from nextslice.study import Study
from nextslice.study.sheets import SeenFrame, Sheet, SheetFrame, SignedSheet

Annotator = Annotated[User, ANNOTATOR]
MAX_FRAMES = 24
PICTURE_SIDE = 1280
"""Enough for a frame that is enlarged to fill a laptop's screen."""


class LeaveSheet(InTab, frozen=True):
    """Give back one's frames, but for these."""

    keep: tuple[str, ...] = ()


class NextSheet(LeaveSheet, frozen=True):
    """Ask for so many frames, other than those that were passed over."""

    count: int = Field(ge=1, le=MAX_FRAMES)
    passed_over: tuple[str, ...] = ()


class SignSheet(Signed, frozen=True):
    """Sign some frames. Sent again with the same `id`, each is signed once."""

    id: str = Field(min_length=1, max_length=100)
    frames: list[SeenFrame] = Field(max_length=MAX_FRAMES)


def router(study: Study) -> APIRouter:
    """Return the sheet's routes."""
    routes = APIRouter(prefix="/nextslice/api", dependencies=[USER])

    @routes.post("/next-sheet")
    def next_sheet(body: NextSheet, user: Annotator) -> Sheet:
        return study.sheets.next(body.holder(user), body.count, keep=body.keep, passed_over=body.passed_over)

    @routes.post("/leave-sheet")
    def leave_sheet(body: LeaveSheet, user: Annotator) -> Released:
        return Released(released=study.sheets.release(body.holder(user), body.keep))

    @routes.post("/sign-sheet")
    def sign_sheet(body: SignSheet, user: Annotator) -> SignedSheet:
        return study.sheets.sign(body.frames, Sender(body.author_for(user), body.id))

    @routes.get("/frame")
    def frame(image: str, person: Person) -> SheetFrame:
        return study.sheets.frame(study.images.find(image), person=person)

    @routes.get("/frame-picture")
    def frame_picture(key: str) -> Response:
        """A frame through its own window, as a JPEG. The raw pixels of a sheet would be tens of megabytes."""
        picture = PIL.Image.fromarray(study.images.pixels(study.images.case(key)).shades(0))
        picture.thumbnail((PICTURE_SIDE, PICTURE_SIDE), PIL.Image.Resampling.BILINEAR)
        content = io.BytesIO()
        picture.save(content, format="JPEG", quality=92, subsampling=0)
        return Response(content.getvalue(), media_type="image/jpeg")

    return routes
