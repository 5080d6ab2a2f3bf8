"""Deciding what each slice of an answer comes to: a new label, the same one, or a conflict."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from nextslice.arrays import Mask
from nextslice.images.region import Region
from nextslice.labels.compose import compose
from nextslice.labels.event_files import Planes
from nextslice.labels.events import Entry, MaskEvent, Origin, Outcome
from nextslice.labels.index import VolumeLabels
from nextslice.labels.labels import LabelView
from nextslice.labels.supervision import supervision

IsOwn = Callable[[MaskEvent], bool]
"""Tells the events that an answer's author knows of, whatever the answer's base."""


@dataclass(frozen=True)
class SliceAnswer:
    """An answer for one slice. Its fields are those of the `Entry` that it becomes, but for these.

    Args:
        base: The newest event that its author was shown. If the slice has changed since, the answer is a conflict.
            With None it replaces whatever is there.
        follows: The `answer_id` of the author's own earlier answer, if they went on from that.
        is_draft: Whether it is only to be kept and shown again.
    """

    origin: Origin = "drawn"
    base: int | None = None
    follows: str | None = None
    region: Region | None = None
    seconds: float | None = None
    is_draft: bool = False
    is_rough: bool = False
    is_bulk: bool = False
    under: tuple[int, ...] | None = None


@dataclass(frozen=True)
class Annotation:
    """Slices' pixels, with what they answer for.

    Args:
        pixels: Each value n stands for the class id `classes[n - 1]`. All of them are kept, answered or not.
        answered: The ids of the classes that it says something about. The others keep any earlier answer.
        is_whole: Whether it stands for a whole volume, in which the slices that `pixels` lacks are blank.
    """

    pixels: Planes
    classes: Sequence[str]
    answered: Collection[str]
    answers: Mapping[int, SliceAnswer] = field(default_factory=dict)
    is_whole: bool = False


def proposed_entries(known: VolumeLabels, answers: Mapping[int, SliceAnswer]) -> dict[int, Entry]:
    """Return the entries that these answers would have if nobody else had touched their slices."""
    return {
        index: Entry(
            outcome="draft" if answer.is_draft else "confirmed",
            origin=answer.origin,
            region=answer.region,
            is_rough=answer.is_rough,
            is_bulk=answer.is_bulk,
            base=base_of(known, index, answer),
            seconds=None if answer.seconds is None else round(answer.seconds, 1),
            under=answer.under,
        )
        for index, answer in sorted(answers.items())
    }


def decided_entries(event: MaskEvent, pixels: Planes, labels: LabelView, is_own: IsOwn | None) -> dict[int, Entry]:
    """Compare an event's proposed entries with the labels. One that would change a signed case is a conflict."""
    known = labels.index.of(event.volume.key)
    is_signed = known.signed(labels.classes) is not None
    oldest_base = min((entry.base for entry in event.entries.values() if entry.base is not None), default=event.id)
    unseen = [other for other in known.since(oldest_base) if not (is_own and is_own(other))]

    def outcome(index: int, entry: Entry) -> Outcome:
        if entry.outcome == "draft":
            return "draft"
        if _changes_nothing(event, index, pixels[index], labels):
            return "unchanged"
        if is_signed or any(_would_replace(event, other, index) for other in unseen):
            return "conflict"
        return "confirmed"

    return {index: entry.replaced(outcome=outcome(index, entry)) for index, entry in event.entries.items()}


def base_of(known: VolumeLabels, index: int, answer: SliceAnswer) -> int | None:
    """An answer that goes on from its author's earlier one has seen all up to that, unless that was a conflict."""
    earlier = known.with_answer_id(answer.follows)
    if answer.base is None or not isinstance(earlier, MaskEvent) or index not in earlier.entries:
        return answer.base
    entry = earlier.entries[index]
    return max(answer.base, earlier.id if entry.confirms else entry.base or 0)


def _changes_nothing(event: MaskEvent, index: int, plane: Mask, labels: LabelView) -> bool:
    known = labels.index.of(event.volume.key)
    if not (old := known.confirmed.get(index)):
        return False
    new = known.with_event(old, event, index)
    if supervision(new, index, is_test_case=known.is_test_case).is_exact != known.supervision(index).is_exact:
        return False
    before = labels.coverage(old, index)
    after = labels.coverage(new, index)
    if before.whole != after.whole:
        return False
    if any((before.flags(number) != after.flags(number)).any() for number in before.partial | after.partial):
        return False
    result = compose(new, index, labels.classes, lambda each: plane if each is event else labels.pixels(each, index))
    return np.array_equal(result, labels.label(old, index))


def _would_replace(event: MaskEvent, other: MaskEvent, index: int) -> bool:
    """Return whether `other` changed something on this slice, after the event's base, that it answers for too."""
    mine = event.entries[index]
    theirs = other.entries.get(index)
    if mine.base is None or other.id <= mine.base or theirs is None or theirs.outcome != "confirmed":
        return False
    if set(event.answered).isdisjoint(other.answered):
        return False
    goes_back = mine.under is not None or theirs.under is not None
    return goes_back or event.region(index).overlap(other.region(index)) is not None
