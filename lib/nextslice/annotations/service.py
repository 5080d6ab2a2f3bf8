"""Where masks go out to annotators and come back."""

import threading
import time
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Literal

import numpy as np

from nextslice.annotations.events import Version
from nextslice.annotations.index import Layers, VolumeLabels
from nextslice.annotations.served import Sent
from nextslice.annotations.slice_hashes import Mark, Marks, mark_of, marks_of, restricted
from nextslice.annotations.store import Store, Subject
from nextslice.annotations.submissions import Evidence, Verdict, judge
from nextslice.arrays import Mask
from nextslice.dataset.cases import Volume
from nextslice.errors import ConflictError, UserError
from nextslice.images.masks import Drawing, name_key
from nextslice.images.slicing import planes

Slices = Collection[int] | Literal["all"] | None


@dataclass(frozen=True)
class Receipt:
    version: Version
    missed: list[int]
    """If not empty, the annotator probably took the wrong slice, and nothing was confirmed."""


class Desk:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._labels = store.labels
        self._one_at_a_time = threading.Lock()
        self._marks: dict[tuple[int, ...], Mark] = {}
        self._last_id = max(store.labels.ledger.latest, store.labels.files.highest_id())

    def final(self, volume: Volume) -> Mask:
        return self._labels.final(volume)

    def show(self, volume: Volume, prediction: Mask | None, *, overlay: bool = True) -> Mask:
        """A prediction with people's work laid over it. It is remembered as sent."""
        classes = self._labels.classes
        mask = np.zeros(volume.layout.grid.shape, np.uint8, order="F") if prediction is None else prediction.copy("K")
        painted = self._labels.overlay(mask, volume, drafts=True) if overlay else set()
        sent = Sent(
            predicted=None if prediction is None else marks_of(prediction, volume.axis, classes),
            overlaid={index: mark_of(planes(mask, volume.axis)[index], classes) for index in sorted(painted)},
        )
        self._store.sent.add(volume.key, sent)
        return mask

    def submit(self, subject: Subject, drawing: Drawing, *, slices: Slices = None, author: str) -> Receipt:
        listed = None if slices is None else _listed(subject, slices)
        upload = marks_of(drawing.mask, subject.volume.axis, self._labels.classes)

        with self._one_at_a_time:
            known = self._labels.ledger.of(subject.volume.key)
            evidence = self._evidence(subject, known, upload, listed, drawing.classes)
            verdict = judge(evidence)
            values = {value for value, name in enumerate(self._labels.classes, 1) if name in drawing.classes}
            unchanged = [
                index
                for index in verdict.confirmed
                if evidence.confirmed.get(index) == upload.get(index, {})
                and values <= self._labels.answered(known.confirmed[index])
            ]
            return Receipt(self._keep(subject, drawing, verdict, author, unchanged=unchanged), verdict.missed)

    def take_over(self, subject: Subject, drawing: Drawing, slices: Collection[int], *, sha256: str) -> Version | None:
        """Import a finished mask. It answers for `slices`, but for those that someone confirmed here."""
        with self._one_at_a_time:
            confirmed = self._labels.ledger.of(subject.volume.key).confirmed
            own = {index for index, layers in confirmed.items() if any(not v.imported_sha256 for v in layers)}
            verdict = Verdict({index: "imported" for index in slices if index not in own}, [], [])
            return (
                self._keep(subject, drawing, verdict, "import", imported_sha256=sha256) if verdict.confirmed else None
            )

    def restore(self, subject: Subject, number: int, *, slices: Slices = None, author: str) -> Version:
        """Confirm an earlier upload's slices again, as a new version. By default, those that it answered for."""
        with self._one_at_a_time:
            old = self._labels.ledger.of(subject.volume.key).version(number)
            if not (chosen := [*old.confirmed, *old.flagged] if slices is None else _listed(subject, slices)):
                raise UserError(f"Version {number} confirmed no slice. Name those to take from it in `slices`.")
            if not (answered := set(map(name_key, old.answered))):
                raise UserError(f"Version {number} skips a slice or discards a draft, and holds no label.")
            drawing = Drawing(
                self._labels.whole(old), tuple(c for c in self._labels.classes if name_key(c) in answered)
            )
            verdict = Verdict(dict.fromkeys(sorted(chosen), "restored"), [], [])
            return self._keep(replace(subject, request=None), drawing, verdict, author, restored_from=number)

    def skip(self, subject: Subject, index: int, *, author: str) -> Version:
        """Never ask for this slice again. Confirming it undoes that."""
        with self._one_at_a_time:
            subject.check_slice(index)
            if index in self._labels.ledger.of(subject.volume.key).confirmed:
                raise ConflictError(f"Slice {index} of {subject.name} has a label, so it cannot be skipped.")
            return self._keep(subject, _nothing(subject), Verdict({}, [], []), author, skipped=(index,))

    def settle_draft(self, subject: Subject, index: int, number: int, *, accept: bool, author: str) -> Version:
        """`number` is the version whose draft was looked at. A discarded draft stays in that version's file."""
        with self._one_at_a_time:
            volume, subject = subject.volume, replace(subject, request=None)
            layers = self._labels.ledger.of(volume.key).drafts.get(index)
            if not layers or layers[-1].id != number:
                raise ConflictError(f"The draft on slice {index} of {subject.name} has changed or been settled since.")
            if not accept:
                return self._keep(subject, _nothing(subject), Verdict({}, [], []), author, discarded=(index,))
            mask, values = _nothing(subject).mask, sorted(self._labels.answered(layers))
            self._labels.paint(planes(mask, volume.axis)[index], index, layers)
            drawing = Drawing(mask, tuple(self._labels.classes[value - 1] for value in values))
            return self._keep(subject, drawing, Verdict({index: "restored"}, [], []), author, restored_from=number)

    def _evidence(
        self,
        subject: Subject,
        known: VolumeLabels,
        upload: Marks,
        listed: Collection[int] | None,
        classes: Collection[str],
    ) -> Evidence:
        def marks(slices: dict[int, Layers]) -> Marks:
            return restricted({i: self._mark(subject.volume, i, layers) for i, layers in slices.items()}, classes)

        request = subject.request
        own = [version for version in known.versions if request and version.request == request.id]
        overtaken: set[int] = set()
        if request and request.expires <= time.time():
            others = [v for v in known.versions if v.id > request.after_version and v.request != request.id]
            overtaken = {index for version in others for index in version.confirmed.keys() & request.slices}
        return Evidence(
            upload=upload,
            listed=listed,
            requested=request.slices if request else None,
            answered_before=bool(request and set(request.slices) <= {i for version in own for i in version.confirmed}),
            overtaken=overtaken,
            sent=[
                Sent(
                    predicted=None if sent.predicted is None else restricted(sent.predicted, classes),
                    overlaid=restricted(sent.overlaid, classes),
                )
                for sent in self._store.sent.of(subject.volume.key)
            ],
            confirmed=marks(known.confirmed),
            drafts=marks(known.drafts),
            own_drafts=[index for index, layers in known.drafts.items() if layers[-1] in own],
        )

    def _mark(self, volume: Volume, index: int, layers: Layers) -> Mark:
        """Remembered, so that a submit does not get slower as its volume fills with labels."""
        key = (index, *(version.id for version in layers))
        if key not in self._marks:
            self._marks[key] = mark_of(self._labels.plane(volume, index, layers), self._labels.classes)
        return self._marks[key]

    def _keep(
        self,
        subject: Subject,
        drawing: Drawing,
        verdict: Verdict,
        author: str,
        *,
        unchanged: Collection[int] = (),
        imported_sha256: str | None = None,
        restored_from: int | None = None,
        skipped: tuple[int, ...] = (),
        discarded: tuple[int, ...] = (),
    ) -> Version:
        self._last_id += 1
        version = Version(
            id=self._last_id,
            time=datetime.now(UTC),
            author=author,
            name=subject.name,
            volume=subject.volume,
            side=self._store.split.side_for(subject.volume.key),
            request=subject.request.id if subject.request else None,
            imported_sha256=imported_sha256,
            restored_from=restored_from,
            classes=self._labels.classes,
            answered=drawing.classes,
            confirmed=verdict.confirmed,
            unchanged=tuple(unchanged),
            drafts=tuple(verdict.drafts),
            flagged=tuple(verdict.flagged),
            skipped=skipped,
            discarded=discarded,
        )
        return self._labels.add(version, drawing.mask)


def _nothing(subject: Subject) -> Drawing:
    return Drawing(np.zeros(subject.volume.layout.grid.shape, np.uint8, order="F"), ())


def _listed(subject: Subject, slices: Collection[int] | Literal["all"]) -> Collection[int]:
    count = subject.volume.slices
    listed = range(count) if isinstance(slices, str) else slices
    if outside := [index for index in listed if not 0 <= index < count]:
        raise UserError(f"slices names {outside[0]}, but the slices of {subject.name} are 0 to {count - 1}")
    return listed
