"""Saving the whole volumes that viewers and scripts upload."""

import time
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Literal

from nextslice.errors import UserError
from nextslice.images.masks.drawing import Drawing
from nextslice.images.slicing import planes
from nextslice.labels.classes import ClassList
from nextslice.labels.deciding import Annotation, SliceAnswer
from nextslice.labels.events import Event, MaskEvent
from nextslice.labels.image_ref import ImageRef
from nextslice.labels.labels import LabelView
from nextslice.labels.service import AnnotationService, Sender
from nextslice.labels.sign_off import SignOff
from nextslice.labels.slice_hashes import SliceHash, SliceHashes, restricted, slice_hash, slice_hashes
from nextslice.labels.store import Store
from nextslice.labels.supervision import SliceHistory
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
        is_rough: Whether its labels are rough. Otherwise only those are that a box has made, and nobody has edited.
    """

    slices: Slices = None
    base: int | None = None
    client: str | None = None
    is_viewer: bool = False
    signs: bool = False
    is_rough: bool = False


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


@dataclass(frozen=True)
class _Upload:
    ref: ImageRef
    drawing: Drawing
    classes: ClassList
    sender: Sender
    options: UploadOptions
    hashes: SliceHashes

    def annotation(self, answered: Collection[str], answers: dict[int, SliceAnswer], drafts: list[int]) -> Annotation:
        """Return the whole upload, with what some of its slices are."""
        answers = answers | dict.fromkeys(drafts, SliceAnswer(is_draft=True))
        stack = planes(self.drawing.mask, self.ref.volume.axis)
        pixels = {index: stack[index] for index in {*self.hashes, *answers}}
        return Annotation(pixels, self.classes.ids, answered, answers, is_whole=True)


class Uploads:
    """Compares each upload with the masks that were served, to tell what its author has changed."""

    def __init__(self, store: Store, service: AnnotationService) -> None:
        self._store = store
        self._service = service

    def submit(
        self, ref: ImageRef, drawing: Drawing, classes: ClassList, sender: Sender, options: UploadOptions
    ) -> SubmitResult:
        """Store an upload. `classes` are those that it was read with."""
        listed = listed_slices(ref, options.slices)
        upload = _Upload(
            ref, drawing, classes, sender, options, slice_hashes(drawing.mask, ref.volume.axis, classes.ids)
        )
        signs = options.signs or (ref.is_for_signing and listed is None)
        result = self._service.once(ref, sender, lambda: self._sign(upload) if signs else self._answer(upload, listed))
        return result if isinstance(result, SubmitResult) else SubmitResult(result)

    def _answer(self, upload: _Upload, listed: Collection[int] | None) -> SubmitResult:
        ref = upload.ref
        assignment = ref.assignment
        options = upload.options
        labels = self._store.labels.now()
        ids = answered_ids(upload.drawing.classes, upload.classes)
        context = self._context(ref, labels, upload.hashes, listed, ids, options.client)
        decisions = resolve_submission(context)

        def is_own(event: MaskEvent) -> bool:
            return event.request == assignment.id if assignment else event.author == upload.sender.author

        answered = decisions.answered
        unseen = []
        if options.is_viewer and assignment and listed is None and not upload.hashes.keys() & answered.keys():
            was_fetched = any(served.request == assignment.id for served in context.served)
            if not (was_fetched or any(map(is_own, labels.index.of(ref.volume.key).mask_events))):
                unseen = sorted(answered)
                answered = {}

        base = options.base
        if base is None and listed is None:
            base = decisions.source.version if decisions.source else 0
        answers = {
            index: SliceAnswer(origin, base, is_rough=self._is_rough(upload, index))
            for index, origin in answered.items()
        }
        # A script that lists its slices replaces them outright, unless it is late for a request.
        if assignment and base is None and assignment.expires <= time.time():
            for index in answers.keys() & assignment.slices:
                answers[index] = replace(answers[index], base=assignment.after_version)
        annotation = upload.annotation(ids, answers, decisions.drafts)
        event = self._service.save(ref, annotation, upload.sender, is_own=is_own if options.base is None else None)
        return SubmitResult(event, decisions.missed, unseen)

    def _is_rough(self, upload: _Upload, index: int) -> bool:
        hashes = upload.hashes.get(index, {})
        return upload.options.is_rough or self._store.served.is_boxed(upload.ref.volume.key, index, hashes)

    def _sign(self, upload: _Upload) -> SubmitResult:
        """Sign an upload. If its author has not seen how the case stands, their changes are kept as drafts."""
        ref = upload.ref
        classes = upload.classes
        if lacking := [name for name in classes.names if name not in upload.drawing.classes]:
            raise UserError(
                f"it has no segment {lacking[0]}, and a signature is for every class; add it, even if empty"
            )
        labels = self._store.labels.now(classes)
        every = range(ref.volume.slices)
        context = self._context(ref, labels, upload.hashes, every, classes.numbers, upload.options.client)
        decisions = resolve_submission(context)
        source = decisions.source
        start = source.shown if source else {}
        changed = [index for index in every if upload.hashes.get(index, {}) != start.get(index, {})]
        if why := _why_unsigned(upload, labels, context, source):
            drafts = [index for index in changed if upload.hashes.get(index, {}) != context.confirmed(index)]
            annotation = upload.annotation(classes.numbers.keys(), {}, drafts)
            return SubmitResult(self._service.save(ref, annotation, upload.sender), unsigned=why)
        # Where nothing was suggested, every slice is its author's own word, the blank ones too.
        own = changed if source and source.predicted is not None else every
        edited = {index: SliceAnswer(decisions.answered[index]) for index in own}
        signer = SignOff(self._store.labels, self._service)
        return SubmitResult(signer.sign(ref, labels, upload.drawing.mask, edited, upload.sender))

    def _context(
        self,
        ref: ImageRef,
        labels: LabelView,
        upload: dict[int, SliceHash],
        listed: Collection[int] | None,
        ids: Collection[str],
        client: str | None,
    ) -> SubmissionContext:
        key = ref.volume.key
        assignment = ref.assignment
        known = labels.index.of(key)
        latest = self._store.served.latest(key)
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


def _why_unsigned(
    upload: _Upload, labels: LabelView, context: SubmissionContext, source: ServedMask | None
) -> str | None:
    known = labels.index.of(upload.ref.volume.key)
    if signature := known.signed(upload.classes):
        return f"{signature.author} has signed it already"
    if upload.options.is_viewer and not source:
        return "its mask was never loaded. Press Run, check every slice, and submit again"
    base = upload.options.base
    if base is None:
        base = source.version if source else 0
    newer = {index for event in known.since(base) for index in event.changed}
    if clashes := sorted(index for index in newer if upload.hashes.get(index, {}) != context.confirmed(index)):
        return f"slice {clashes[0]} has a label that you have not been shown. Load the mask again"
    return None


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
