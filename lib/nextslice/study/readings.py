"""Second readings: which slices wait for one, how well they agree, and settling those that differ."""

import hashlib
from collections.abc import Iterator
from datetime import datetime
from functools import cache
from typing import Literal

from pydantic import BaseModel

from nextslice.dataset.cases import SliceId
from nextslice.dataset.settings import Settings
from nextslice.labels.agreement import Agreement, agreement_of, overlaps
from nextslice.labels.events import Restore, lowest_dice
from nextslice.labels.image_ref import ImageRef
from nextslice.labels.index import AGREED_DICE, VolumeLabels
from nextslice.labels.labels import LabelView
from nextslice.labels.service import AnnotationService, Sender
from nextslice.labels.sign_off import SignOff
from nextslice.labels.store import Store
from nextslice.labels.supervision import SliceHistory, supervision
from nextslice.study.saved import Saved, saved

LISTED = 48


class Difference(BaseModel, frozen=True):
    """A slice whose second reading differed, beside its label: as that is now, or as it was when a reviewer chose."""

    volume: str
    title: str
    key: str
    slice: int
    is_frame: bool
    dice: float
    first_reader: str
    second_reader: str
    version: int
    """The version that holds the second reading."""
    base: int
    """The version of the label that `dice` and `first_reader` describe."""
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

    def __init__(self, store: Store, service: AnnotationService, settings: Settings) -> None:
        self._store = store
        self._service = service
        self._settings = settings

    def blind_for(self, name: str) -> Iterator[SliceId]:
        """Yield the slices that wait for a second reading, and that this person has neither worked on nor seen."""
        labels = self._store.labels.now()
        seen = cache(lambda key: self._store.sightings.seen(name, key))
        for at in self._waiting(labels):
            if at.slice not in seen(at.key) and name.casefold() not in _authors(labels.index.of(at.key), at.slice):
                yield at

    def settle(
        self, ref: ImageRef, index: int, choice: Literal["first", "second"], comment: str, sender: Sender, *, base: int
    ) -> Saved:
        labels = self._store.labels
        sign_off = SignOff(labels, self._service)
        event = self._service.once(ref, sender, lambda: sign_off.settle(ref, index, choice, comment, sender, base=base))
        return saved(event, ref, labels.index.of(ref.volume.key))

    def summary(self) -> Readings:
        labels = self._store.labels.now()
        by_key = self._store.dataset.by_key
        present = {key: known for key, known in labels.index.volumes.items() if key in by_key and known.readings}
        unsettled = sorted(
            (reading.dice, SliceId(key, index))
            for key, known in present.items()
            for index, reading in known.differences.items()
        )
        settled = sorted(
            (known.reviews[index].id, SliceId(key, index))
            for key, known in present.items()
            for index in known.reviews.keys() & known.readings.keys()
        )
        return Readings(
            share=self._settings.second_reading,
            of=self._settings.second_reading_of,
            agreed_dice=AGREED_DICE,
            read_slices=sum(len(known.readings) for known in present.values()),
            waiting_slices=sum(1 for _ in self._waiting(labels)),
            agreement=agreement_of(labels, list(present.values())),
            differences=len(unsettled),
            open=sorted((self._difference(labels, at) for _, at in unsettled[:LISTED]), key=lambda each: each.dice),
            settled=[self._difference(labels, at) for _, at in reversed(settled[-LISTED:])],
        )

    def _waiting(self, labels: LabelView) -> Iterator[SliceId]:
        if not self._settings.second_reading:
            return
        for key, known in labels.index.volumes.items():
            if key not in self._store.dataset.by_key:
                continue
            for index in self._chosen(key, known, labels):
                if index not in known.readings and labels.is_whole(known.confirmed[index], index):
                    yield SliceId(key, index)

    def _chosen(self, key: str, known: VolumeLabels, labels: LabelView) -> list[int]:
        share = self._settings.second_reading
        if self._settings.second_reading_of == "cases":
            return sorted(known.confirmed) if known.signed(labels.classes) and _lot(key) < share else []
        # Most slices that were only signed for are empty, and nobody vouches for a rough label's edge.
        worth = ((index, known.supervision(index)) for index in sorted(known.confirmed))
        return [index for index, each in worth if each.answers and each.is_exact and _lot(f"{key} {index}") < share]

    def _difference(self, labels: LabelView, at: SliceId) -> Difference:
        case = self._store.case(at.key)
        known = labels.index.of(at.key)
        reading = known.readings[at.slice]
        review = known.reviews.get(at.slice)
        history = _label_before(review.id, reading.id, known, at.slice) if review else known.confirmed[at.slice]
        first = labels.label(history, at.slice)
        second = labels.label((reading,), at.slice)
        found = overlaps(first, second, reading.entries[at.slice].region, reading.answered, labels.classes)
        return Difference(
            volume=case.name,
            title=case.display.title,
            key=at.key,
            slice=at.slice,
            is_frame=case.volume.slices == 1,
            dice=lowest_dice(found.values()),
            first_reader=supervision(history, at.slice, is_test_case=known.is_test_case).author,
            second_reader=reading.author,
            version=reading.id,
            base=history[-1].id,
            reviewer=review.author if review else None,
            choice=review.choice if review else None,
            comment=review.comment if review else None,
            settled=review.time if review else None,
        )


def _label_before(review: int, reading: int, known: VolumeLabels, index: int) -> SliceHistory:
    """Return the label that a reviewer looked at. Taking the second reading restores that just before the review."""
    history = known.history_at(index, review)
    last = history[-1]
    was_taken = known.reviews[index].choice == "second" and isinstance(last, Restore) and last.restored_from == reading
    return known.history_at(index, last.id - 1) if was_taken else history


def _lot(name: str) -> float:
    return int.from_bytes(hashlib.sha256(f"second reading {name}".encode()).digest()[:4]) / 2**32


def _authors(known: VolumeLabels, index: int) -> set[str]:
    """Return the people who have answered for a slice, or signed its case."""
    events = (event for event in known.mask_events if event.is_whole or index in event.entries)
    return {event.author.casefold() for event in events}
