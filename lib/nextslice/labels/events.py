"""Label events: everything that has happened to a volume's labels. An event is never changed once it is stored."""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, TypeAdapter

from nextslice.dataset.cases import Volume
from nextslice.images.region import Region

Split = Literal["training", "validation"]
Origin = Literal["drawn", "corrected", "accepted", "imported", "restored"]
Outcome = Literal["confirmed", "unchanged", "draft", "conflict"]
Places = Callable[[int, Region], Iterable[tuple[int, Region]]]
"""Gives the slices of another volume that a region of a slice lies on, each with its region there."""


class Entry(BaseModel, frozen=True):
    """What one event says about one slice. A copy of the event carries it whole."""

    outcome: Outcome
    """`unchanged` confirms a label that the slice already had. A `conflict` is kept, and does not count: someone
    else had changed the slice since `base`."""
    origin: Origin = "drawn"
    region: Region | None = None
    """The part of the slice that it covers, if not all."""
    is_rough: bool = False
    """Whether it says only where the structures are and about what shape, rather than vouching for their edges."""
    is_bulk: bool = False
    """Whether it was accepted as shown, together with the rest of its case."""
    base: int | None = None
    """The newest event that its author had been shown, if that is known."""
    seconds: float | None = None
    """The time that its author spent on the slice, if a page measured it."""
    under: tuple[int, ...] | None = None
    """The events that it lies on, if it goes back to an earlier label. With None it lies on the slice's label."""

    @property
    def confirms(self) -> bool:
        return self.outcome in ("confirmed", "unchanged")

    def replaced(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class BaseEvent(BaseModel, frozen=True):
    """Who did something to which volume, and when."""

    format: Literal[3] = 3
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

    def replaced(self, **changes: Any) -> Self:
        """Return a copy with other fields. `model_copy` would keep the cached properties too."""
        fields = {name: getattr(self, name) for name in type(self).model_fields}
        return type(self)(**fields | changes)

    def moved(self, name: str, volume: Volume, places: Places) -> Self:
        """Return the event as it lies in another volume that holds the same pixels."""
        return self.replaced(name=name, volume=volume)

    def with_class_ids(self, ids: Mapping[str, str]) -> Self:
        """Return the event for a study whose classes have other ids. An id that is not listed stays."""
        return self

    def with_event_ids(self, new_id: Callable[[int], int]) -> Self:
        """Return the event for a history in which the events that it refers to have other ids."""
        return self


class SlicesEvent(BaseEvent, frozen=True):
    """An event that names whole slices, and has no pixels."""

    slices: tuple[int, ...]

    def moved(self, name: str, volume: Volume, places: Places) -> Self:
        whole = Region.whole(self.volume.plane_shape)
        slices = {index for old in self.slices for index, _ in places(old, whole)}
        return self.replaced(name=name, volume=volume, slices=tuple(sorted(slices)))


class MaskEvent(BaseEvent, frozen=True):
    """An event with pixels. They are in a file of their own, which holds a run of slices from `first_slice` on."""

    sha256: str | None = None
    """The checksum of that file."""
    first_slice: int = 0
    is_whole: bool = True
    """Whether a whole volume was sent, so that the slices outside the file were blank rather than never seen."""
    classes: tuple[str, ...]
    """The ids that the file's values 1, 2, ... stand for."""
    class_names: tuple[str, ...]
    """The names that those classes had at the time."""
    answered: tuple[str, ...]
    """The ids of the classes that it says something about."""
    entries: dict[int, Entry] = {}
    """What it says about each slice, by the slice's number."""

    @cached_property
    def confirmed(self) -> dict[int, Origin]:
        return {index: entry.origin for index, entry in sorted(self.entries.items()) if entry.confirms}

    @property
    def changed(self) -> tuple[int, ...]:
        """The slices to which it gave another label."""
        return self._slices_with("confirmed")

    @property
    def drafts(self) -> tuple[int, ...]:
        return self._slices_with("draft")

    @property
    def flagged(self) -> tuple[int, ...]:
        """The slices on which it is in conflict."""
        return self._slices_with("conflict")

    @property
    def regions(self) -> dict[int, Region]:
        """The part that it covers of each slice that it does not cover whole."""
        return {index: entry.region for index, entry in self.entries.items() if entry.region}

    def region(self, index: int) -> Region:
        entry = self.entries.get(index)
        return entry.region if entry and entry.region else Region.whole(self.volume.plane_shape)

    def moved(self, name: str, volume: Volume, places: Places) -> Self:
        whole = Region.whole(volume.plane_shape)
        entries = {
            index: entry.replaced(region=None if region == whole else region)
            for old, entry in self.entries.items()
            for index, region in places(old, self.region(old))
        }
        return self.replaced(name=name, volume=volume, entries=entries)

    def with_class_ids(self, ids: Mapping[str, str]) -> Self:
        classes = tuple(ids.get(key, key) for key in self.classes)
        answered = {ids.get(key, key) for key in self.answered}
        return self.replaced(classes=classes, answered=tuple(sorted(answered)))

    def with_event_ids(self, new_id: Callable[[int], int]) -> Self:
        """A base says how much of one history was seen, which means nothing in another. So it is dropped."""
        entries = {
            index: entry.replaced(base=None, under=entry.under and tuple(map(new_id, entry.under)))
            for index, entry in self.entries.items()
        }
        return self.replaced(entries=entries)

    def _slices_with(self, outcome: Outcome) -> tuple[int, ...]:
        return tuple(sorted(index for index, entry in self.entries.items() if entry.outcome == outcome))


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

    def with_event_ids(self, new_id: Callable[[int], int]) -> Self:
        return super().with_event_ids(new_id).replaced(restored_from=new_id(self.restored_from))


class Import(MaskEvent, frozen=True):
    """A mask from the folder of existing masks."""

    kind: Literal["import"] = "import"
    imported_sha256: str
    caveat: str | None = None
    """Why the mask was not taken as complete, if it was not."""
    source: str | None = None
    """The mask's path, from the name of the folder of masks on."""
    reading: str = ""
    """A hash of the settings and tables that said what its values mean. It is empty if there were none."""
    import_as: Literal["auto", "complete", "partial"] = "auto"
    said: dict[int, str] | None = None
    """The class that the user named for each value of the folder's masks, if they were asked."""
    replaces: tuple[int, ...] = ()
    """The earlier imports that it takes back, on the slices that no person has answered for."""

    def with_event_ids(self, new_id: Callable[[int], int]) -> Self:
        return super().with_event_ids(new_id).replaced(replaces=tuple(map(new_id, self.replaces)))


class SplitMark(BaseEvent, frozen=True):
    """A case joins the test set, whose labels no model may learn from, or leaves it."""

    kind: Literal["test mark"] = "test mark"
    is_test: bool
    is_blind: bool = False
    """Whether the model's prediction is hidden from those who label it."""


class Skip(SlicesEvent, frozen=True):
    """Slices that are unusable, and are never asked for again."""

    kind: Literal["skip"] = "skip"


class Presence(SlicesEvent, frozen=True):
    """Slices on which a person has seen some class, without saying where. They have no label yet."""

    kind: Literal["present"] = "present"


class Discard(SlicesEvent, frozen=True):
    """The end of these slices' drafts, or of one side of a conflict. The pixels stay in their own event."""

    kind: Literal["discard"] = "discard"
    conflict: int | None = None
    """The event whose side of a conflict is given up, or the `End`, `Island` or `Hint` that is taken back."""

    def with_event_ids(self, new_id: Callable[[int], int]) -> Self:
        return self if self.conflict is None else self.replaced(conflict=new_id(self.conflict))


class Signature(MaskEvent, frozen=True):
    """A person's word that a whole volume's mask is right. Its file holds that mask.

    It confirms the slices that had no such label yet. The others keep their author and their origin.
    """

    kind: Literal["sign"] = "sign"

    def as_answer(self) -> Answer:
        """Return the same labels without the signature, for a volume that has grown since it was signed."""
        return Answer(**{name: getattr(self, name) for name in MaskEvent.model_fields})


class Reopen(BaseEvent, frozen=True):
    """The end of a signature. Every label stays."""

    kind: Literal["reopen"] = "reopen"
    comment: str = ""


class End(SlicesEvent, frozen=True):
    """Slices that lie beyond the end of a structure. It is taken out of their predictions; nothing is confirmed."""

    kind: Literal["end"] = "end"
    class_id: str

    def with_class_ids(self, ids: Mapping[str, str]) -> Self:
        return self.replaced(class_id=ids.get(self.class_id, self.class_id))


class Island(MaskEvent, frozen=True):
    """A connected part of a prediction that is false. It is taken out of later predictions too."""

    kind: Literal["island"] = "island"

    @property
    def class_id(self) -> str:
        return self.classes[0]


class Hint(MaskEvent, frozen=True):
    """An outline in one plane, made from a prompt, that the shown mask follows. It is nobody's drawing."""

    kind: Literal["hint"] = "hint"
    covers: dict[int, Region]
    """The slices that the structure lies on, each with the part in which it may lie."""
    is_section: bool = False
    """Whether its plane cuts across the slices. It then covers that line of each slice, and says nothing of ends."""

    @property
    def class_id(self) -> str:
        return self.classes[0]

    def moved(self, name: str, volume: Volume, places: Places) -> Self:
        covers = dict(place for index, region in self.covers.items() for place in places(index, region))
        return super().moved(name, volume, places).replaced(covers=covers)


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


def lowest_dice(overlaps: Iterable[Overlap]) -> float:
    """Return the Dice of the class on which two masks agree least."""
    return min((each.dice for each in overlaps if each.dice is not None), default=1.0)


class Reading(MaskEvent, frozen=True):
    """A second person's answer for one slice, which never replaces its label. The slice's entry is a draft."""

    kind: Literal["reading"] = "reading"
    first_reader: str
    overlaps: dict[str, Overlap]
    """How it agrees with the label that the slice had at the time, by class id."""
    is_blind: bool = True
    """False if its author was shown that label before they answered. It is then kept, and does not count."""

    @property
    def dice(self) -> float:
        return lowest_dice(self.overlaps.values())

    def with_class_ids(self, ids: Mapping[str, str]) -> Self:
        overlaps = {ids.get(key, key): each for key, each in self.overlaps.items()}
        return super().with_class_ids(ids).replaced(overlaps=overlaps)


class Review(SlicesEvent, frozen=True):
    """A reviewer's choice between a slice's label and its second reading."""

    kind: Literal["review"] = "review"
    choice: Literal["first", "second"]
    comment: str = ""


Removal = End | Island
Labelling = Answer | Draft | Restore | Import | Signature
"""The events that give slices labels, drafts or conflicts."""
Event = Labelling | Removal | Hint | SplitMark | Skip | Presence | Discard | Reopen | Reading | Review
EVENTS: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="kind")])
