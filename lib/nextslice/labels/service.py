"""Saving answers, skips and restores. Every change to a label comes through here, one at a time."""

import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

import numpy as np

from nextslice.arrays import Mask
from nextslice.errors import ConflictError, UserError
from nextslice.images.region import Region
from nextslice.labels.compose import compose
from nextslice.labels.event_files import Planes
from nextslice.labels.events import (
    Answer,
    Discard,
    Draft,
    Event,
    Import,
    Island,
    MaskEvent,
    Origin,
    Overlap,
    Reading,
    Restore,
    Signature,
    Skip,
)
from nextslice.labels.image_ref import ImageRef
from nextslice.labels.index import VolumeLabels, on_top
from nextslice.labels.store import Store


@dataclass(frozen=True)
class Sender:
    """Who makes a change, and their own id for it. A change that is sent again with the same id is stored once."""

    author: str
    answer_id: str | None = None


@dataclass(frozen=True)
class SliceAnswer:
    """An answer for one slice.

    Args:
        base: The newest event that its author was shown. If the slice has changed since, the answer is a conflict.
            With None it replaces whatever is there.
        follows: The `answer_id` of the author's own earlier answer, if they went on from that.
        region: The part of the slice that it covers, if not all.
        seconds: How long its author worked on it, if their page measured that.
    """

    origin: Origin = "drawn"
    base: int | None = None
    follows: str | None = None
    region: Region | None = None
    seconds: float | None = None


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
    drafts: Collection[int] = ()
    is_whole: bool = False


