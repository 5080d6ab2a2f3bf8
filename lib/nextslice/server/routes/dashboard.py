"""The routes that serve the dashboard alone. They may change with it."""

from typing import Annotated

from fastapi import APIRouter, Response
from pydantic import Field

from nextslice.labels.classes import ClassChange
from nextslice.server import transfer
from nextslice.server.auth.logins import User
from nextslice.server.auth.roles import ADMIN, USER
from nextslice.server.page_params import Signed
from nextslice.study import Study, previews
from nextslice.study.first_look import FirstLook
from nextslice.study.history import ClassSummaries
from nextslice.study.overview import Overview
from nextslice.study.scores import PoolMap


class ChangeClasses(Signed, frozen=True):
    """One change, to the classes as they were at `revision`."""

    revision: int
    change: ClassChange


class FirstClasses(Signed, frozen=True):
    """A new study's classes, with commas between them."""

    labels: str = Field(max_length=30_000)


def router(study: Study) -> APIRouter:
    """Return the dashboard's routes."""
    routes = APIRouter(prefix="/nextslice/api", dependencies=[USER])

    @routes.get("/overview")
    def overview() -> Overview:
        return study.overview()

    @routes.get("/first-look")
    def first_look() -> FirstLook:
        return study.first_look()

    @routes.post("/first-classes")
    def name_classes(body: FirstClasses, user: Annotated[User, ADMIN]) -> ClassSummaries:
        study.name_classes(body.labels, author=body.author_for(user))
        return study.class_summaries()

    @routes.get("/map")
    def pool_map() -> PoolMap:
        return study.pool_map()

    @routes.get("/confirmed")
    def confirmed() -> dict[str, list[int]]:
        """The confirmed slices, by volume key."""
        return study.confirmed_slices()

    @routes.get("/preview")
    def preview(key: str, index: int, kind: str = "image", version: int | None = None) -> Response:
        """A slice as a small PNG."""
        return transfer.png(previews.preview(study, study.case(key), index, kind, version))

    @routes.get("/classes")
    def classes() -> ClassSummaries:
        return study.class_summaries()

    @routes.post("/classes")
    def change_classes(body: dict[str, object], user: Annotated[User, ADMIN]) -> ClassSummaries:
        parsed = ChangeClasses.parse(body)
        study.change_classes(parsed.change, author=parsed.author_for(user), revision=parsed.revision)
        return study.class_summaries()

    return routes
