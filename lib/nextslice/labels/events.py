"""Label events: everything that has happened to a volume's labels. An event is never changed once it is stored."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter

from nextslice.dataset.cases import Volume
from nextslice.images.region import Region

Split = Literal["training", "validation"]
Origin = Literal["drawn", "corrected", "accepted", "imported", "restored"]


class BaseEvent(BaseModel, frozen=True):
    """Who did something to which volume, and when."""

    format: Literal[2] = 2
    id: int
    """Counts up over the whole study. The HTTP API calls it the version."""
    time: datetime
    author: str
    name: str
    """The volume's id at the time. The event is bound to `volume.key`, not to this."""
    volume: Volume
    side: Split
    request: str | None = None
    answer_id: str | None = None
    """The client's own id for it, by which a repeat is recognised."""


class MaskEvent(BaseEvent, frozen=True):
    """An event with pixels. They are in a file of their own, which holds a run of slices from `first_slice` on."""

    sha256: str | None = None
    """Of that file."""
    first_slice: int = 0
    is_whole: bool = True
    """Whether a whole volume was sent, so that the slices outside the file were blank rather than never seen."""
    classes: tuple[str, ...]
    """The ids that the file's values 1, 2, ... stand for."""
    class_names: tuple[str, ...]
    """Their names at the time."""
    answered: tuple[str, ...]
    """The ids of the classes that it says something about."""
    regions: dict[int, Region] = {}
    """For a slice that it covers only in part, that part."""
    seconds: dict[int, float] = {}
    """The time that its author spent on each slice, where a page measured it."""
    bases: dict[int, int] = {}
    """For each slice, the newest event that its author had been shown, where that is known."""
    confirmed: dict[int, Origin] = {}
    unchanged: tuple[int, ...] = ()
    """Confirmed slices that already had this very label."""
    drafts: tuple[int, ...] = ()
    flagged: tuple[int, ...] = ()
    """Slices in conflict: someone else had changed them since their base. They are kept, and do not count."""

    def region(self, index: int) -> Region:
        return self.regions.get(index) or Region.whole(self.volume.plane_shape)


class Answer(MaskEvent, frozen=True):
    """A person's answer for some slices. Other slices that they drew on come with it as drafts."""

    kind: Literal["answer"] = "answer"


class Draft(MaskEvent, frozen=True):
    """Work that is kept and shown again, but answers for no slice."""

    kind: Literal["draft"] = "draft"


class Restore(MaskEvent, frozen=True):
    """An earlier event's slices, confirmed again."""

    kind: Literal["restore"] = "restore"
    restored_from: int


class Import(MaskEvent, frozen=True):
    """A mask from the folder of existing masks."""

    kind: Literal["import"] = "import"
    imported_sha256: str
    caveat: str | None = None
    """Why the mask was not taken as complete, if it was not."""


class Skip(BaseEvent, frozen=True):
    """Slices that are unusable, and are never asked for again."""

    kind: Literal["skip"] = "skip"
    slices: tuple[int, ...]


class Discard(BaseEvent, frozen=True):
    """The end of these slices' drafts, or of one side of a conflict. The pixels stay in their own event."""

    kind: Literal["discard"] = "discard"
    slices: tuple[int, ...]
    conflict: int | None = None
    """The event whose side of a conflict is given up, or the `End` or `Island` that is taken back."""


class Signature(MaskEvent, frozen=True):
    """A person's word that a whole volume's mask is right. Its file holds that mask.

    It confirms the slices that had no such label yet. The others keep their author and their origin.
    """

    kind: Literal["sign"] = "sign"


class Reopen(BaseEvent, frozen=True):
    """The end of a signature. Every label stays."""

    kind: Literal["reopen"] = "reopen"
    slices: tuple[int, ...] = ()
    comment: str = ""


class End(BaseEvent, frozen=True):
    """Slices that lie beyond the end of a structure. It is taken out of their predictions; nothing is confirmed."""

    kind: Literal["end"] = "end"
    slices: tuple[int, ...]
    class_id: str


class Island(MaskEvent, frozen=True):
    """A connected part of a prediction that is false. It is taken out of later predictions too."""

    kind: Literal["island"] = "island"


class Overlap(BaseModel, frozen=True):
    """The pixels that two masks give one class, and how many of them they share."""

    first: int = 0
    second: int = 0
    both: int = 0

    @property
    def dice(self) -> float | None:
        return 2 * self.both / (self.first + self.second) if self.first or self.second else None

    def __add__(self, other: "Overlap") -> "Overlap":
        return Overlap(first=self.first + other.first, second=self.second + other.second, both=self.both + other.both)


class Reading(MaskEvent, frozen=True):
    """A second person's answer for one slice, given without seeing the first. Its slice is in `drafts`."""

    kind: Literal["reading"] = "reading"
    first_reader: str
    overlaps: dict[str, Overlap]
    """With the slice's label at the time, by class id."""

    @property
    def dice(self) -> float:
        """That of the class on which the two agree least."""
        return min((each.dice for each in self.overlaps.values() if each.dice is not None), default=1.0)


class Review(BaseEvent, frozen=True):
    """A reviewer's choice between a slice's label and its second reading."""

    kind: Literal["review"] = "review"
    slices: tuple[int, ...]
    choice: Literal["first", "second"]
    comment: str = ""


Removal = End | Island
Event = Answer | Draft | Restore | Import | Skip | Discard | Signature | Reopen | End | Island | Reading | Review
EVENTS: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="kind")])
