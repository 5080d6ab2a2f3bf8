"""The routes for the editor's clicks, boxes and scribbles."""

from typing import Annotated

import numpy as np
from fastapi import APIRouter
from pydantic import BaseModel, Field, FiniteFloat

from nextslice.errors import ConflictError, UserError
from nextslice.images.masks.runs import from_runs, to_runs
from nextslice.images.region import Region
from nextslice.interaction.prompts import Kind, Prompt
from nextslice.server.auth.roles import USER
from nextslice.server.page_params import Box
from nextslice.study import Study
from nextslice.study.clicks import Canvas

MAX_PROMPTS = 32
MAX_POINTS = 1000
Place = Annotated[int, Field(ge=0, lt=2**20)]


class OnScreen(BaseModel, frozen=True):
    """A slice as the page shows it."""

    image: str
    index: int
    channel: int = 0
    window: tuple[FiniteFloat, FiniteFloat] | None = None
    """The pixel values that show as black and as white, if not the image's own."""
    view: Box | None = None
    rough: bool = False

    def canvas(self, study: Study) -> Canvas:
        ref = study.images.find(self.image)
        ref.check_slice(self.index)
        picture = study.images.picture(ref.on_disk(), self.index, self.channel, self.window)
        seen = None
        if self.view:
            left, top, right, bottom = self.view
            seen = Region(top, bottom, left, right).overlap(Region.whole(picture.shape))
        return Canvas(ref.on_disk(), picture, seen, ref.is_blind, self.rough)


class Prepare(OnScreen, frozen=True):
    """Someone may soon click here, or `later`. With `wait`, the reply comes once all slow work is done."""

    later: bool = False
    wait: bool = False


class Drawn(BaseModel, frozen=True):
    """One prompt, as columns and rows."""

    kind: Kind
    points: list[tuple[Place, Place]] = Field(min_length=1, max_length=MAX_POINTS)


class Click(OnScreen, frozen=True):
    """A slice's mask, and the prompts so far for the class `value`. The last one is to be applied."""

    classes: list[str]
    value: int = Field(ge=1)
    mask: list[int] = Field(min_length=2)
    fixed: list[int] | None = Field(None, min_length=2)
    prompts: list[Drawn] = Field(min_length=1, max_length=MAX_PROMPTS)


class Changed(BaseModel, frozen=True):
    """The mask afterwards. `message` says why it is the same, and `note` why SAM was not used."""

    mask: list[int]
    message: str | None
    note: str | None


def prepare_clicks(study: Study, body: Prepare) -> None:
    """Do the slow work for a slice ahead of its clicks."""
    study.clicks.prepare(body.canvas(study), later=body.later, wait=body.wait)


def answer_click(study: Study, body: Click) -> Changed:
    """Return a slice's mask after its last prompt."""
    canvas = body.canvas(study)
    classes = study.classes.current
    shape = canvas.picture.shape
    mask = from_runs(body.mask, shape)
    if list(map(classes.number_of, body.classes)) != list(range(1, len(classes.ids) + 1)):
        raise ConflictError("The classes have just changed.")
    if max(body.value, int(mask.max())) > len(classes.ids):
        raise UserError(f"There are only {len(classes.ids)} class(es).")
    corners = [np.array(each.points)[:, ::-1] for each in body.prompts]
    if any((each >= shape).any() for each in corners):
        raise UserError(f"A point lies outside the slice's {shape[1]} × {shape[0]} pixels.")
    prompts = [Prompt.along(each.kind, points) for each, points in zip(body.prompts, corners, strict=True)]
    fixed = from_runs(body.fixed, shape) > 0 if body.fixed else np.zeros(shape, bool)
    found = study.clicks.answer(canvas, mask, fixed, classes, body.value, prompts)
    return Changed(mask=to_runs(found.mask), message=found.message, note=found.note)


def router(study: Study) -> APIRouter:
    """Return the routes for clicks. They store nothing."""
    routes = APIRouter(prefix="/nextslice/api", dependencies=[USER])

    @routes.post("/prepare-clicks")
    def prepare(body: Prepare) -> None:
        prepare_clicks(study, body)

    @routes.post("/click")
    def click(body: Click) -> Changed:
        return answer_click(study, body)

    return routes
