"""The routes of the sheet that asks whether slices show anything. They may change with the editor."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import Field

from nextslice.labels.service import Sender
from nextslice.server.auth.logins import User
from nextslice.server.auth.roles import ANNOTATOR
from nextslice.server.page_params import Signed
from nextslice.server.params import Params
from nextslice.study import Study
from nextslice.study.presence import PICTURES, Judged, PresenceSheet


class BeforeRequest(Params, frozen=True):
    """Names the request that has come on screen."""

    image: str


class JudgedSheet(Signed, frozen=True):
    """What a person says of a sheet. Sent again with the same `id`, it is stored once."""

    id: str = Field(min_length=1, max_length=90)
    classes: list[str] = Field(min_length=1, max_length=255)
    slices: list[Judged] = Field(min_length=1, max_length=PICTURES)


def router(study: Study) -> APIRouter:
    """Return the routes."""
    routes = APIRouter(prefix="/nextslice/api", dependencies=[ANNOTATOR])

    @routes.post("/presence-sheet")
    def presence_sheet(body: BeforeRequest) -> PresenceSheet:
        return study.presence.before(study.images.find(body.image))

    @routes.post("/presence")
    def presence(body: JudgedSheet, user: Annotated[User, ANNOTATOR]) -> None:
        study.presence.answer(body.slices, body.classes, Sender(body.author_for(user), body.id))

    return routes
