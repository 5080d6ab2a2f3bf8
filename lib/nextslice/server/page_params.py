"""What our own pages send. Unlike a viewer, a page says outright what it answers for, and what it was shown."""

from typing import Literal

from fastapi import HTTPException
from pydantic import BaseModel, Field

from nextslice.labels.service import Sender
from nextslice.server.auth.logins import User
from nextslice.server.params import Params

Box = tuple[int, int, int, int]
"""Left, top, right and bottom in a picture's pixels, half-open."""


class Signed(Params, frozen=True):
    """Something that a page does in a person's name."""

    author: str = Field(min_length=1, max_length=200)

    def author_for(self, user: User) -> str:
        """Return the author. Work that one person left in a browser must not be stored under the next one's login."""
        if user.name and user.name != self.author:
            raise HTTPException(403, f"This is {self.author}'s work, and {user.name} is logged in. Nothing was saved.")
        return self.author


class Next(Signed, frozen=True):
    """Ask for the next slices."""

    strategy: str = "default"
    count: int | None = Field(None, ge=1, le=1000)


class Open(Signed, frozen=True):
    """Ask for a slice of one's own choice."""

    image: str
    index: int


class Lease(BaseModel, frozen=True):
    """Name the request whose lease is to be renewed or ended."""

    image: str


class TakeBack(Signed, frozen=True):
    """End one's own leases, but for these requests'."""

    keep: tuple[str, ...] = ()


class Write(Signed, frozen=True):
    """A change to an image's labels. Sent again with the same `id`, it is stored once."""

    id: str = Field(min_length=1, max_length=100)
    image: str

    def sender(self, user: User) -> Sender:
        return Sender(self.author_for(user), self.id)


class AnsweredSlice(BaseModel, frozen=True):
    """One slice of an answer. Without a `base`, it is based on the labels as they were when the request was made."""

    index: int
    base: int | None = Field(ge=0)
    follows: str | None = None
    draft: bool = False
    origin: Literal["drawn", "corrected", "accepted"] = "drawn"
    region: Box | None = None
    seconds: float | None = Field(None, ge=0, allow_inf_nan=False)


class AnswerParams(Write, frozen=True):
    """What goes with an answer's pixels. The byte n stands for `classes[n - 1]`."""

    classes: list[str] = Field(min_length=1, max_length=255)
    slices: list[AnsweredSlice] = Field(min_length=1)


class SkipSlice(Write, frozen=True):
    """Never ask for this slice again."""

    index: int


class DiscardVersion(SkipSlice, frozen=True):
    """Drop a version's draft on this slice, or its side of a conflict."""

    version: int


class RestoreVersion(DiscardVersion, frozen=True):
    """Confirm this slice of an earlier version."""

    base: int = Field(ge=0)
