"""A volume's labels and their history, and the reply to each change, as clients see them."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from nextslice.images.region import Region
from nextslice.labels.classes import LabelClass, free_colour
from nextslice.labels.events import (
    Discard,
    End,
    Event,
    Island,
    MaskEvent,
    Origin,
    Reading,
    Reopen,
    Restore,
    Review,
    Signature,
    Skip,
    Split,
)
from nextslice.labels.image_ref import ImageRef
from nextslice.labels.index import VolumeLabels
from nextslice.labels.labels import Labels

LISTED_SLICES = 12


class Version(BaseModel, frozen=True):
    """One label event, whatever its kind."""

    id: int
    kind: str
    time: datetime
    author: str
    request: str | None
    answered: list[str] = []
    confirmed: dict[int, Origin] = {}
    regions: dict[int, Region] = {}
    drafts: tuple[int, ...] = ()
    flagged: tuple[int, ...] = ()
    restored_from: int | None = None
    skipped: tuple[int, ...] = ()
    discarded: tuple[int, ...] = ()
    comment: str | None = None
    file: str | None = None
    first_slice: int = 0
    """The volume's slice that `file` begins with."""


class LabelInfo(BaseModel, frozen=True):
    """The reply of `GET /datastore/label/info`."""

    axis: int
    classes: tuple[str, ...]
    side: Split | None
    version: int
    """The study's newest. A submit gives it as `base`, to replace only what it has seen."""
    confirmed: list[int]
    partial: list[int]
    """The confirmed slices of which only a part is labelled."""
    drafts: list[int]
    flagged: list[int]
    skipped: list[int]
    versions: list[Version]


class Conflict(BaseModel, frozen=True):
    """Two answers for one slice. `theirs`, by `author`, stands until someone chooses."""

    slice: int
    mine: int
    theirs: int
    author: str
    time: datetime


class Saved(BaseModel, frozen=True):
    """The reply to a submit, a skip, a restore or a discard."""

    image: str
    label: str
    version: int
    confirmed_slices: int
    draft_slices: int
    confirmed: list[int]
    drafts: list[int]
    flagged: list[int]
    conflicts: list[Conflict]
    signed: bool
    message: str


class SliceVersion(BaseModel, frozen=True):
    """What one event did to one slice."""

    version: int
    time: datetime
    author: str
    kind: Literal["answer", "import", "restore", "draft", "conflict", "skip", "discard", "sign", "reading"]
    origin: Origin | None = None
    region: Region | None = None
    is_current: bool = False
    is_open: bool = False
    """Whether it is a draft or a conflict that nobody has settled."""


class SliceVersions(BaseModel, frozen=True):
    """A slice's events, the newest first."""

    base: int
    versions: list[SliceVersion]


class ClassView(BaseModel, frozen=True):
    """A class as the pages show it."""

    id: str
    name: str
    colour: str
    value: int
    parent: str | None
    code: str
    merged: tuple[str, ...]
    former_names: tuple[str, ...]
    """With `merged`, these let an editor keep work that was drawn under an older list."""

    @classmethod
    def of(cls, each: LabelClass) -> "ClassView":
        return cls(**dict(each))


class ClassSummary(ClassView, frozen=True):
    """A class, with how far it is labelled."""

    has_example: bool
    missing_slices: int
    """Confirmed slices that say nothing about it."""


class ClassSummaries(BaseModel, frozen=True):
    """The study's classes."""

    revision: int
    max_classes: int
    next_colour: str
    """What a new class would get."""
    classes: list[ClassSummary]


def class_summaries(labels: Labels) -> ClassSummaries:
    """Describe the classes, and how far each is labelled."""
    now, drawn = labels.now(), labels.drawn_ids()
    missing = Counter(number for _, _, numbers in now.missing_classes() for number in numbers)
    classes = [
        ClassSummary(**dict(each), has_example=not drawn.isdisjoint(each.ids), missing_slices=missing[number])
        for number, each in enumerate(now.classes.classes, 1)
    ]
    return ClassSummaries(
        revision=now.classes.revision,
        max_classes=now.classes.max_classes,
        next_colour=free_colour(now.classes.classes),
        classes=classes,
    )


