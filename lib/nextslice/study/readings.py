"""Second readings: handing them out, how well they agree, and settling those that differ."""

import hashlib
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from nextslice.dataset.cases import SliceId
from nextslice.labels.assignments import SECOND_READING, Assignment
from nextslice.labels.events import Overlap
from nextslice.labels.image_ref import ImageRef
from nextslice.labels.index import AGREED_DICE, VolumeLabels
from nextslice.labels.labels import LabelView
from nextslice.labels.service import AnnotationService, Sender
from nextslice.labels.sign_off import SignOff
from nextslice.study.history import Saved, saved
from nextslice.study.parts import Parts

LISTED = 48
REASON = "A second reading. You are not shown the first answer, and yours does not replace it."


class Agreement(BaseModel, frozen=True):
    """Dice between first and second readings of one class, over the pixels of all their slices."""

    class_name: str
    first_reader: str | None
    second_reader: str | None
    """Both are None in the row for all readers."""
    slices: int
    """Those on which either drew the class."""
    dice: float


class Difference(BaseModel, frozen=True):
    """A slice whose two readings differ."""

    volume: str
    title: str
    key: str
    slice: int
    is_frame: bool
    dice: float
    first_reader: str
    second_reader: str
    version: int
    """Of the second reading."""
    base: int
    """Of the label."""
    reviewer: str | None = None
    choice: Literal["first", "second"] | None = None
    comment: str | None = None
    settled: datetime | None = None


class Readings(BaseModel, frozen=True):
    """The reply of `GET /nextslice/agreement`."""

    share: float
    of: str
    agreed_dice: float
    read_slices: int
    waiting_slices: int
    agreement: list[Agreement]
    differences: int
    open: list[Difference]
    """The worst first."""
    settled: list[Difference]
    """The latest first."""


class SecondReadings:
    """A hash decides which slices or cases are read twice, so nobody chooses them, and a restart changes nothing."""

    def __init__(self, parts: Parts, annotations: AnnotationService) -> None:
        self._parts, self._annotations, self._settings = parts, annotations, parts.setup.settings
        self._leasing = threading.Lock()
        self._have_just_read: set[str] = set()

    def next(self, holder: str, *, takes_turns: bool) -> Assignment | None:
        """Lease a slice that this person has had no part in. With `takes_turns`, never two in a row."""
        store = self._parts.store
        with self._leasing:
            if takes_turns and holder in self._have_just_read:
                self._have_just_read.remove(holder)
                return None
            live = store.assignments.live() if self._settings.second_reading else ()
            leased = {at for each in live if each.strategy == SECOND_READING for at in each.slice_ids}
            for at, known in self._waiting(store.labels.now()):
                if at not in leased and holder.casefold() not in _have_seen(known, at.slice):
                    self._have_just_read.add(holder)
                    return self._parts.assign(store.case(at.key), [at.slice], SECOND_READING, REASON, holder)
        return None

    def settle(
        self, ref: ImageRef, index: int, choice: Literal["first", "second"], comment: str, sender: Sender, *, base: int
    ) -> Saved:
        labels = self._parts.store.labels
        with self._annotations.lock:
            event = self._annotations.repeated(ref, sender) or SignOff(labels, self._annotations).settle(
                ref, index, choice, comment, sender, base=base
            )
        return saved(event, ref, labels.index.of(ref.volume.key))

    def summary(self) -> Readings:
        labels, by_key = self._parts.store.labels.now(), self._parts.store.dataset.by_key
        present = {key: known for key, known in labels.index.volumes.items() if key in by_key and known.readings}
        differences = [
            self._difference(key, known, index)
            for key, known in present.items()
            for index in (*known.differences, *known.reviews.keys() & known.readings.keys())
        ]
        unsettled = sorted((each for each in differences if not each.settled), key=lambda each: each.dice)
        return Readings(
            share=self._settings.second_reading,
            of=self._settings.second_reading_of,
            agreed_dice=AGREED_DICE,
            read_slices=sum(len(known.readings) for known in present.values()),
            waiting_slices=sum(1 for _ in self._waiting(labels)),
            agreement=_agreement(labels, list(present.values())),
            differences=len(unsettled),
            open=unsettled[:LISTED],
            settled=sorted((e for e in differences if e.settled), key=lambda e: str(e.settled), reverse=True)[:LISTED],
        )

    def _waiting(self, labels: LabelView) -> Iterator[tuple[SliceId, VolumeLabels]]:
        share, by_key = self._settings.second_reading, self._parts.store.dataset.by_key
        for key, known in labels.index.volumes.items() if share else ():
            if self._settings.second_reading_of == "cases":
                chosen = sorted(known.confirmed) if known.signed(labels.classes) and _lot(key) < share else []
            else:  # most slices that were only signed for are empty
                chosen = [i for i in sorted(known.confirmed.keys() - known.only_accepted) if _lot(f"{key} {i}") < share]
            for index in chosen if key in by_key else ():
                if index not in known.readings and labels.is_whole(known.confirmed[index], index):
                    yield SliceId(key, index), known

    def _difference(self, key: str, known: VolumeLabels, index: int) -> Difference:
        case, reading, review = self._parts.store.case(key), known.readings[index], known.reviews.get(index)
        return Difference(
            volume=case.name,
            title=case.display.title,
            key=key,
            slice=index,
            is_frame=case.volume.slices == 1,
            dice=reading.dice,
            first_reader=reading.first_reader,
            second_reader=reading.author,
            version=reading.id,
            base=known.confirmed[index][-1].id,
            reviewer=review.author if review else None,
            choice=review.choice if review else None,
            comment=review.comment if review else None,
            settled=review.time if review else None,
        )


def _lot(name: str) -> float:
    return int.from_bytes(hashlib.sha256(f"second reading {name}".encode()).digest()[:4]) / 2**32


def _have_seen(known: VolumeLabels, index: int) -> set[str]:
    """Return the people who have answered for a slice, or signed its case."""
    events = (event for event in known.mask_events if event.is_whole or index in (*event.confirmed, *event.flagged))
    return {event.author.casefold() for event in events}


def _agreement(labels: LabelView, volumes: list[VolumeLabels]) -> list[Agreement]:
    sums: dict[tuple[int, str, str], Overlap] = defaultdict(Overlap)
    slices = Counter[tuple[int, str, str]]()
    for reading in (each for known in volumes for each in known.readings.values()):
        for key, overlap in reading.overlaps.items():
            number = labels.classes.numbers[key]
            for row in ((number, "", ""), (number, reading.first_reader, reading.author)):
                sums[row] += overlap
                slices[row] += 1
    return [
        Agreement(
            class_name=labels.classes.names[row[0] - 1],
            first_reader=row[1] or None,
            second_reader=row[2] or None,
            slices=slices[row],
            dice=sums[row].dice or 0,
        )
        for row in sorted(sums)
    ]
