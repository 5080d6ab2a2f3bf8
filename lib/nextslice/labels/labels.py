"""Storing label events, and reading slices' labels back."""

import logging
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import cast

import numpy as np

from nextslice.arrays import Mask
from nextslice.dataset.cases import SliceId, Volume
from nextslice.dataset.state.database import Database
from nextslice.errors import ConflictError, UserError
from nextslice.images.slicing import planes
from nextslice.labels import class_changes
from nextslice.labels.boxes import doubtful_pixels
from nextslice.labels.class_changes import AddClass, ClassChange, EditClass, MergeClass
from nextslice.labels.class_effects import Effect, effect_of
from nextslice.labels.class_log import ClassLog
from nextslice.labels.classes import DEFAULT_NAMES, ClassList
from nextslice.labels.compose import Coverage, class_numbers, compose, void_pixels
from nextslice.labels.event_files import E, EventFiles, Planes
from nextslice.labels.events import EVENTS, BaseEvent, Event, Import, MaskEvent
from nextslice.labels.index import LabelIndex
from nextslice.labels.proposals import ProposalFiles, Proposals
from nextslice.labels.supervision import SliceHistory

logger = logging.getLogger(__name__)


class Labels:
    """A study's label events and classes. The files are the record; the database repeats the slices that count."""

    def __init__(self, database: Database, state: Path) -> None:
        self.files = EventFiles(state / "labels")
        self.index = LabelIndex()
        self._database = database
        self._state = state
        self._class_log: ClassLog | None = None
        self._drawn: dict[int, set[str]] = {}

    @property
    def classes(self) -> ClassList:
        return self._log.current

    @cached_property
    def proposals(self) -> ProposalFiles:
        return ProposalFiles(self._state / "cache" / "proposals")

    @property
    def has_classes(self) -> bool:
        """Whether anyone has named a class, or has labelled with the one that stands in."""
        return bool(self.classes.configured or self.classes.revision > 1 or any(self._mask_events()))

    def now(self, classes: ClassList | None = None) -> "LabelView":
        """Return the labels and classes of this moment, which later changes do not affect."""
        index = self.index  # before the classes, so that it names none that they lack
        return LabelView(index, classes or self.classes, self)

    def recover(self) -> None:
        """Index the files that the database lacks: after a crash before the commit, or if it was lost."""
        self.files.clear_partial()
        known = {number for (number,) in self._database.rows("SELECT id FROM versions")}
        for event in (self.files.event(path) for path in self.files.sidecars() if int(path.stem) not in known):
            logger.info("Recovering version %d of %s from its label file", event.id, event.name)
            self._insert(event, self.files.read(event))

    def catch_up(self, until: int | None = None) -> None:
        """Replay the events that the index has not seen, up to the id `until`."""
        query = "SELECT record FROM versions WHERE id > ? AND id <= coalesce(?, id) ORDER BY id"
        rows = self._database.rows(query, self.index.latest, until)
        self.index = self.index.after(*(EVENTS.validate_json(record) for (record,) in rows))

    def add(self, event: E, pixels: Planes | None = None) -> E:
        """Store an event. On return it is on disk, and on an error nothing has changed."""
        try:
            event = self.files.write(event, pixels or {})
            self._insert(event, pixels or {})
        except Exception:
            self.files.discard(event)
            raise
        self.index = self.index.after(cast(Event, event))
        return event

    def pixels(self, event: MaskEvent, index: int) -> Mask:
        """Return one slice of an event, with the values that it was stored with."""
        shape = event.volume.plane_shape
        if rows := self._database.rows("SELECT pixels FROM planes WHERE version = ? AND slice = ?", event.id, index):
            return np.frombuffer(zlib.decompress(rows[0][0]), np.uint8).reshape(shape)
        return self.files.read(event).get(index, np.zeros(shape, np.uint8))

    def configure_classes(
        self,
        names: tuple[str, ...] | None,
        *,
        max_classes: int,
        values: tuple[int, ...] | None = None,
        author: str = "settings",
    ) -> None:
        """Apply the `labels` setting at a start. None, or the same names as last time, keep the stored classes."""
        labelled = {key for event in self._mask_events() for key in event.answered}

        def configured(old: ClassList) -> ClassList:
            is_unnamed = not old.revision or (old.revision == 1 and not old.configured and names)
            if is_unnamed and not labelled:
                old = ClassList.of(names or old.names)
            return class_changes.configured(old.replaced(max_classes=max_classes), names, values or (), labelled)

        self._log.update(configured, author=author)

    def change_classes(self, change: ClassChange, *, author: str, revision: int | None = None) -> ClassList:
        """Apply a change. With `revision`, it is refused if the classes have changed since that one."""

        def changed(old: ClassList) -> ClassList:
            if revision not in (None, old.revision):
                raise ConflictError("Someone has changed the classes meanwhile. Look at them, and try again.")
            new = self._changed(old, change)
            if isinstance(change, MergeClass) and change.is_same_structure is None:
                self._check_needs_no_answer(old, new, change)
            return new

        return self._log.update(changed, author=author, change=change)

    def merged_name(self, key: str) -> str:
        """Return the name that a class had when it was merged into another."""
        return self._log.before_merge(key).get(key).name

    def effect_of(self, change: ClassChange) -> Effect:
        """Say what a change would do to the labels and signatures, without making it."""
        old = self.classes
        return effect_of(self.index, old, self._changed(old, change))

    def _changed(self, old: ClassList, change: ClassChange) -> ClassList:
        match change:
            case AddClass():
                return class_changes.added(old, change)
            case EditClass():
                return class_changes.edited(old, change)
            case MergeClass():
                return class_changes.merged(old, change, self.drawn_ids())
        return class_changes.unmerged(old, change, self._log.before_merge(change.id))

    def _check_needs_no_answer(self, old: ClassList, joined: ClassList, change: MergeClass) -> None:
        """Refuse a merge that leaves open whether the two are one structure, if that would cost any label."""
        drawn = self.drawn_ids()
        if any(drawn.isdisjoint(old.get(key).ids) for key in (change.id, change.into)):
            return
        same = self._changed(old, change.model_copy(update={"is_same_structure": True}))
        if count := effect_of(self.index, same, joined).slices_unknown:
            raise UserError(
                f"{count} labelled slice(s) answer for only one of {old.get(change.id).name} and "
                f"{old.get(change.into).name}. Say whether the two are the same structure, in which case those "
                "labels stand. On the command line, add --same-structure or --different-structures."
            )

    def drawn_ids(self) -> set[str]:
        """Return the ids of the classes that some confirmed slice has, or once had, a pixel of."""
        for event in self._mask_events():
            if event.id not in self._drawn:
                values = {
                    v for i in event.confirmed for v in np.flatnonzero(np.bincount(self.pixels(event, i).ravel()))
                }
                drawn = {key for value, key in enumerate(event.classes, 1) if value in values}
                self._drawn[event.id] = drawn & set(event.answered)
        return set[str]().union(*list(self._drawn.values()))

    @property
    def _log(self) -> ClassLog:
        """Opened late, as a state with no class file takes its classes from its newest event."""
        if self._class_log is None:
            newest = max(self._mask_events(), key=lambda event: event.id, default=None)
            initial = ClassList.of(newest.class_names, newest.classes) if newest else ClassList.of(DEFAULT_NAMES)
            self._class_log = ClassLog(self._state, initial)
        return self._class_log

    def _mask_events(self) -> Iterator[MaskEvent]:
        return (event for labels in self.index.volumes.values() for event in labels.mask_events)

    def _insert(self, event: BaseEvent, pixels: Planes) -> None:
        volume = event.volume
        rows = [(event.id, index, zlib.compress(plane, 1)) for index, plane in indexed_planes(event, pixels).items()]
        with self._database.transaction() as sql:
            sql.execute("INSERT OR IGNORE INTO volumes VALUES (?, ?)", (volume.key, volume.model_dump_json()))
            sql.execute("INSERT INTO versions VALUES (?, ?)", (event.id, event.model_dump_json()))
            sql.executemany("INSERT INTO planes VALUES (?, ?, ?)", rows)


