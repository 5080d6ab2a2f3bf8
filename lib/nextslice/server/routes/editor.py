"""The routes that serve our own editor, in the annotator and in OHIF. They may change with it."""

import gzip
import math
import time
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Form, Response, UploadFile
from pydantic import BaseModel

from nextslice.dataset.screen import stack
from nextslice.dataset.screen.pixels import Encoding, Window
from nextslice.errors import UserError
from nextslice.labels.assignments import Assignment
from nextslice.labels.image_ref import ImageRef
from nextslice.labels.index import VolumeLabels
from nextslice.labels.service import Annotation, SliceAnswer
from nextslice.server.auth.logins import User
from nextslice.server.auth.roles import ANNOTATOR, USER
from nextslice.server.page_params import (
    AnswerParams,
    Box,
    DiscardVersion,
    Lease,
    Next,
    Open,
    RestoreVersion,
    SkipSlice,
    TakeBack,
)
from nextslice.server.transfer import BINARY
from nextslice.study import Study
from nextslice.study.history import ClassView, Saved, SliceVersion, SliceVersions
from nextslice.study.pictures import pixels_of
from nextslice.study.study import Shown

Anyone = Annotated[User, USER]
Annotator = Annotated[User, ANNOTATOR]


class Sample(BaseModel, frozen=True):
    """All that is needed to show a request, or a volume."""

    id: str
    name: str
    title: str
    key: str
    classes: list[ClassView]
    classes_revision: int
    labels_version: int
    requested: tuple[int, ...]
    regions: dict[int, Box]
    """The part that is asked for, on each requested slice that is too crowded to be labelled whole."""
    reason: str | None
    strategy: str | None
    is_blind: bool
    """Whether it is a second reading. Its slice then counts as confirmed only once it has been read."""
    signed_by: str | None
    confirmed: list[int]
    drafts: list[int]
    conflicts: list[int]
    skipped: list[int]
    lease_seconds: float
    size: tuple[int, int, int]
    """Columns, rows and slices."""
    steps: list[list[float]]
    """From one column, row and slice to the next, in LPS millimetres."""
    origin: list[float]
    photograph: bool
    encoding: Encoding
    windows: list[Window]


class Leased(BaseModel, frozen=True):
    """A request's id. Without one, everything is either labelled or leased."""

    id: str | None = None
    done: bool = False
    retry_after_seconds: int | None = None
    yours: int = 0
    """How many of the leased requests the asker holds, and has not answered."""


class Renewed(BaseModel, frozen=True):
    """How long a lease now lasts."""

    lease_seconds: float


class Released(BaseModel, frozen=True):
    """How many leases were ended."""

    released: int


class PictureVersion(SliceVersion, frozen=True):
    """A slice's event, with its region in the picture's pixels."""

    region: Box | None = None  # type: ignore[assignment]


class History(SliceVersions, frozen=True):
    """A slice's events, the newest first."""

    versions: list[PictureVersion]  # type: ignore[assignment]


def router(study: Study) -> APIRouter:
    """Return the editor's routes: its leases, its pictures and its answers."""
    routes = APIRouter(prefix="/nextslice/api", dependencies=[USER])
    for group in (_leases, _pictures, _answers):
        routes.include_router(group(study))
    return routes


def _leases(study: Study) -> APIRouter:
    routes = APIRouter()

    @routes.post("/next")
    def next_slices(body: Next, user: Anyone) -> Leased:
        holder = body.author_for(user)
        answer = study.readings.next(holder, takes_turns=True) or study.next_sample(
            body.strategy, count=body.count, holder=holder
        )
        if not isinstance(answer, Assignment):
            answer = study.readings.next(holder, takes_turns=False) or answer
        if isinstance(answer, Assignment):
            return Leased(id=answer.id)
        if answer is None:
            return Leased(done=True)
        return Leased(retry_after_seconds=max(1, math.ceil(answer.retry_after_seconds)), yours=answer.own)

    @routes.post("/open")
    def open_slice(body: Open, user: Anyone) -> Leased:
        return Leased(id=study.open_slice(study.find(body.image), body.index, holder=body.author_for(user)).id)

    @routes.post("/renew")
    def renew(body: Lease) -> Renewed:
        return Renewed(lease_seconds=study.renew(study.find(body.image)))

    @routes.post("/release")
    def release(body: Lease) -> Released:
        study.release(ref := study.find(body.image))
        return Released(released=1 if ref.assignment else 0)

    @routes.post("/take-back")
    def take_back(body: TakeBack, user: Anyone) -> Released:
        return Released(released=study.take_back(body.author_for(user), body.keep))

    return routes