def label_info(labels: Labels, ref: ImageRef) -> LabelInfo:
    """Describe a volume's labels, with every version."""
    now = labels.now()
    known = now.index.of(ref.volume.key)

    def described(event: Event) -> Version:
        about = {name: getattr(event, name) for name in ("id", "kind", "time", "author", "request")}
        if isinstance(event, Skip):
            return Version(**about, skipped=event.slices)
        if isinstance(event, Discard):
            return Version(**about, discarded=event.slices)
        if not isinstance(event, MaskEvent):
            return Version(**about, comment=None if isinstance(event, End) else event.comment)
        return Version(
            **about,
            answered=[each.name for each in now.classes.classes if not set(each.ids).isdisjoint(event.answered)],
            confirmed=event.confirmed,
            regions=event.regions,
            drafts=event.drafts,
            flagged=event.flagged,
            restored_from=event.restored_from if isinstance(event, Restore) else None,
            file=str(labels.files.mask_path(event)),
            first_slice=event.first_slice,
        )

    return LabelInfo(
        axis=ref.volume.axis,
        classes=now.classes.names,
        side=known.side,
        version=now.index.latest,
        confirmed=sorted(known.confirmed),
        partial=sorted(index for index, history in known.confirmed.items() if now.coverage(history, index).partial),
        drafts=sorted(known.drafts),
        flagged=sorted(known.conflicts),
        skipped=sorted(known.skipped),
        versions=[described(event) for event in known.events],
    )


def slice_versions(labels: Labels, ref: ImageRef, index: int) -> SliceVersions:
    """List what has happened to one slice."""
    label_index = labels.index
    known = label_index.of(ref.volume.key)
    current = [event.id for event in known.confirmed.get(index, ())]
    unsettled = [event.id for event in (*known.drafts.get(index, ())[-1:], *known.conflicts.get(index, ()))]
    versions = [
        SliceVersion.model_validate(
            {
                "version": event.id,
                "time": event.time,
                "author": event.author,
                "kind": kind,
                "is_current": event.id in current,
                "is_open": event.id in unsettled,
            }
            | (
                {"origin": event.confirmed.get(index), "region": event.regions.get(index)}
                if isinstance(event, MaskEvent)
                else {}
            )
        )
        for event in reversed(known.events)
        if (kind := _kind_on(event, index))
    ]
    return SliceVersions(base=label_index.latest, versions=versions)


def saved(event: Event, ref: ImageRef, known: VolumeLabels) -> Saved:
    """Describe a stored event to whoever sent it."""
    confirmed, drafts, conflicts = [], [], []
    if isinstance(event, MaskEvent) and not isinstance(event, Reading):
        confirmed, drafts = sorted(event.confirmed), list(event.drafts)
        for index in event.flagged:
            theirs = next(other for other in known.since(0) if other.id < event.id and index in other.confirmed)
            conflicts.append(
                Conflict(slice=index, mine=event.id, theirs=theirs.id, author=theirs.author, time=theirs.time)
            )
    return Saved(
        image=ref.assignment.id if ref.assignment else ref.name,
        label=ref.name,
        version=event.id,
        confirmed_slices=len(confirmed),
        draft_slices=len(drafts),
        confirmed=confirmed,
        drafts=drafts,
        flagged=[conflict.slice for conflict in conflicts],
        conflicts=conflicts,
        signed=isinstance(event, Signature),
        message=_summary(event, ref, known),
    )


def slices_in_words(indices: Iterable[int]) -> str:
    """Name slices in a message, such as "slices 3, 4"."""
    numbers = [str(index) for index in indices]
    listed = ", ".join(numbers[:LISTED_SLICES] + (["..."] if len(numbers) > LISTED_SLICES else []))
    return f"{'slice' if len(numbers) == 1 else 'slices'} {listed}"


def _kind_on(event: Event, index: int) -> str | None:
    if isinstance(event, Skip | Discard):
        return event.kind if index in event.slices else None
    if not isinstance(event, MaskEvent):
        return None
    if index in event.confirmed or (isinstance(event, Reading) and index in event.drafts):
        return event.kind
    return "draft" if index in event.drafts else "conflict" if index in event.flagged else None


def _summary(event: Event, ref: ImageRef, known: VolumeLabels) -> str:
    if isinstance(event, Skip):
        return f"Skipped {slices_in_words(event.slices)} for good."
    if isinstance(event, Signature):
        return f"Signed {ref.name}."
    if isinstance(event, Reading):
        return f"Kept as a second reading of {slices_in_words(event.drafts)}."
    if isinstance(event, Reopen | Review | End | Island):
        return "Saved."
    if isinstance(event, Discard):
        what = "the draft" if event.conflict is None else "the later answer"
        return f"Discarded {what} on {slices_in_words(event.slices)}."
    parts = [f"Confirmed {slices_in_words(event.confirmed) if event.confirmed else 'no slice'}."]
    if event.drafts:
        parts.append(f"Kept as drafts, and not trained on: {slices_in_words(event.drafts)}.")
    if event.flagged and known.signature:
        parts.append(f"{known.signature.author} has signed this case, so its mask stands; yours is kept as a conflict.")
    elif event.flagged:
        parts.append(
            f"Someone else has changed {slices_in_words(event.flagged)} meanwhile. Theirs stands; yours is kept."
        )
    if ref.case is None:
        parts.append("The image has changed or gone; the label stays with the voxels that you saw.")
    return " ".join(parts)
