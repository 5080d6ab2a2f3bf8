"""The routes for prompts that reach through a whole case."""

from typing import Annotated

import numpy as np
from fastapi import APIRouter
from pydantic import BaseModel

from nextslice.errors import UserError
from nextslice.interaction.prompts import Prompt
from nextslice.server.auth.logins import User
from nextslice.server.auth.roles import ANNOTATOR, USER
from nextslice.server.routes.cases import OnMask
from nextslice.server.routes.clicks import Drawn, OnScreen, Place
from nextslice.study import Study
from nextslice.study.hints import Along
from nextslice.study.saved import Saved


class Across(BaseModel, frozen=True):
    """One row or one column of every slice, as a picture with a row for each slice."""

    along: Along
    at: Place


class HintParams(OnMask, OnScreen, frozen=True):
    """A prompt on the slice `index` with the structure's two `ends`, or a prompt `across` the slices."""

    class_id: str
    prompt: Drawn
    ends: tuple[Place, Place] | None = None
    across: Across | None = None


class Absent(OnMask, frozen=True):
    """A case has none of a class."""

    class_id: str


def router(study: Study) -> APIRouter:
    """Return the routes. What they store confirms no slice, and `undo-removal` takes it back."""
    routes = APIRouter(prefix="/nextslice/api", dependencies=[USER])

    @routes.post("/hint")
    def hint(body: HintParams, user: Annotated[User, ANNOTATOR]) -> Saved:
        ref = study.images.find(body.image)
        canvas = body.canvas(study)
        sender = body.sender(user)
        rows, columns = canvas.picture.shape
        if body.across is None:
            if body.ends is None:
                raise UserError("Give the structure's two ends.")
            ends = range(min(body.ends), max(body.ends) + 1)
            prompt = _prompt(body.prompt, (rows, columns))
            return study.hints.add_structure(ref, canvas, prompt, ends, body.class_id, sender)
        along = body.across.along
        at = body.across.at
        if at >= (rows if along == "row" else columns):
            raise UserError(f"There is no {along} {at}.")
        prompt = _prompt(body.prompt, (ref.volume.slices, columns if along == "row" else rows))
        if prompt.kind == "box":
            return study.hints.add_structure_across(ref, canvas, along, at, prompt, body.class_id, sender)
        return study.hints.correct_across(
            ref, canvas, along, at, prompt, body.class_id, sender, edition=body.edition, round_number=body.round
        )

    @routes.post("/absent")
    def absent(body: Absent, user: Annotated[User, ANNOTATOR]) -> Saved:
        ref = study.images.find(body.image)
        return study.cases.deny(ref, body.class_id, body.sender(user), edition=body.edition, round_number=body.round)

    return routes


def _prompt(drawn: Drawn, shape: tuple[int, int]) -> Prompt:
    corners = np.array(drawn.points)[:, ::-1]
    if (corners >= shape).any():
        raise UserError(f"A point lies outside the picture's {shape[1]} × {shape[0]} pixels.")
    return Prompt.along(drawn.kind, corners)
