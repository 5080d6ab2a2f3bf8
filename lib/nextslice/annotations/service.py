"""Where masks go out to annotators and come back."""

import threading
import time
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Literal

import numpy as np

from nextslice.annotations.events import Version
from nextslice.annotations.index import SliceHistory, VolumeLabels
from nextslice.annotations.served import ServedMask
from nextslice.annotations.slice_hashes import SliceHash, SliceHashes, restricted, slice_hash, slice_hashes
from nextslice.annotations.store import ImageRef, Store
from nextslice.annotations.submissions import SliceDecisions, SubmissionContext, resolve_submission
from nextslice.arrays import Mask
from nextslice.dataset.cases import Volume
from nextslice.errors import ConflictError, UserError
from nextslice.images.masks import Drawing, name_key
from nextslice.images.slicing import planes

Slices = Collection[int] | Literal["all"] | None


@dataclass(frozen=True)
class SubmitResult:
    version: Version
    missed: list[int]
    """If not empty, the annotator probably took the wrong slice, and nothing was confirmed."""


class AnnotationService:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._labels = store.labels
        self._one_at_a_time = threading.Lock()
        self._marks: dict[tuple[int, ...], SliceHash] = {}
        self._last_id = max(store.labels.label_index.latest, store.labels.files.highest_id())

    def final(self, volume: Volume) -> Mask:
        return self._labels.final(volume)

    def show(self, volume: Volume, prediction: Mask | None, *, overlay: bool = True) -> Mask:
        """A prediction with people's work laid over it. It is remembered as sent."""
        classes = self._labels.classes
        mask = np.zeros(volume.layout.grid.shape, np.uint8, order="F") if prediction is None else prediction.copy("K")
        painted = self._labels.overlay(mask, volume, drafts=True) if overlay else set()
        sent = ServedMask(
            predicted=None if prediction is None else slice_hashes(prediction, volume.axis, classes),
            overlaid={index: slice_hash(planes(mask, volume.axis)[index], classes) for index in sorted(painted)},
        )
        self._store.sent.add(volume.key, sent)
        return mask

    def submit(self, ref: ImageRef, drawing: Drawing, *, slices: Slices = None, author: str) -> SubmitResult:
        listed = None if slices is None else _listed(ref, slices)
        upload = slice_hashes(drawing.mask, ref.volume.axis, self._labels.classes)

        with self._one_at_a_time:
            known = self._labels.label_index.of(ref.volume.key)
            context = self._context(ref, known, upload, listed, drawing.classes)
            decisions = resolve_submission(context)
            values = {value for value, name in enumerate(self._labels.classes, 1) if name in drawing.classes}
            unchanged = [
                index
                for index in decisions.confirmed
                if context.confirmed.get(index) == upload.get(index, {})
                and values <= self._labels.answered(known.confirmed[index])
            ]
            return SubmitResult(self._keep(ref, drawing, decisions, author, unchanged=unchanged), decisions.missed)

    def import_mask(self, ref: ImageRef, drawing: Drawing, slices: Collection[int], *, sha256: str) -> Version | None:
        """Import a finished mask. It answers for `slices`, but for those that someone confirmed here."""
        with self._one_at_a_time:
            confirmed = self._labels.label_index.of(ref.volume.key).confirmed
            own = {index for index, layers in confirmed.items() if any(not v.imported_sha256 for v in layers)}
            decisions = SliceDecisions({index: "imported" for index in slices if index not in own}, [], [])
            return (
                self._keep(ref, drawing, decisions, "import", imported_sha256=sha256) if decisions.confirmed else None
            )

    def restore(self, ref: ImageRef, number: int, *, slices: Slices = None, author: str) -> Version:
        """Confirm an earlier upload's slices again, as a new version. By default, those that it answered for."""
        with self._one_at_a_time:
            old = self._labels.label_index.of(ref.volume.key).version(number)
            if not (chosen := [*old.confirmed, *old.flagged] if slices is None else _listed(ref, slices)):
                raise UserError(f"Version {number} confirmed no slice. Name those to take from it in `slices`.")
            if not (answered := set(map(name_key, old.answered))):
                raise UserError(f"Version {number} skips a slice or discards a draft, and holds no label.")
            drawing = Drawing(
                self._labels.whole(old), tuple(c for c in self._labels.classes if name_key(c) in answered)
            )
            decisions = SliceDecisions(dict.fromkeys(sorted(chosen), "restored"), [], [])
            return self._keep(replace(ref, request=None), drawing, decisions, author, restored_from=number)

    def skip(self, ref: ImageRef, index: int, *, author: str) -> Version:
        """Never ask for this slice again. Confirming it undoes that."""
        with self._one_at_a_time:
            ref.check_slice(index)
            if index in self._labels.label_index.of(ref.volume.key).confirmed:
                raise ConflictError(f"Slice {index} of {ref.name} has a label, so it cannot be skipped.")
            return self._keep(ref, _nothing(ref), SliceDecisions({}, [], []), author, skipped=(index,))

    def resolve_draft(self, ref: ImageRef, index: int, number: int, *, accept: bool, author: str) -> Version:
        """`number` is the version whose draft was looked at. A discarded draft stays in that version's file."""
        with self._one_at_a_time:
            volume, ref = ref.volume, replace(ref, request=None)
            layers = self._labels.label_index.of(volume.key).drafts.get(index)
            if not layers or layers[-1].id != number:
                raise ConflictError(f"The draft on slice {index} of {ref.name} has changed or been settled since.")
            if not accept:
                return self._keep(ref, _nothing(ref), SliceDecisions({}, [], []), author, discarded=(index,))
            mask, values = _nothing(ref).mask, sorted(self._labels.answered(layers))
            self._labels.paint(planes(mask, volume.axis)[index], index, layers)
            drawing = Drawing(mask, tuple(self._labels.classes[value - 1] for value in values))
            return self._keep(ref, drawing, SliceDecisions({index: "restored"}, [], []), author, restored_from=number)

    def _context(
        self,
        ref: ImageRef,
        known: VolumeLabels,
        upload: SliceHashes,
        listed: Collection[int] | None,
        classes: Collection[str],
    ) -> SubmissionContext:
        def marks(slices: dict[int, SliceHistory]) -> SliceHashes:
            return restricted({i: self._mark(ref.volume, i, layers) for i, layers in slices.items()}, classes)

        request = ref.request
        own = [version for version in known.versions if request and version.request == request.id]
        overtaken: set[int] = set()
        if request and request.expires <= time.time():
            others = [v for v in known.versions if v.id > request.after_version and v.request != request.id]
            overtaken = {index for version in others for index in version.confirmed.keys() & request.slices}
        return SubmissionContext(
            upload=upload,
            listed=listed,
            requested=request.slices if request else None,
            answered_before=bool(request and set(request.slices) <= {i for version in own for i in version.confirmed}),
            overtaken=overtaken,
            sent=[
                ServedMask(
                    predicted=None if sent.predicted is None else restricted(sent.predicted, classes),
                    overlaid=restricted(sent.overlaid, classes),
                )
                for sent in self._store.sent.of(ref.volume.key)
            ],
            confirmed=marks(known.confirmed),
            drafts=marks(known.drafts),
            own_drafts=[index for index, layers in known.drafts.items() if layers[-1] in own],
        )

    def _mark(self, volume: Volume, index: int, layers: SliceHistory) -> SliceHash:
        """Remembered, so that a submit does not get slower as its volume fills with labels."""
        key = (index, *(version.id for version in layers))
        if key not in self._marks:
            self._marks[key] = slice_hash(self._labels.plane(volume, index, layers), self._labels.classes)
        return self._marks[key]

    def _keep(
        self,
        ref: ImageRef,
        drawing: Drawing,
        decisions: SliceDecisions,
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
            name=ref.name,
            volume=ref.volume,
            side=self._store.split.side_for(ref.volume.key),
            request=ref.request.id if ref.request else None,
            imported_sha256=imported_sha256,
            restored_from=restored_from,
            classes=self._labels.classes,
            answered=drawing.classes,
            confirmed=decisions.confirmed,
            unchanged=tuple(unchanged),
            drafts=tuple(decisions.drafts),
            flagged=tuple(decisions.flagged),
            skipped=skipped,
            discarded=discarded,
        )
        return self._labels.add(version, drawing.mask)


def _nothing(ref: ImageRef) -> Drawing:
    return Drawing(np.zeros(ref.volume.layout.grid.shape, np.uint8, order="F"), ())


def _listed(ref: ImageRef, slices: Collection[int] | Literal["all"]) -> Collection[int]:
    count = ref.volume.slices
    listed = range(count) if isinstance(slices, str) else slices
    if outside := [index for index in listed if not 0 <= index < count]:
        raise UserError(f"slices names {outside[0]}, but the slices of {ref.name} are 0 to {count - 1}")
    return listed
