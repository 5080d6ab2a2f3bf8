"""Finishing frames on a sheet: a page of masks, on which a person marks the wrong ones and signs the rest."""

import math
import time
from collections.abc import Callable, Collection, Sequence

from pydantic import BaseModel, Field

from nextslice.dataset.cases import Case
from nextslice.dataset.screen import stack
from nextslice.errors import ConflictError, NotFoundError, UnavailableError, UserError
from nextslice.images.masks.runs import from_runs, to_runs
from nextslice.labels.assignments import UNNAMED, Assignment, Holder, Offer, Purpose
from nextslice.labels.deciding import Annotation, SliceAnswer
from nextslice.labels.image_ref import ImageRef
from nextslice.labels.labels import LabelView
from nextslice.labels.masks.proposed import proposed_names
from nextslice.labels.service import Sender
from nextslice.labels.store import Store
from nextslice.study.case_masks import CaseMask, CaseMasks
from nextslice.study.cases import Cases
from nextslice.study.classes import ClassView
from nextslice.study.readings import SecondReadings

MAX_PIXELS = 2**24
"""A larger frame is too much for a browser to hold a sheet of, and is finished in the case view."""
RANKED_FOR_EACH = 3
SECONDS_TO_RANK = 2
"""A sheet waits this long for three times as many frames as it holds to have a doubt, as after a restart."""
REASON = "It is on a sheet."


class Sheet(BaseModel, frozen=True):
    """The frames that a person has been given, and how the study's frames stand."""

    frames: list[str]
    signed: int
    total: int
    passed_over: int
    """How many unsigned frames the person did not want."""
    other_cases: int
    """How many unsigned cases cannot go on a sheet."""


class SheetFrame(BaseModel, frozen=True):
    """One frame with its complete mask."""

    title: str
    key: str
    size: tuple[int, int]
    """Columns and rows."""
    spacing: tuple[float, float]
    round: int
    version: int
    """It shows the label events up to this one."""
    classes: list[ClassView]
    runs: list[int]
    source: str
    """Where the mask comes from, in a word."""
    obstacle: str | None
    """Why it cannot be signed on a sheet, and needs the editor."""
    gap: str | None
    """Why it cannot be signed as it is. A box mends that."""


class SeenFrame(BaseModel, frozen=True):
    """A frame's mask as a page holds it."""

    image: str
    round: int
    hash: int
    classes: list[str]
    version: int = Field(ge=0)
    runs: list[int] | None = Field(None, min_length=2)
    """Its pixels, if the person has changed them."""


class SignedSheet(BaseModel, frozen=True):
    """What became of a sheet's signatures."""

    signed: list[str]
    refused: dict[str, str]
    """The cause, by the frame's name."""


