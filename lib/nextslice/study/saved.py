"""The reply to each change of the labels."""

from collections.abc import Iterable
from datetime import datetime

from pydantic import BaseModel

from nextslice.labels.events import Discard, Event, Labelling, Reading, Signature, Skip
from nextslice.labels.image_ref import ImageRef
from nextslice.labels.index import VolumeLabels

LISTED_SLICES = 12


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


def saved(event: Event, ref: ImageRef, known: VolumeLabels) -> Saved:
    """Describe a stored event to whoever sent it."""
    labelling = event if isinstance(event, Labelling) else None
    confirmed = list(labelling.confirmed) if labelling else []
    drafts = list(labelling.drafts) if labelling else []
    conflicts = [_conflict(event, index, known) for index in labelling.flagged] if labelling else []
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
    if len(numbers) > LISTED_SLICES:
        numbers[LISTED_SLICES:] = ["..."]
    return f"{'slice' if len(numbers) == 1 else 'slices'} {', '.join(numbers)}"


def _conflict(mine: Event, index: int, known: VolumeLabels) -> Conflict:
    theirs = next(other for other in known.since(0) if other.id < mine.id and index in other.confirmed)
    return Conflict(slice=index, mine=mine.id, theirs=theirs.id, author=theirs.author, time=theirs.time)


def _summary(event: Event, ref: ImageRef, known: VolumeLabels) -> str:
    match event:
        case Skip():
            return f"Skipped {slices_in_words(event.slices)} for good."
        case Signature():
            return f"Signed {ref.name}."
        case Reading(is_blind=True):
            return f"Kept as a second reading of {slices_in_words(event.drafts)}."
        case Reading():
            return "You have been shown this slice's label, so your answer is kept but is no second reading."
        case Discard(slices=()):
            return "Took it back."
        case Discard():
            what = "the draft" if event.conflict is None else "the later answer"
            return f"Discarded {what} on {slices_in_words(event.slices)}."
    return _what_was_labelled(event, ref, known) if isinstance(event, Labelling) else "Saved."


def _what_was_labelled(event: Labelling, ref: ImageRef, known: VolumeLabels) -> str:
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