class AnnotationService:
    """Turns people's decisions into label events. When a method returns, its event is on disk."""

    def __init__(self, store: Store) -> None:
        self.lock = threading.RLock()
        self._store, self._labels = store, store.labels
        self._last_id = max(store.labels.index.latest, store.labels.files.highest_id())

    def save(
        self,
        ref: ImageRef,
        annotation: Annotation,
        sender: Sender,
        *,
        is_own: Callable[[MaskEvent], bool] | None = None,
    ) -> Event:
        """Store an annotation. `is_own` tells events that its author knows of, whatever the base."""
        with self.lock:
            if repeated := self.repeated(ref, sender):
                return repeated
            if ref.is_blind:
                return self._add_reading(ref, annotation, sender)
            return self.add_mask(Answer if annotation.answers else Draft, ref, annotation, sender, is_own)

    def skip(self, ref: ImageRef, index: int, sender: Sender) -> Event:
        """Never ask for this slice again. Confirming it undoes that."""
        with self.lock:
            if repeated := self.repeated(ref, sender):
                return repeated
            ref.check_slice(index)
            if index in self._known(ref).confirmed:
                raise ConflictError(f"Slice {index} of {ref.name} has a label, so it cannot be skipped.")
            return self._labels.add(Skip(**self.header(ref, sender), slices=(index,)))

    def restore(
        self,
        ref: ImageRef,
        number: int,
        sender: Sender,
        *,
        slices: Collection[int] | None = None,
        base: int | None = None,
    ) -> Event:
        """Confirm slices of an earlier event again. By default, those that it confirmed or is in conflict on."""
        with self.lock:
            if repeated := self.repeated(ref, sender):
                return repeated
            if not isinstance(old := self._known(ref).event(number), MaskEvent) or isinstance(old, Island):
                raise UserError(f"Version {number} is of the kind `{old.kind}`, and holds no label.")
            if not (chosen := sorted([*old.confirmed, *old.flagged] if slices is None else slices)):
                raise UserError(f"Version {number} confirmed no slice. Name those to take from it in `slices`.")
            if not old.is_whole and (absent := set(chosen) - {*old.confirmed, *old.drafts, *old.flagged}):
                raise UserError(f"Version {number} says nothing about slice {min(absent)}.")
            stored, blank = self._labels.files.read(old), np.zeros(ref.volume.plane_shape, np.uint8)
            pixels = {index: stored.get(index, blank) for index in chosen}
            answers = {index: SliceAnswer("restored", base, region=old.regions.get(index)) for index in chosen}
            annotation = Annotation(pixels, old.classes, old.answered, answers)
            return self.add_mask(Restore, replace(ref, assignment=None), annotation, sender, restored_from=number)

    def accept_draft(self, ref: ImageRef, index: int, number: int, sender: Sender, *, base: int | None = None) -> Event:
        """Confirm a slice's draft. `number` is the event whose draft was looked at."""
        with self.lock:
            if repeated := self.repeated(ref, sender):
                return repeated
            history, labels = self._known(ref).drafts.get(index), self._labels.now()
            if not history or history[-1].id != number:
                raise ConflictError(f"The draft on slice {index} of {ref.name} has changed or been settled since.")
            answered = {key for event in history for key in event.answered}
            answers = {index: SliceAnswer("restored", base)}
            # A class that has been merged since keeps the id that the draft knew it by.
            ids = [next((key for key in each.ids if key in answered), each.id) for each in labels.classes.classes]
            annotation = Annotation({index: labels.label(history, index)}, ids, answered, answers)
            return self.add_mask(Restore, replace(ref, assignment=None), annotation, sender, restored_from=number)

    def discard(self, ref: ImageRef, index: int, number: int, sender: Sender) -> Event:
        """Drop event `number`'s draft on a slice, or its side of a conflict. Its pixels stay in the history."""
        with self.lock:
            if repeated := self.repeated(ref, sender):
                return repeated
            known = self._known(ref)
            is_conflict = number in [event.id for event in known.conflicts.get(index, ())]
            if not (is_conflict or (index in known.drafts and known.drafts[index][-1].id == number)):
                raise ConflictError(f"The draft on slice {index} of {ref.name} has changed or been settled since.")
            header = self.header(replace(ref, assignment=None), sender)
            return self._labels.add(Discard(**header, slices=(index,), conflict=number if is_conflict else None))

    def import_mask(self, ref: ImageRef, annotation: Annotation, *, sha256: str, caveat: str | None) -> Event | None:
        """Store an existing mask, but for the slices that someone has confirmed here. None if that leaves none."""
        with self.lock:
            confirmed = self._known(ref).confirmed
            own = {index for index, history in confirmed.items() if not all(isinstance(e, Import) for e in history)}
            own |= confirmed.keys() if self._known(ref).signed(self._labels.classes) else set()
            if not (answers := {i: answer for i, answer in annotation.answers.items() if i not in own}):
                return None
            annotation = replace(annotation, answers=answers)
            return self.add_mask(Import, ref, annotation, Sender("import"), imported_sha256=sha256, caveat=caveat)

    def repeated(self, ref: ImageRef, sender: Sender) -> Event | None:
        """Return the event that this very change has already been stored as, if it has."""
        return self._known(ref).with_answer_id(sender.answer_id)

    def next_id(self) -> int:
        """Return an id for a new event. The caller holds `lock` until that event is stored."""
        self._last_id += 1
        return self._last_id

    def _known(self, ref: ImageRef) -> VolumeLabels:
        return self._labels.index.of(ref.volume.key)

    def check_unsigned(self, ref: ImageRef) -> None:
        if signature := self._known(ref).signed(self._labels.classes):
            raise ConflictError(f"{signature.author} has signed {ref.name}. Reopen it first.")

    def add_mask(
        self,
        kind: type[Answer | Draft | Restore | Import | Signature | Island | Reading],
        ref: ImageRef,
        annotation: Annotation,
        sender: Sender,
        is_own: Callable[[MaskEvent], bool] | None = None,
        **fields: Any,
    ) -> Event:
        """Store an event with pixels, under `lock`. An answer that would change a signed case is a conflict."""
        if kind not in (Answer, Draft, Reading):
            self.check_unsigned(ref)
        known, classes, answers = self._known(ref), self._labels.classes, annotation.answers
        bases = {index: base for index, answer in answers.items() if (base := _base(known, index, answer)) is not None}
        names = {key: classes.get(key).name for key in annotation.classes if key in classes.numbers}
        event = kind(
            **self.header(ref, sender),
            classes=tuple(annotation.classes),
            class_names=tuple(names.get(key, key) for key in annotation.classes),
            answered=tuple(
                dict.fromkeys(
                    k for k in (*annotation.classes, *sorted(annotation.answered)) if k in annotation.answered
                )
            ),
            regions={index: answer.region for index, answer in answers.items() if answer.region},
            seconds={index: round(each.seconds, 1) for index, each in answers.items() if each.seconds is not None},
            bases=bases,
            is_whole=annotation.is_whole,
            drafts=tuple(sorted(annotation.drafts)),
            **fields,
        )
        unchanged = [index for index in answers if self._changes_nothing(event, index, annotation.pixels[index])]
        unseen = [e for e in known.since(min(bases.values(), default=event.id)) if not (is_own and is_own(e))]
        is_signed = known.signed(classes) is not None
        flagged = [
            index
            for index in sorted(answers.keys() - unchanged)
            if is_signed
            or any(other.id > bases.get(index, other.id) and _would_replace(event, other, index) for other in unseen)
        ]
        confirmed = {index: answers[index].origin for index in sorted(answers.keys() - flagged)}
        decided = {"confirmed": confirmed, "unchanged": tuple(sorted(unchanged)), "flagged": tuple(flagged)}
        return self._labels.add(event.model_copy(update=decided), annotation.pixels)

    def _add_reading(self, ref: ImageRef, annotation: Annotation, sender: Sender) -> Event:
        assert ref.assignment
        [index], labels = ref.assignment.slices, self._labels.now()
        history, numbers = self._known(ref).confirmed[index], labels.classes.numbers
        plane = annotation.pixels.get(index, np.zeros(ref.volume.plane_shape, np.uint8))
        first = labels.label(history, index)
        second = np.array([0, *(numbers[key] for key in annotation.classes)], np.uint8)[plane]
        overlaps = {}
        for key in labels.classes.ids:
            one, two = (labels.classes.pixels_of(mask, numbers[key]) for mask in (first, second))
            if key in annotation.answered and (one.any() or two.any()):
                overlaps[key] = Overlap(first=int(one.sum()), second=int(two.sum()), both=int((one & two).sum()))
        kept = Annotation({index: plane}, annotation.classes, annotation.answered, drafts=[index])
        return self.add_mask(Reading, ref, kept, sender, first_reader=history[-1].author, overlaps=overlaps)

    def _changes_nothing(self, event: MaskEvent, index: int, plane: Mask) -> bool:
        labels = self._labels.now()
        if not (old := labels.index.of(event.volume.key).confirmed.get(index)):
            return False
        new = on_top(old, event, index)
        before, after = labels.coverage(old, index), labels.coverage(new, index)
        if before.whole != after.whole or any((before.flags(n) != after.flags(n)).any() for n in after.partial):
            return False
        result = compose(new, index, labels.classes, lambda e: plane if e is event else self._labels.pixels(e, index))
        return np.array_equal(result, labels.label(old, index))

    def header(self, ref: ImageRef, sender: Sender) -> dict[str, Any]:
        """Return the fields that every new event has. The caller holds `lock`."""
        return {
            "id": self.next_id(),
            "time": datetime.now(UTC),
            "author": sender.author,
            "answer_id": sender.answer_id,
            "name": ref.name,
            "volume": ref.volume,
            "side": self._store.split.side_for(ref.volume.key),
            "request": ref.assignment.id if ref.assignment else None,
        }


def _base(known: VolumeLabels, index: int, answer: SliceAnswer) -> int | None:
    """An answer that goes on from its author's earlier one has seen all up to that, unless that was a conflict."""
    earlier = known.with_answer_id(answer.follows)
    if answer.base is not None and isinstance(earlier, MaskEvent):
        return max(answer.base, earlier.id if index in earlier.confirmed else earlier.bases.get(index, 0))
    return answer.base


def _would_replace(event: MaskEvent, other: MaskEvent, index: int) -> bool:
    """Whether `other` changed something on this slice that `event` answers for too."""
    return (
        index in other.confirmed
        and index not in other.unchanged
        and not set(event.answered).isdisjoint(other.answered)
        and event.region(index).overlap(other.region(index)) is not None
    )