def _pictures(study: Study) -> APIRouter:
    routes = APIRouter()

    @routes.get("/sample")
    def sample(image: str) -> Sample:
        ref, classes = study.find(image), study.classes
        volume, assignment = ref.volume, ref.assignment
        case, labels_version = ref.on_disk(), study.labels_version
        pixels, labels = pixels_of(study, case), study.labels_of(volume.key)
        signature = labels.signed(classes)
        if ref.is_blind:
            labels = VolumeLabels(confirmed={index: (reading,) for index, reading in labels.readings.items()})
        parts = {index: study.requested_part(ref, index) for index in (assignment.slices if assignment else ())}
        *steps, origin = stack.to_lps(volume)[:3].T.tolist()
        return Sample(
            id=image,
            name=ref.name,
            title=case.display.title,
            key=volume.key,
            classes=[ClassView.of(each) for each in classes.classes],
            classes_revision=classes.revision,
            labels_version=labels_version,
            requested=assignment.slices if assignment else (),
            regions={index: stack.box_of(volume, part) for index, part in parts.items() if part},
            reason=assignment.reason if assignment else None,
            strategy=assignment.strategy if assignment else None,
            is_blind=ref.is_blind,
            signed_by=signature.author if signature and not ref.is_blind else None,
            confirmed=sorted(labels.confirmed),
            drafts=sorted(labels.drafts),
            conflicts=sorted(labels.conflicts),
            skipped=sorted(labels.skipped),
            lease_seconds=max(0, assignment.expires - time.time()) if assignment else 0,
            size=(*volume.slicing.shape, volume.slices),
            steps=steps,
            origin=origin,
            photograph=stack.is_photograph(volume),
            encoding=pixels.encoding,
            windows=pixels.windows,
        )

    @routes.get("/slice")
    def picture(key: str, index: int, channel: int = 0) -> Response:
        """One slice's pixels. `key` names voxels rather than a file, so a stack never mixes two versions."""
        return Response(pixels_of(study, study.case(key)).picture(index, channel), media_type=BINARY)

    @routes.get("/mask")
    def mask(image: str, first: int = 0, stop: int | None = None) -> Response:
        """The prediction with people's work over it, as one byte a pixel."""
        ref = study.find(image)
        return _mask_bytes(ref, study.show_slices(ref, first, stop))

    @routes.get("/case-mask")
    def case_mask(image: str, first: int = 0, stop: int | None = None, round: int | None = None) -> Response:
        """The same from the case's complete mask, in which labels have improved the slices beside them."""
        ref = study.find(image)
        return _mask_bytes(ref, study.show_case(ref, first, stop, round))

    @routes.get("/version")
    def version(image: str, index: int, version: int) -> Response:
        """A slice's label as it would be after restoring a version."""
        ref = study.find(image)
        return _mask_bytes(ref, study.slice_label(ref, index, version))

    @routes.get("/history")
    def history(image: str, index: int) -> History:
        ref = study.find(image)
        found = study.slice_versions(ref, index)
        versions = [
            PictureVersion.model_validate(
                dict(each) | {"region": each.region and stack.box_of(ref.volume, each.region)}
            )
            for each in found.versions
        ]
        return History(base=found.base, versions=versions)

    return routes


def _answers(study: Study) -> APIRouter:
    routes = APIRouter()

    @routes.post("/answer")
    def answer(pixels: UploadFile, params: Annotated[str, Form()], user: Annotator) -> Saved:
        parsed = AnswerParams.parse(params)
        ref, sender = study.find(parsed.image), parsed.sender(user)
        return study.answer(ref, _annotation(ref, parsed, pixels), sender)

    @routes.post("/skip")
    def skip(body: SkipSlice, user: Annotator) -> Saved:
        return study.skip(study.find(body.image), body.index, body.sender(user))

    @routes.post("/restore")
    def restore(body: RestoreVersion, user: Annotator) -> Saved:
        """Confirm an earlier version of a slice, or its draft, or one side of a conflict."""
        ref, sender = study.find(body.image), body.sender(user)
        draft = study.labels_of(ref.volume.key).drafts.get(body.index)
        if draft and draft[-1].id == body.version:
            return study.accept_draft(ref, body.index, body.version, sender, base=body.base)
        return study.restore(ref, body.version, sender, slices=[body.index], base=body.base)

    @routes.post("/discard")
    def discard(body: DiscardVersion, user: Annotator) -> Saved:
        return study.discard(study.find(body.image), body.index, body.version, body.sender(user))

    return routes


def _mask_bytes(ref: ImageRef, shown: Shown) -> Response:
    headers = {"x-labels-version": str(shown.version), "x-classes-revision": str(shown.classes.revision)}
    headers |= {} if shown.round is None else {"x-model-round": str(shown.round)}
    headers |= {"x-edition": shown.edition} if shown.edition else {}
    # Unlike `tobytes`, this copy lets other threads run, which matters for a whole CT.
    pixels = np.ascontiguousarray(stack.as_pictures(ref.volume, shown.mask)).ravel()
    return Response(gzip.compress(pixels.data, 1), media_type=BINARY, headers=headers | {"content-encoding": "gzip"})


def _annotation(ref: ImageRef, params: AnswerParams, upload: UploadFile) -> Annotation:
    volume, indices = ref.volume, [each.index for each in params.slices]
    for index in indices:
        ref.check_slice(index)
    shape = (len(indices), *volume.slicing.shape[::-1])
    if upload.size != math.prod(shape) or len(set(indices)) < len(indices):
        raise UserError(f"{upload.size} bytes are not {len(set(indices))} slice(s) of {ref.name}. Nothing was saved.")
    pictures = np.frombuffer(upload.file.read(), np.uint8).reshape(shape)
    if pictures.max() > len(params.classes):
        raise UserError(
            f"The mask holds {pictures.max()}, and names {len(params.classes)} class(es). Nothing was saved."
        )
    assigned = ref.assignment.after_version if ref.assignment else 0
    answers = {
        each.index: SliceAnswer(
            each.origin,
            assigned if each.base is None else each.base,
            each.follows,
            each.region and stack.region_of(volume, each.region),
            each.seconds,
        )
        for each in params.slices
        if not each.draft
    }
    planes = dict(zip(indices, stack.from_pictures(volume, pictures), strict=True))
    return Annotation(planes, params.classes, params.classes, answers, planes.keys() - answers.keys())