@dataclass(frozen=True)
class LabelView:
    """The labels as they stood at one moment. Its masks hold class numbers, and have the file's own axes."""

    index: LabelIndex
    classes: ClassList
    _labels: Labels
    taken_over: frozenset[int] = frozenset()
    """The classes whose proposals are not shown, as the study's model is better."""

    @cached_property
    def proposals(self) -> Proposals:
        return self._labels.proposals.current

    def label(self, history: SliceHistory, index: int) -> Mask:
        return compose(history, index, self.classes, lambda event: self._labels.pixels(event, index))

    def pixels(self, event: MaskEvent, index: int) -> Mask:
        """Return one slice of an event, with the values that it was stored with."""
        return self._labels.pixels(event, index)

    def taught(self, at: SliceId) -> tuple[Mask, Coverage]:
        """Return what a model may learn from a slice that has a weight: its label, and where each class is known."""
        answers = self.index.supervision(at).answers
        label = self.label(answers, at.slice)
        last = answers[-1]
        void = void_pixels(last, self.pixels(last, at.slice))
        if isinstance(last, Import) and last.entries[at.slice].is_rough:
            void = doubtful_pixels(label) if void is None else void | doubtful_pixels(label)
            label[void] = 0
        return label, replace(self.coverage(answers, at.slice), void=void)

    def coverage(self, history: SliceHistory, index: int) -> Coverage:
        return Coverage.of(history, index, self.classes)

    def is_whole(self, history: SliceHistory, index: int) -> bool:
        """Return whether a slice's label knows every class everywhere."""
        return len(self.coverage(history, index).whole) == len(self.classes.classes)

    def final(self, volume: Volume) -> Mask:
        """Return a volume's confirmed slices, with 0 elsewhere."""
        confirmed = self.index.of(volume.key).confirmed
        return _stacked(volume, ((index, self.label(history, index)) for index, history in confirmed.items()))

    def whole(self, event: Event) -> Mask:
        """Return all that an event stored, with 0 elsewhere."""
        if not isinstance(event, MaskEvent):
            return _stacked(event.volume, iter(()))
        table = class_numbers(event, self.classes)
        return _stacked(event.volume, ((i, table[plane]) for i, plane in self.stored(event).items()))

    def stored(self, event: MaskEvent) -> Planes:
        """Return an event's slices, with the values that they were stored with."""
        return self._labels.files.read(event)

    def newer_classes(self, at: SliceId) -> list[int]:
        """Return the classes that have been added since a confirmed slice was last answered."""
        if not (history := self.index.of(at.key).confirmed.get(at.slice)):
            return []
        existed = {self.classes.numbers.get(key) for key in history[-1].classes}
        return [number for number in range(1, len(self.classes.classes) + 1) if number not in existed]

    def missing_classes(self) -> Iterator[tuple[str, int, frozenset[int]]]:
        """Yield the volume key and number of each confirmed slice that lacks some classes, with those classes."""
        for key, known in self.index.volumes.items():
            for index, history in known.confirmed.items():
                if missing := self.classes.unknown_to((event.classes, event.answered) for event in history):
                    yield key, index, missing


def _stacked(volume: Volume, slices: Iterator[tuple[int, Mask]]) -> Mask:
    mask = np.zeros(volume.layout.grid.shape, np.uint8, order="F")
    for index, plane in slices:
        planes(mask, volume.axis)[index] = plane
    return mask


def indexed_planes(event: BaseEvent, pixels: Planes) -> dict[int, bytes]:
    """Return the slices of an event that the database repeats."""
    indices = {*event.confirmed, *event.drafts} if isinstance(event, MaskEvent) else ()
    return {index: pixels[index].tobytes() for index in indices}


def unpacked(pixels: bytes) -> bytes | None:
    """Decompress a plane of the database. None if it is damaged."""
    try:
        return zlib.decompress(pixels)
    except zlib.error:
        return None
