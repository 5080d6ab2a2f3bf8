"""Serving whole volumes to viewers and scripts, and saving the whole volumes that they send back."""

import time
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cache
from typing import Literal

import numpy as np

from nextslice.arrays import Mask
from nextslice.errors import UserError
from nextslice.images.masks.reading import Drawing
from nextslice.images.slicing import planes
from nextslice.labels.classes import ClassList
from nextslice.labels.events import Event, MaskEvent
from nextslice.labels.image_ref import ImageRef
from nextslice.labels.index import SliceHistory
from nextslice.labels.labels import LabelView
from nextslice.labels.service import Annotation, AnnotationService, Sender, SliceAnswer
from nextslice.labels.sign_off import SignOff
from nextslice.labels.slice_hashes import SliceHash, restricted, slice_hash, slice_hashes
from nextslice.labels.store import Store
from nextslice.labels.uploads.served import ServedMask
from nextslice.labels.uploads.submissions import SubmissionContext, resolve_submission

Slices = Collection[int] | Literal["all"] | None


@dataclass(frozen=True)
class UploadOptions:
    """What a client says about its upload.

    Args:
        slices: Those that it answers for. Without them, the request or the mask itself decides.
        base: The labels' version that it was shown. Without it, and without `slices`, that is what it was last sent.
        client: Its login or `client_id`, by which the masks that it was sent are found.
        is_viewer: Whether a person is looking at a viewer, where an error is the only way to tell them anything.
        signs: Whether it signs the case, as an upload for a request to sign always does.
    """

    slices: Slices = None
    base: int | None = None
    client: str | None = None
    is_viewer: bool = False
    signs: bool = False


@dataclass(frozen=True)
class SubmitResult:
    """What became of an upload. If `missed` or `unseen` lists slices, nothing was confirmed."""

    event: Event
    missed: list[int] = field(default_factory=list)
    """Requested slices that came back untouched while another was drawn on."""
    unseen: list[int] = field(default_factory=list)
    """Requested slices that came back blank from a viewer that never fetched their mask."""
    unsigned: str | None = None
    """Why it did not sign the case, if it was meant to."""


