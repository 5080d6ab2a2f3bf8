"""A volume's labels and their history, as clients see them."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel

from nextslice.images.region import Region
from nextslice.labels.events import (
    Discard,
    Event,
    MaskEvent,
    Origin,
    Reading,
    Reopen,
    Restore,
    Review,
    Skip,
    Split,
)
from nextslice.labels.image_ref import ImageRef
from nextslice.labels.labels import Labels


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
    rough: list[int]
    """The confirmed slices whose edges nobody vouches for."""
    drafts: list[int]
    flagged: list[int]
    skipped: list[int]
    versions: list[Version]


class SliceVersion(BaseModel, frozen=True):
    """What one event did to one slice."""

    version: int
    time: datetime
    author: str
    kind: Literal["answer", "import", "restore", "draft", "conflict", "skip", "discard", "sign", "reading"]
    origin: Origin | None = None
    region: Region | None = None
    is_rough: bool = False
    is_current: bool = False
    is_open: bool = False
    """Whether it is a draft or a conflict that nobody has settled."""


class SliceVersions(BaseModel, frozen=True):
    """A slice's events, the newest first."""

    base: int
    versions: list[SliceVersion]


def label_info(labels: Labels, ref: ImageRef) -> LabelInfo:
    """Describe a volume's labels, with every version."""
    now = labels.now()
    known = now.index.of(ref.volume.key)

    def described(event: Event) -> Version:
        about = {name: getattr(event, name) for name in ("id", "kind", "time", "author", "request")}
        match event:
            case Skip():
                return Version(**about, skipped=event.slices)
            case Discard():
                return Version(**about, discarded=event.slices)
            case Reopen() | Review():
                return Version(**about, comment=event.comment)
            case MaskEvent():
                answered = [each.name for each in now.classes.classes if not set(each.ids).isdisjoint(event.answered)]
                return Version(
                    **about,
                    answered=answered,
                    confirmed=event.confirmed,
                    regions=event.regions,
                    drafts=event.drafts,
                    flagged=event.flagged,
                    restored_from=event.restored_from if isinstance(event, Restore) else None,
                    file=str(labels.files.mask_path(event)),
                    first_slice=event.first_slice,
                )
        return Version(**about)

    return LabelInfo(
        axis=ref.volume.axis,
        classes=now.classes.names,
        side=known.side,
        version=now.index.latest,
        confirmed=sorted(known.confirmed),
        partial=sorted(index for index, history in known.confirmed.items() if now.coverage(history, index).partial),
        rough=known.rough,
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
        SliceVersion(
            version=event.id,
            time=event.time,
            author=event.author,
            is_current=event.id in current,
            is_open=event.id in unsettled,
            **about,
        )
        for event in reversed(known.events)
        if (about := _on_slice(event, index))
    ]
    return SliceVersions(base=label_index.latest, versions=versions)


def _on_slice(event: Event, index: int) -> dict[str, Any] | None:
    """Return what an event did to one slice, or None if it says nothing about it."""
    if isinstance(event, Skip | Discard):
        return {"kind": event.kind} if index in event.slices else None
    if not isinstance(event, MaskEvent) or index not in event.entries:
        return None
    entry = event.entries[index]
    if entry.confirms:
        return {"kind": event.kind, "origin": entry.origin, "is_rough": entry.is_rough, "region": entry.region}
    return {"kind": event.kind if isinstance(event, Reading) else entry.outcome, "region": entry.region}
