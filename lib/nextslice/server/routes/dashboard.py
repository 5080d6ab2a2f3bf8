"""The routes that serve the dashboard alone. They may change with it."""

from typing import Annotated

from fastapi import APIRouter, Response
from pydantic import Field

from nextslice.labels.class_changes import ClassChange
from nextslice.labels.class_effects import Effect
from nextslice.server import transfer
from nextslice.server.auth.logins import User
from nextslice.server.auth.roles import ADMIN, USER
from nextslice.server.page_params import Person, Signed
from nextslice.server.params import Params
from nextslice.study import Study
from nextslice.study.classes import ClassSummaries
from nextslice.study.first_look import FirstLook
from nextslice.study.imports import Question
from nextslice.study.map_counts import MapCounts
from nextslice.study.overview import Overview
from nextslice.study.previews import LARGE_SIDE, SIDE, Under
from nextslice.study.scores import PoolMap


class ProposedChange(Params, frozen=True):
    """A change that someone is thinking of."""

    change: ClassChange


class ChangeClasses(Signed, frozen=True):
    """One change, to the classes as they were at `revision`."""

    revision: int
    change: ClassChange


class FirstClasses(Signed, frozen=True):
    """A new study's classes, with commas between them."""

    labels: str = Field(max_length=30_000)


class ImportAnswer(Params, frozen=True):
    """The class that each value of the masks means."""

    meanings: dict[int, str]


def router(study: Study) -> APIRouter:
    """Return the dashboard's routes."""
    routes = APIRouter(prefix="/nextslice/api", dependencies=[USER])

    @routes.get("/overview")
    def overview() -> Overview:
        return study.dashboard.overview()

    @routes.get("/first-look")
    def first_look() -> FirstLook:
        return study.dashboard.first_look()

    @routes.post("/first-classes")
    def name_classes(body: FirstClasses, user: Annotated[User, ADMIN]) -> ClassSummaries:
        study.classes.name(body.labels, author=body.author_for(user))
        study.images.imports.update()
        study.proposals.update()
        return study.classes.summaries()

    @routes.get("/import-question")
    def import_question() -> Question | None:
        return study.images.imports.question()

    @routes.get("/import-picture")
    def import_picture(value: int) -> Response:
        return transfer.png(study.images.imports.picture(value))

    @routes.post("/import-answer", dependencies=[ADMIN])
    def answer_import(body: ImportAnswer) -> Question | None:
        study.images.imports.answer(body.meanings)
        return study.images.imports.question()

    @routes.get("/map")
    def pool_map() -> PoolMap:
        return study.rounds.pool_map()

    @routes.get("/map-counts")
    def map_counts() -> MapCounts:
        return study.dashboard.map_counts()

    @routes.get("/confirmed")
    def confirmed() -> dict[str, list[int]]:
        """The confirmed slices, by volume key."""
        return study.labels.confirmed_slices()

    @routes.get("/preview")
    def preview(
        key: str,
        index: int,
        person: Person,
        kind: str = "image",
        version: int | None = None,
        under: Under | None = None,
        within: int | None = None,
        large: bool = False,
    ) -> Response:
        """A slice as a PNG."""
        case = study.images.case(key)
        picture = study.previews.picture(
            case, index, kind, version, under=under, within=within, person=person, side=LARGE_SIDE if large else SIDE
        )
        return transfer.png(picture)

    @routes.get("/classes")
    def classes() -> ClassSummaries:
        return study.classes.summaries()

    @routes.post("/classes")
    def change_classes(body: dict[str, object], user: Annotated[User, ADMIN]) -> ClassSummaries:
        parsed = ChangeClasses.parse(body)
        study.classes.change(parsed.change, author=parsed.author_for(user), revision=parsed.revision)
        return study.classes.summaries()

    @routes.post("/class-effect")
    def class_effect(body: dict[str, object]) -> Effect:
        """What a change would do to the labels and signatures. Nothing is changed."""
        return study.classes.effect_of(ProposedChange.parse(body).change)

    return routes