class Uploads:
    """Remembers each whole mask that it serves, so that it can tell what an upload has changed."""

    def __init__(self, store: Store, annotations: AnnotationService) -> None:
        self._store, self._annotations = store, annotations

    def show(
        self, ref: ImageRef, labels: LabelView, prediction: Mask | None, *, client: str | None, overlay: bool = True
    ) -> Mask:
        """Lay confirmed slices and drafts over a prediction, in place, and return it. Without `overlay` it stays."""
        volume, ids = ref.volume, labels.classes.ids
        mask = np.zeros(volume.layout.grid.shape, np.uint8, order="F") if prediction is None else prediction
        predicted = None if prediction is None else slice_hashes(prediction, volume.axis, ids)
        stack, known, overlaid = planes(mask, volume.axis), labels.index.of(volume.key), {}
        for index in sorted(known.confirmed.keys() | known.drafts.keys()) if overlay else ():
            stack[index] = shown = labels.shown(volume, index, stack[index])
            overlaid[index] = slice_hash(np.asarray(shown), ids)
        self._remember(ref, labels, ServedMask(predicted=predicted, overlaid=overlaid), client, has_labels=overlay)
        return mask

    def final(self, ref: ImageRef, labels: LabelView, *, client: str | None) -> Mask:
        """Return the confirmed slices, with 0 elsewhere."""
        mask = labels.final(ref.volume)
        served = ServedMask(predicted=None, overlaid=slice_hashes(mask, ref.volume.axis, labels.classes.ids))
        self._remember(ref, labels, served, client, has_labels=True)
        return mask

    def submit(
        self, ref: ImageRef, drawing: Drawing, classes: ClassList, sender: Sender, options: UploadOptions
    ) -> SubmitResult:
        """Store an upload. `classes` are those that it was read with."""
        listed, assignment = listed_slices(ref, options.slices), ref.assignment
        upload, ids = slice_hashes(drawing.mask, ref.volume.axis, classes.ids), answered_ids(drawing.classes, classes)

        if options.signs or (ref.is_for_signing and listed is None):
            return self._sign(ref, drawing, classes, sender, options)

        def is_own(event: MaskEvent) -> bool:
            return event.request == assignment.id if assignment else event.author == sender.author

        with self._annotations.lock:
            if repeated := self._annotations.repeated(ref, sender):
                return SubmitResult(repeated)
            labels = self._store.labels.now()
            context = self._context(ref, labels, upload, listed, ids, options.client)
            decisions = resolve_submission(context)
            answered, unseen = decisions.answered, []
            if options.is_viewer and assignment and listed is None and not upload.keys() & answered.keys():
                was_fetched = any(served.request == assignment.id for served in context.served)
                if not (was_fetched or any(map(is_own, labels.index.of(ref.volume.key).mask_events))):
                    answered, unseen = {}, sorted(answered)

            base = options.base
            if base is None and listed is None:
                base = decisions.source.version if decisions.source else 0
            # A script that lists its slices replaces them outright, unless it is late for a request.
            late = assignment.slices if assignment and base is None and assignment.expires <= time.time() else ()
            answers = {
                index: SliceAnswer(origin, assignment.after_version if assignment and index in late else base)
                for index, origin in answered.items()
            }
            stack = planes(drawing.mask, ref.volume.axis)
            pixels = {index: stack[index] for index in {*upload, *answers, *decisions.drafts}}
            annotation = Annotation(pixels, classes.ids, ids, answers, decisions.drafts, is_whole=True)
            event = self._annotations.save(ref, annotation, sender, is_own=is_own if options.base is None else None)
            return SubmitResult(event, decisions.missed, unseen)

    def _sign(
        self, ref: ImageRef, drawing: Drawing, classes: ClassList, sender: Sender, options: UploadOptions
    ) -> SubmitResult:
        """Sign an upload. If its author has not seen how the case stands, their changes are kept as drafts."""
        if lacking := [name for name in classes.names if name not in drawing.classes]:
            raise UserError(
                f"it has no segment {lacking[0]}, and a signature is for every class; add it, even if empty"
            )
        upload, stack = slice_hashes(drawing.mask, ref.volume.axis, classes.ids), planes(drawing.mask, ref.volume.axis)
        with self._annotations.lock:
            if repeated := self._annotations.repeated(ref, sender):
                return SubmitResult(repeated)
            labels, every = self._store.labels.now(classes), range(ref.volume.slices)
            context = self._context(ref, labels, upload, every, classes.numbers, options.client)
            decisions, known = resolve_submission(context), labels.index.of(ref.volume.key)
            base = options.base if options.base is not None else decisions.source.version if decisions.source else 0
            newer = {i for event in known.since(base) for i in event.confirmed.keys() - event.unchanged}
            if signature := known.signed(classes):
                why = f"{signature.author} has signed it already"
            elif options.is_viewer and not decisions.source:
                why = "its mask was never loaded. Press Run, check every slice, and submit again"
            elif clashes := sorted(index for index in newer if upload.get(index, {}) != context.confirmed(index)):
                why = f"slice {clashes[0]} has a label that you have not been shown. Load the mask again"
            else:
                signer = SignOff(self._store.labels, self._annotations)
                origins = {index: origin for index, origin in decisions.answered.items() if origin != "accepted"}
                return SubmitResult(signer.sign(ref, labels, drawing.mask, origins, sender))
            start = decisions.source.shown if decisions.source else {}
            drafts = [i for i in every if upload.get(i, {}) not in (start.get(i, {}), context.confirmed(i))]
            pixels = {index: stack[index] for index in {*upload, *drafts}}
            annotation = Annotation(pixels, classes.ids, classes.numbers.keys(), drafts=drafts, is_whole=True)
            return SubmitResult(self._annotations.save(ref, annotation, sender), unsigned=why)

    def _remember(
        self, ref: ImageRef, labels: LabelView, served: ServedMask, client: str | None, *, has_labels: bool
    ) -> None:
        events = labels.index.of(ref.volume.key).events
        about = {
            "version": events[-1].id if events and has_labels else 0,
            "request": ref.assignment.id if ref.assignment else None,
            "client": client,
            "merges": labels.classes.merges,
        }
        self._store.served.add(ref.volume.key, served.model_copy(update=about))

    def _context(
        self,
        ref: ImageRef,
        labels: LabelView,
        upload: dict[int, SliceHash],
        listed: Collection[int] | None,
        ids: Collection[str],
        client: str | None,
    ) -> SubmissionContext:
        key, assignment = ref.volume.key, ref.assignment
        known, latest = labels.index.of(key), self._store.served.latest(key)
        own = [event for event in known.mask_events if assignment and event.request == assignment.id]
        # Every 3D Slicer has the same client_id, so a mask that was fetched for a request belongs to that alone.
        served = [one for one in latest if assignment and one.request == assignment.id] or [
            one for one in latest if one.client in (None, client) and not one.request
        ]
        is_every_class = set(labels.classes.ids) <= set(ids)

        def hashed(history: SliceHistory | None, index: int) -> SliceHash | None:
            return restricted(slice_hash(labels.label(history, index), labels.classes.ids), ids) if history else None

        return SubmissionContext(
            upload=upload,
            listed=listed,
            requested=assignment.slices if assignment else None,
            answered_before=bool(assignment and set(assignment.slices) <= {i for e in own for i in e.confirmed}),
            served=served if is_every_class else [one.for_classes(ids) for one in served],
            was_sent=lambda index, hashes: self._store.served.has_sent(key, index, hashes, ids),
            confirmed=cache(lambda index: hashed(known.confirmed.get(index), index)),
            draft=lambda index: hashed(known.drafts.get(index), index),
            own_drafts=[index for index, history in known.drafts.items() if history[-1].id in {e.id for e in own}],
            merges=labels.classes.merges,
        )


def answered_ids(names: Collection[str], classes: ClassList) -> set[str]:
    """Return the ids of the classes with these names, with those that were merged into them."""
    return {key for each in classes.classes if each.name in names for key in each.ids}


def listed_slices(ref: ImageRef, slices: Slices) -> Collection[int] | None:
    """Check a client's `slices` against the volume."""
    count = ref.volume.slices
    listed = range(count) if isinstance(slices, str) else slices
    if outside := [index for index in listed or () if not 0 <= index < count]:
        raise UserError(f"slices names {outside[0]}, but the slices of {ref.name} are 0 to {count - 1}")
    return listed
