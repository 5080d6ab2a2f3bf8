"""The routes that store what people answer in our own editor. They may change with it."""

from typing import Annotated

from fastapi import APIRouter, Form, UploadFile

from nextslice.server.auth.logins import User
from nextslice.server.auth.roles import ANNOTATOR, USER
from nextslice.server.page_answers import annotation_of
from nextslice.server.page_params import (
    AnswerParams,
    DiscardVersion,
    RestoreVersion,
    SkipSlice,
)
from nextslice.server.routes import unsent
from nextslice.study import Study
from nextslice.study.saved import Saved

Annotator = Annotated[User, ANNOTATOR]


def router(study: Study) -> APIRouter:
    """Return the routes that the editor writes to."""
    routes = APIRouter(prefix="/nextslice/api", dependencies=[USER])
    routes.include_router(unsent.router(study.folder))

    @routes.post("/answer")
    def answer(pixels: UploadFile, params: Annotated[str, Form()], user: Annotator) -> Saved:
        parsed = AnswerParams.parse(params)
        ref = study.images.find(parsed.image)
        sender = parsed.sender(user)
        return study.labels.answer(ref, annotation_of(ref, parsed, pixels.file), sender)

    @routes.post("/skip")
    def skip(body: SkipSlice, user: Annotator) -> Saved:
        return study.labels.skip(study.images.find(body.image), body.index, body.sender(user))

    @routes.post("/restore")
    def restore(body: RestoreVersion, user: Annotator) -> Saved:
        """Confirm an earlier version of a slice, or its draft, or one side of a conflict."""
        ref = study.images.find(body.image)
        sender = body.sender(user)
        draft = study.labels.of(ref.volume.key).drafts.get(body.index)
        if draft and draft[-1].id == body.version:
            return study.labels.accept_draft(ref, body.index, body.version, sender, base=body.base)
        return study.labels.restore(ref, body.version, sender, slices=[body.index], base=body.base)

    @routes.post("/discard")
    def discard(body: DiscardVersion, user: Annotator) -> Saved:
        return study.labels.discard(study.images.find(body.image), body.index, body.version, body.sender(user))

    return routes
