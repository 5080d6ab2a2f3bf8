"""The routes by which a page keeps a copy of its unsent strokes, and finds those of its user's other browsers."""

from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Form, Query, UploadFile
from pydantic import Field, JsonValue, TypeAdapter, ValidationError

from nextslice.dataset.state.unsent import Copy, UnsentWork
from nextslice.errors import TooLargeError, UserError
from nextslice.server.auth.logins import User
from nextslice.server.auth.roles import ANNOTATOR
from nextslice.server.page_params import Signed

MAX_BYTES = 2**26
RECORD = TypeAdapter(dict[str, JsonValue])
Annotator = Annotated[User, ANNOTATOR]


class NamedCopy(Signed, frozen=True):
    """A copy, by the random id of its page's task."""

    id: str = Field(min_length=1, max_length=100)


class NewCopy(NamedCopy, frozen=True):
    """What goes with a record."""

    storage: str = Field(max_length=100)


def router(state: Path) -> APIRouter:
    """Return the routes for the copies in this state folder."""
    routes = APIRouter()
    work = UnsentWork(state)

    @routes.get("/unsent")
    def copies(asker: Annotated[Signed, Query()], user: Annotator) -> list[Copy]:
        return work.of(asker.author_for(user))

    @routes.post("/keep-unsent")
    def keep(record: UploadFile, params: Annotated[str, Form()], user: Annotator) -> None:
        about = NewCopy.parse(params)
        author = about.author_for(user)
        if (record.size or 0) > MAX_BYTES:
            raise TooLargeError(f"The strokes take more than {MAX_BYTES:,} bytes, so no copy was kept.")
        try:
            content = RECORD.validate_json(record.file.read())
        except ValidationError:
            raise UserError("The record is not a JSON object, so no copy was kept.") from None
        work.keep(Copy(id=about.id, author=author, storage=about.storage, record=content))

    @routes.post("/delete-unsent")
    def delete(body: NamedCopy, user: Annotator) -> None:
        body.author_for(user)
        work.delete(body.id)

    return routes
