"""What our own pages send. Unlike a viewer, a page says outright what it answers for, and what it was shown."""

from typing import Annotated, Literal
from urllib.parse import unquote

from fastapi import Cookie, Depends, HTTPException
from pydantic import BaseModel, Field

from nextslice.dataset.people import PersonName
from nextslice.labels.assignments import Holder
from nextslice.labels.service import Sender
from nextslice.server.auth.logins import User
from nextslice.server.auth.roles import USER
from nextslice.server.params import Params

Box = tuple[int, int, int, int]
"""Left, top, right and bottom in a picture's pixels, half-open."""
LONGEST_SECONDS = 86_400
"""A tab that was left open for longer has measured nobody's work."""


async def _person(user: Annotated[User, USER], name: Annotated[str, Cookie(alias="nextslice-author")] = "") -> str:
    return user.name or unquote(name)


Person = Annotated[str, Depends(_person)]
"""Who is looking: their account, or else the name that their browser goes by. It is empty if neither is known."""


class Signed(Params, frozen=True):
    """Something that a page does in a person's name."""

    author: PersonName

    def author_for(self, user: User) -> str:
        """Return the author. Work that one person left in a browser must not be stored under the next one's login."""
        if user.name and user.name != self.author:
            raise HTTPException(403, f"This is {self.author}'s work, and {user.name} is logged in. Nothing was saved.")
        return self.author


class InTab(Signed, frozen=True):
    """A call about a lease. `tab` is a random id of the page, so that one person's two pages can be told apart."""

    tab: str | None = Field(None, max_length=100)

    def holder(self, user: User) -> Holder:
        return Holder(self.author_for(user), self.tab)


class Next(InTab, frozen=True):
    """Ask for the next slices."""

    strategy: str = "default"
    count: int | None = Field(None, ge=1, le=1000)


class NextCase(InTab, frozen=True):
    """Ask for the most doubtful unsigned case, other than these."""

    passed_over: tuple[str, ...] = ()


class Lease(InTab, frozen=True):
    """Name a request, or a case. With `take`, one's own other tab gives it up."""

    image: str
    take: bool = False


class Open(Lease, frozen=True):
    """Ask for a slice of one's own choice."""

    index: int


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
    rough: bool = False
    origin: Literal["drawn", "corrected", "accepted"] = "drawn"
    region: Box | None = None
    seconds: float | None = Field(None, ge=0, allow_inf_nan=False)

    @property
    def measured_seconds(self) -> float | None:
        return None if self.seconds is None or self.seconds > LONGEST_SECONDS else self.seconds


class AnswerParams(Write, frozen=True):
    """What goes with an answer's pixels. The byte n stands for `classes[n - 1]`."""

    classes: list[str] = Field(min_length=1, max_length=255)
    slices: list[AnsweredSlice] = Field(min_length=1)


class SignParams(AnswerParams, frozen=True):
    """What goes with a signature. Its slices are those that were edited and not yet sent, so there may be none."""

    slices: list[AnsweredSlice] = Field(default_factory=list)
    hashes: list[int]
    """The CRC-32 of each of the case's slices, as the page holds them."""
    round: int | None = None


class SkipSlice(Write, frozen=True):
    """Never ask for this slice again."""

    index: int


class DiscardVersion(SkipSlice, frozen=True):
    """Drop a version's draft on this slice, or its side of a conflict."""

    version: int


class RestoreVersion(DiscardVersion, frozen=True):
    """Confirm this slice of an earlier version."""

    base: int = Field(ge=0)
