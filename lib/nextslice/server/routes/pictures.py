"""The routes that give our own editor its pictures and masks. They may change with it."""

import gzip
import time

import numpy as np
from fastapi import APIRouter, Response
from pydantic import BaseModel

from nextslice.dataset.screen import stack
from nextslice.dataset.screen.pixels import Encoding, Window
from nextslice.labels.image_ref import ImageRef
from nextslice.labels.index import VolumeLabels
from nextslice.server.auth.roles import USER
from nextslice.server.page_params import (
    Box,
    Person,
)
from nextslice.server.transfer import BINARY
from nextslice.study import Study
from nextslice.study.classes import ClassView
from nextslice.study.history import SliceVersion, SliceVersions
from nextslice.study.model import Shown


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
    """The part that is asked for, on each slice that is requested and crowded, or has only been labelled in part."""
    boxes: list[str]
    """The ids of the classes for which a box is enough. With any, an answer is rough unless it says otherwise."""
    may_sort: bool
    """Whether a sheet of present or absent may come before it."""
    reason: str | None
    strategy: str | None
    is_blind: bool
    """Whether it is a second reading. Its slice then counts as confirmed only once it has been read."""
    proposed: list[str]
    """The names of the classes that come from a proposal."""
    signed_by: str | None
    confirmed: list[int]
    rough: list[int]
    """The slices whose label or draft is rough."""
    changed: dict[int, int]
    """For each labelled slice, the newest version that changed its label."""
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


class PictureVersion(SliceVersion, frozen=True):
    """A slice's event, with its region in the picture's pixels."""

    region: Box | None = None  # type: ignore[assignment]


class History(SliceVersions, frozen=True):
    """A slice's events, the newest first."""

    versions: list[PictureVersion]  # type: ignore[assignment]


def router(study: Study) -> APIRouter:
    """Return the routes that the editor reads from."""
    routes = APIRouter(prefix="/nextslice/api", dependencies=[USER])

    @routes.get("/sample")
    def sample(image: str) -> Sample:
        return sample_of(study, image)

    @routes.get("/slice")
    def picture(key: str, index: int, channel: int = 0) -> Response:
        """One slice's pixels. `key` names voxels rather than a file, so a stack never mixes two versions."""
        return Response(study.images.pixels(study.images.case(key)).picture(index, channel), media_type=BINARY)

    @routes.get("/mask")
    def mask(image: str, person: Person, first: int = 0, stop: int | None = None) -> Response:
        """The mask that is shown, as one byte a pixel."""
        ref = study.images.find(image)
        return _mask_bytes(ref, study.masks.of_slices(ref, first, stop, person=person))

    @routes.get("/case-mask")
    def case_mask(
        image: str, person: Person, first: int = 0, stop: int | None = None, round: int | None = None
    ) -> Response:
        """The same for a case that is being finished, which keeps a round's prediction."""
        ref = study.images.find(image)
        return _mask_bytes(ref, study.masks.of_case(ref, first, stop, round, person=person))

    @routes.get("/version")
    def version(image: str, index: int, version: int, person: Person) -> Response:
        """A slice's label as it would be after restoring a version."""
        ref = study.images.find(image)
        return _mask_bytes(ref, study.masks.slice_label(ref, index, version, person=person))

    @routes.get("/history")
    def history(image: str, index: int) -> History:
        ref = study.images.find(image)
        found = study.labels.slice_versions(ref, index)
        versions = [
            PictureVersion.model_validate(
                dict(each) | {"region": each.region and stack.box_of(ref.volume, each.region)}
            )
            for each in found.versions
        ]
        return History(base=found.base, versions=versions)

    return routes


def sample_of(study: Study, image: str) -> Sample:
    """Describe a request, or a volume."""
    ref = study.images.find(image)
    volume = ref.volume
    assignment = ref.assignment
    case = ref.on_disk()
    classes = study.classes.current
    labels_version = study.labels.version
    pixels = study.images.pixels(case)
    labels = study.labels.of(volume.key)
    signature = labels.signed(classes)
    if ref.is_blind:
        labels = VolumeLabels(confirmed={index: (reading,) for index, reading in labels.readings.items()})
    requested = assignment.slices if assignment else ()
    histories = labels.drafts | labels.confirmed
    partial = [index for index, history in histories.items() if all(event.entries[index].region for event in history)]
    parts = {index: study.assignments.requested_part(ref, index) for index in {*requested, *partial}}
    *steps, origin = stack.to_lps(volume)[:3].T.tolist()
    return Sample(
        id=image,
        name=ref.name,
        title=case.display.title,
        key=volume.key,
        classes=[ClassView.of(each) for each in classes.classes],
        classes_revision=classes.revision,
        labels_version=labels_version,
        requested=requested,
        regions={index: stack.box_of(volume, part) for index, part in parts.items() if part},
        boxes=study.questions.boxes_for(ref),
        may_sort=study.presence.may_precede(ref),
        reason=assignment.reason if assignment else None,
        strategy=assignment.strategy if assignment else None,
        is_blind=ref.is_blind,
        proposed=study.masks.proposed(ref),
        signed_by=signature.author if signature and not ref.is_blind else None,
        confirmed=sorted(labels.confirmed),
        rough=[
            *labels.rough,
            *(index for index, drafts in labels.drafts.items() if drafts[-1].entries[index].is_rough),
        ],
        changed={index: event.id for event in labels.mask_events for index in event.changed},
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


def _mask_bytes(ref: ImageRef, shown: Shown) -> Response:
    headers = {"x-labels-version": str(shown.version), "x-classes-revision": str(shown.classes.revision)}
    if shown.round is not None:
        headers["x-model-round"] = str(shown.round)
    if shown.edition:
        headers["x-edition"] = shown.edition
    # Unlike `tobytes`, this copy lets other threads run, which matters for a whole CT.
    pixels = np.ascontiguousarray(stack.as_pictures(ref.volume, shown.mask)).ravel()
    return Response(gzip.compress(pixels.data, 1), media_type=BINARY, headers=headers | {"content-encoding": "gzip"})