class Sheets:
    """Each frame is leased and signed as a case of its own, so all that holds in the case view holds here."""

    def __init__(self, store: Store, cases: Cases, masks: CaseMasks, readings: SecondReadings) -> None:
        self._store = store
        self._leaser = store.assignments
        self._cases = cases
        self._masks = masks
        self._readings = readings

    @property
    def has_frames(self) -> bool:
        return any(map(_fits_a_sheet, self._store.dataset.cases))

    @property
    def suit_the_study(self) -> bool:
        """Whether most of its cases are frames."""
        cases = self._store.dataset.cases
        return 2 * sum(map(_fits_a_sheet, cases)) > len(cases)

    def next(
        self, holder: Holder, count: int, *, keep: Collection[str] = (), passed_over: Collection[str] = ()
    ) -> Sheet:
        """Lease the surest unsigned frames that nobody else has. The person gives back their others, but for `keep`."""
        self._release(lambda each: each.holder == holder.name and each.name not in keep)
        labels = self._store.labels.now()
        cases = self._store.dataset.cases
        frames = [case for case in cases if _fits_a_sheet(case) and not labels.index.of(case.volume.key).skipped]
        unsigned = [case for case in frames if not _is_signed(case, labels)]
        unwanted = set(passed_over)
        wanted = [case for case in unsigned if case.name not in unwanted]
        # Showing someone a label would spoil the second reading that they can still give of it.
        to_read = {at.key for at in self._readings.blind_for(holder.name or UNNAMED)}
        waiting = iter(self._surest_first([case for case in wanted if case.volume.key not in to_read], count))

        def choose() -> Offer | None:
            taken = self._taken(holder)
            now = self._store.labels.now()
            for case in waiting:
                if case.volume.key not in taken and not _is_signed(case, now):
                    return Offer(case, [0], Purpose.SIGN_OFF, REASON, self._masks.round)
            return None

        leases = [self._leaser.lease(choose, holder) for _ in range(count)]
        return Sheet(
            frames=[lease.name for lease in leases if lease],
            signed=len(frames) - len(unsigned),
            total=len(frames),
            passed_over=len(unsigned) - len(wanted),
            other_cases=sum(not _fits_a_sheet(case) and not _is_signed(case, labels) for case in cases),
        )

    def frame(self, ref: ImageRef, *, person: str | None = None) -> SheetFrame:
        """Describe a frame. `person` will see its mask, and can then give no blind reading of its label."""
        case = _checked(ref)
        volume = case.volume
        found = self._masks.of(case)
        known = found.labels.index.of(volume.key)
        if person and known.confirmed:
            self._store.sightings.add(person, volume.key, [0])
        return SheetFrame(
            title=case.display.title,
            key=volume.key,
            size=volume.slicing.shape,
            spacing=volume.slicing.spacing_mm,
            round=found.figures.round or 0,
            version=found.labels.index.latest,
            classes=[ClassView.of(each) for each in found.labels.classes.classes],
            runs=to_runs(stack.pictures(volume, found.mask)[0]),
            source=_source(found),
            obstacle=_obstacle(found),
            gap=_gap(found),
        )

    def sign(self, frames: Sequence[SeenFrame], sender: Sender) -> SignedSheet:
        """Sign each frame that still has the mask which was seen. One that has not keeps no other from being signed."""
        signed = []
        refused = {}
        for seen in frames:
            try:
                self._sign(seen, sender)
                signed.append(seen.image)
            except (ConflictError, NotFoundError, UnavailableError) as error:
                refused[seen.image] = str(error)
        return SignedSheet(signed=signed, refused=refused)

    def release(self, holder: Holder, keep: Collection[str] = ()) -> int:
        """End a page's leases on frames, but for those in `keep`, and return how many that was."""
        return self._release(
            lambda each: (each.holder, each.tab) == (holder.name, holder.tab) and each.name not in keep
        )

    def _sign(self, seen: SeenFrame, sender: Sender) -> None:
        ref = self._store.find(seen.image)
        found = self._masks.of(_checked(ref), seen.round)
        if obstacle := _obstacle(found) or (seen.runs is None and _gap(found)):
            raise ConflictError(f"{ref.name} needs the editor. {obstacle}.")
        self._cases.sign(ref, sender, hashes=[seen.hash], edits=_edits(seen, found), round_number=seen.round)

    def _surest_first(self, frames: list[Case], count: int) -> list[Case]:
        """Frames with no doubt yet come last. Their keys are hashes, so they come in no order of the folder's."""
        figures = self._masks.figures
        enough = min(len(frames), RANKED_FOR_EACH * count)
        deadline = time.monotonic() + SECONDS_TO_RANK
        self._cases.want_figures()
        while sum(case.volume.key in figures for case in frames) < enough:
            if time.monotonic() > deadline or not self._masks.lacks_figures():
                break
            time.sleep(0.05)

        def rank(case: Case) -> tuple[float, str]:
            found = figures.get(case.volume.key)
            return math.inf if found is None or found.doubt is None else found.doubt, case.volume.key

        return sorted(frames, key=rank)

    def _taken(self, holder: Holder) -> set[str]:
        """Return the keys of the cases that are leased for signing, or that someone else has been asked to label."""
        return {
            each.key
            for each in self._leaser.live()
            if (each.purpose is Purpose.SIGN_OFF or each.holder != holder.name) and not self._leaser.is_answered(each)
        }

    def _release(self, is_meant: Callable[[Assignment], bool]) -> int:
        """A frame that is open in an editor has a lease with another reason, which stays."""
        return self._leaser.release(lambda each: each.reason == REASON and is_meant(each))


def _fits_a_sheet(case: Case) -> bool:
    return case.volume.slices == 1 and math.prod(case.volume.plane_shape) <= MAX_PIXELS


def _checked(ref: ImageRef) -> Case:
    if not _fits_a_sheet(case := ref.on_disk()):
        raise ConflictError(f"{case.name} cannot go on a sheet. Open it in the case view.")
    return case


def _edits(seen: SeenFrame, found: CaseMask) -> Annotation:
    """Return what the person has changed. With no change, it still says under which classes they looked."""
    if seen.runs is None:
        return Annotation({}, seen.classes, seen.classes)
    picture = from_runs(seen.runs, found.volume.slicing.shape[::-1])
    if picture.max() > len(seen.classes):
        raise UserError(f"The mask of {seen.image} holds {picture.max()}, and names {len(seen.classes)} class(es).")
    answer = SliceAnswer("corrected" if _source(found) else "drawn", base=seen.version)
    return Annotation({0: stack.from_pictures(found.volume, picture)}, seen.classes, seen.classes, {0: answer})


def _is_signed(case: Case, labels: LabelView) -> bool:
    known = labels.index.volumes.get(case.volume.key)
    return known is not None and known.signed(labels.classes) is not None


def _source(found: CaseMask) -> str:
    known = found.labels.index.of(found.volume.key)
    if known.signed(found.labels.classes):
        return "signed"
    if known.confirmed:
        return "labelled" if found.labels.is_whole(known.confirmed[0], 0) else "partly labelled"
    if proposed_names(found.labels, found.volume):
        return "proposal"
    return "predicted" if found.prediction else ""


def _obstacle(found: CaseMask) -> str | None:
    """A glance cannot settle what people disagree on, or finish what someone has begun."""
    known = found.labels.index.of(found.volume.key)
    if known.signed(found.labels.classes):
        return None
    if known.conflicts or known.differences:
        return "It has two answers"
    if known.reopened and known.reopened.comment:
        return "It needs a second look"
    if known.drafts:
        return "It has a draft"
    return None


def _gap(found: CaseMask) -> str | None:
    if found.figures.voxels is not None:
        return None
    return "Its mask lacks a class" if found.mask.any() else "It has no mask yet"
