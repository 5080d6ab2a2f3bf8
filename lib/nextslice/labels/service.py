"""Every change to a study's labels and classes is stored through here, one at a time."""

import threading
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, TypeVar

from nextslice.errors import ConflictError
from nextslice.labels.agreement import overlaps
from nextslice.labels.class_changes import ClassChange
from nextslice.labels.copying import EventCopier
from nextslice.labels.deciding import Annotation, IsOwn, decided_entries, proposed_entries
from nextslice.labels.event_files import Planes
from nextslice.labels.events import Answer, BaseEvent, Discard, Draft, Event, Import, MaskEvent, Reading, Restore, Skip
from nextslice.labels.image_ref import ImageRef
from nextslice.labels.index import VolumeLabels
from nextslice.labels.restoring import accepted_draft, restored_version
from nextslice.labels.store import Store

E = TypeVar("E", bound=BaseEvent)
M = TypeVar("M", bound=MaskEvent)
T = TypeVar("T")


@dataclass(frozen=True)
class Sender:
    """Who makes a change, and their own id for it. A change that is sent again with the same id is stored once."""

    author: str
    answer_id: str | None = None


class AnnotationService:
    """Turns people's decisions into label events. When a method returns, its event is on disk."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._labels = store.labels
        self._lock = threading.RLock()
        self._last_id = max(store.labels.index.latest, store.labels.files.highest_id())

    def once(self, ref: ImageRef, sender: Sender, change: Callable[[], T]) -> T | Event:
        """Make a change while nobody else can, so that what it checks still holds when it writes.

        If the sender's change has been stored before, this returns that event instead.
        """
        with self._lock:
            return self._known(ref).with_answer_id(sender.answer_id) or change()

    def save(self, ref: ImageRef, annotation: Annotation, sender: Sender, *, is_own: IsOwn | None = None) -> Event:
        """Store a person's answers and drafts, or their second reading."""

        def add() -> Event:
            if ref.is_blind:
                return self._add_reading(ref, annotation, sender)
            if all(each.is_draft for each in annotation.answers.values()):
                return self.add_mask(Draft, ref, annotation, sender)
            return self.add_mask(Answer, ref, annotation, sender, is_own)

        return self.once(ref, sender, add)

    def skip(self, ref: ImageRef, index: int, sender: Sender) -> Event:
        """Never ask for this slice again. Confirming it undoes that."""

        def add() -> Event:
            ref.check_slice(index)
            if index in self._known(ref).confirmed:
                raise ConflictError(f"Slice {index} of {ref.name} has a label, so it cannot be skipped.")
            return self.add(Skip, ref, sender, slices=(index,))

        return self.once(ref, sender, add)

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

        def add() -> Event:
            annotation = restored_version(self._known(ref).event(number), slices, base, self._labels.now())
            return self._add_restore(ref, annotation, sender, number)

        return self.once(ref, sender, add)

    def accept_draft(self, ref: ImageRef, index: int, number: int, sender: Sender, *, base: int | None = None) -> Event:
        """Confirm a slice's draft. `number` is the event whose draft was looked at."""

        def add() -> Event:
            annotation = accepted_draft(self._known(ref), index, number, base, self._labels.now())
            return self._add_restore(ref, annotation, sender, number)

        return self.once(ref, sender, add)

    def discard(self, ref: ImageRef, index: int, number: int, sender: Sender) -> Event:
        """Drop event `number`'s draft on a slice, or its side of a conflict. Its pixels stay in the history."""

        def add() -> Event:
            known = self._known(ref)
            is_conflict = number in [event.id for event in known.conflicts.get(index, ())]
            is_draft = index in known.drafts and known.drafts[index][-1].id == number
            if not (is_conflict or is_draft):
                raise ConflictError(f"The draft on slice {index} of {ref.name} has changed or been settled since.")
            conflict = number if is_conflict else None
            return self.add(Discard, replace(ref, assignment=None), sender, slices=(index,), conflict=conflict)

        return self.once(ref, sender, add)

    def import_mask(self, ref: ImageRef, annotation: Annotation, **fields: Any) -> Event | None:
        """Store an existing mask, but for the slices that someone has confirmed here. None if that leaves none."""
        with self._lock:
            known = self._known(ref)
            if known.signed(self._labels.classes):
                return None
            answers = {
                index: answer
                for index, answer in annotation.answers.items()
                if all(isinstance(event, Import) for event in known.confirmed.get(index, ()))
            }
            if not (answers or fields.get("replaces")):
                return None
            annotation = replace(annotation, answers=answers)
            return self.add_mask(Import, ref, annotation, Sender("import"), **fields)

    def copy(self, source: Sequence[Event], copies: Iterable[tuple[Event, Planes]]) -> None:
        """Store copies of some of the `source` events, which have been moved to another volume."""
        with self._lock:
            copier = EventCopier(self._labels, source, self._next_id)
            for event, pixels in copies:
                copier.add(event, pixels)

    def change_classes(self, change: ClassChange, *, author: str, revision: int | None = None) -> None:
        with self._lock:
            self._labels.change_classes(change, author=author, revision=revision)

    def name_classes(
        self, names: tuple[str, ...] | None, values: tuple[int, ...] | None, *, max_classes: int, author: str
    ) -> None:
        """Give a new study its classes, unless someone has given it others."""
        with self._lock:
            present = self._labels.classes.names
            if self._labels.has_classes and names != present:
                raise ConflictError(f"The classes have been named meanwhile: {', '.join(present)}.")
            self._labels.configure_classes(names, max_classes=max_classes, values=values, author=author)

    def check_unsigned(self, ref: ImageRef) -> None:
        if signature := self._known(ref).signed(self._labels.classes):
            raise ConflictError(f"{signature.author} has signed {ref.name}. Reopen it first.")

    def add(self, kind: type[E], ref: ImageRef, sender: Sender, **fields: Any) -> E:
        """Store an event that has no pixels."""
        with self._lock:
            return self._labels.add(kind(**self._header(ref, sender), **fields))

    def add_mask(
        self,
        kind: type[M],
        ref: ImageRef,
        annotation: Annotation,
        sender: Sender,
        is_own: IsOwn | None = None,
        **fields: Any,
    ) -> M:
        """Store an event with pixels."""
        with self._lock:
            labels = self._labels.now()
            names = {key: labels.classes.get(key).name for key in annotation.classes if key in labels.classes.numbers}
            in_order = dict.fromkeys([*annotation.classes, *sorted(annotation.answered)])
            event = kind(
                **self._header(ref, sender),
                classes=tuple(annotation.classes),
                class_names=tuple(names.get(key, key) for key in annotation.classes),
                answered=tuple(key for key in in_order if key in annotation.answered),
                entries=proposed_entries(self._known(ref), annotation.answers),
                is_whole=annotation.is_whole,
                **fields,
            )
            entries = decided_entries(event, annotation.pixels, labels, is_own)
            return self._labels.add(event.replaced(entries=entries), annotation.pixels)

    def _add_restore(self, ref: ImageRef, annotation: Annotation, sender: Sender, number: int) -> Event:
        self.check_unsigned(ref)
        return self.add_mask(Restore, replace(ref, assignment=None), annotation, sender, restored_from=number)

    def _add_reading(self, ref: ImageRef, annotation: Annotation, sender: Sender) -> Event:
        assert ref.assignment
        [at] = ref.assignment.slice_ids
        labels = self._labels.now()
        known = self._known(ref)
        answer = annotation.answers.get(at.slice)
        if answer is None or answer.is_draft:
            raise ConflictError(f"This is a second reading of slice {at.slice} of {ref.name}, which keeps no drafts.")
        plane = annotation.pixels[at.slice]
        second = labels.classes.renumbered(plane, annotation.classes)
        first = labels.label(known.confirmed[at.slice], at.slice)
        answers = {at.slice: replace(answer, is_draft=True)}
        return self.add_mask(
            Reading,
            ref,
            Annotation({at.slice: plane}, annotation.classes, annotation.answered, answers),
            sender,
            first_reader=known.supervision(at.slice).author,
            overlaps=overlaps(first, second, answer.region, annotation.answered, labels.classes),
            is_blind=not self._store.sightings.has_seen(sender.author, at),
        )

    def _known(self, ref: ImageRef) -> VolumeLabels:
        return self._labels.index.of(ref.volume.key)

    def _next_id(self) -> int:
        self._last_id += 1
        return self._last_id

    def _header(self, ref: ImageRef, sender: Sender) -> dict[str, Any]:
        """Return the fields that every new event has."""
        return {
            "id": self._next_id(),
            "time": datetime.now(UTC),
            "author": sender.author,
            "answer_id": sender.answer_id,
            "name": ref.name,
            "volume": ref.volume,
            "side": self._store.split.side_for(ref.volume.key),
            "request": ref.assignment.id if ref.assignment else None,
        }
