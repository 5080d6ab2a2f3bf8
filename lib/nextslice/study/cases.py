"""Finishing whole cases: their list, their view, and what a person can do to one."""

import threading
import time
from collections.abc import Callable, Collection

import numpy as np

from nextslice.errors import ConflictError, UserError
from nextslice.images.slicing import planes
from nextslice.labels.assignments import SIGN_OFF, Assignment
from nextslice.labels.events import End, Event, Origin
from nextslice.labels.image_ref import ImageRef
from nextslice.labels.masks.layers import island_at
from nextslice.labels.service import AnnotationService, Sender
from nextslice.labels.sign_off import SignOff
from nextslice.labels.slice_hashes import drawn_slices
from nextslice.study.background import Background
from nextslice.study.case_list import CaseList, CaseQuery, CaseView, case_list, case_view, ordered
from nextslice.study.case_masks import CaseMask, CaseMasks
from nextslice.study.history import Saved, saved
from nextslice.study.parts import Parts

SECONDS_TO_RANK = 5
"""How long the first call for the worst case waits for figures that nobody has asked for yet."""


class Cases:
    """Every change names the `edition` of the mask that its author saw, and is refused if that is no longer it."""

    def __init__(self, parts: Parts, annotations: AnnotationService) -> None:
        self._parts, self._annotations = parts, annotations
        self._masks, self._sign_off = CaseMasks(parts), SignOff(parts.store.labels, annotations)
        self._leasing = threading.Lock()
        self._figures = Background("cases", self._masks.update_figures)

    def close(self) -> None:
        self._masks.want_figures(-1)
        self._figures.close()

    def list(self, query: CaseQuery) -> CaseList:
        self._want_figures()
        return case_list(self._parts, self._masks, query)

    def view(self, ref: ImageRef, round_number: int | None = None) -> CaseView:
        return case_view(ref.on_disk(), self.mask(ref, round_number))

    def mask(self, ref: ImageRef, round_number: int | None = None) -> CaseMask:
        """Return a case's complete mask: on the given round's prediction while that is kept, else on the newest."""
        return self._masks.of(ref.on_disk(), round_number)

    def next(self, holder: str | None, passed_over: Collection[str] = ()) -> Assignment | None:
        """Lease the most doubtful unsigned case that nobody else has. None if there is none."""
        store, deadline = self._parts.store, time.monotonic() + SECONDS_TO_RANK
        self._want_figures()
        while time.monotonic() < deadline and any(
            case.volume.key not in self._masks.figures for case in self._masks.outdated()[:1]
        ):
            time.sleep(0.1)
        cases, _ = ordered(self._parts, self._masks, CaseQuery(state="unsigned"))
        labels, passed_over = store.labels.now(), set(passed_over)
        with self._leasing:
            for each in store.assignments.live() if holder else ():  # a person has one case at a time
                if (each.strategy, each.holder) == (SIGN_OFF, holder):
                    self._parts.queue.release(each)
            taken = {each.key for each in store.assignments.live() if each.strategy == SIGN_OFF}
            for case in cases:
                key = case.volume.key
                if (
                    key not in taken
                    and case.name not in passed_over
                    and not labels.index.of(key).signed(labels.classes)
                ):
                    reason = "Check the whole case. Submitting signs it."
                    return self._parts.assign(case, range(case.volume.slices), SIGN_OFF, reason, holder)
        return None

    def sign(self, ref: ImageRef, sender: Sender, *, edition: str, round_number: int | None) -> Saved:
        """Confirm the whole mask that was shown."""

        def sign(seen: CaseMask) -> Event:
            origins: dict[int, Origin] = dict.fromkeys(_emptied(ref, seen), "corrected")
            return self._sign_off.sign(ref, seen.labels, seen.mask, origins, sender)

        return self._on_what_was_seen(ref, sender, edition, round_number, sign)

    def end(
        self, ref: ImageRef, index: int, class_id: str, sender: Sender, *, edition: str, round_number: int | None
    ) -> Saved:
        """Make a slice a structure's last, or with the slice blank its first without. The lesser side is cleared."""

        def end(seen: CaseMask) -> Event:
            chosen = seen.labels.classes.get(class_id)
            structure = seen.labels.classes.pixels_of(seen.mask, seen.labels.classes.numbers[class_id])
            areas = planes(structure, ref.volume.axis).sum(axis=(1, 2))
            sides = range(index), range(index + 1, ref.volume.slices)
            beyond = min(sides, key=lambda side: areas[side.start : side.stop].sum())
            if not (drawn := [other for other in beyond if areas[other]]):
                raise UserError(f"There is no {chosen.name} beyond slice {index}.")
            self._check_predicted(ref, seen, drawn)
            return self._sign_off.end(ref, chosen.id, beyond, sender)

        ref.check_slice(index)
        return self._on_what_was_seen(ref, sender, edition, round_number, end)

    def remove_island(
        self, ref: ImageRef, voxel: tuple[int, int, int], sender: Sender, *, edition: str, round_number: int | None
    ) -> Saved:
        """Remove the connected part that holds a voxel: its slice, and its indices there with the file's own axes."""

        def remove(seen: CaseMask) -> Event:
            stack, classes = planes(seen.mask, ref.volume.axis), seen.labels.classes
            if not (number := int(stack[voxel])):
                raise UserError("There is nothing to remove there. Click inside an outline.")
            inside = island_at(classes.pixels_of(stack, number), voxel)
            self._check_predicted(ref, seen, drawn_slices(inside, 0))
            return self._sign_off.remove_island(ref, classes.ids[number - 1], inside, sender)

        return self._on_what_was_seen(ref, sender, edition, round_number, remove)

    def undo_removal(self, ref: ImageRef, version: int, sender: Sender) -> Saved:
        return self._stored(ref, sender, lambda: self._sign_off.undo_removal(ref, version, sender))

    def reopen(self, ref: ImageRef, sender: Sender, comment: str = "") -> Saved:
        return self._stored(ref, sender, lambda: self._sign_off.reopen(ref, sender, comment))

    def _want_figures(self) -> None:
        self._masks.want_figures()
        self._figures.wake()

    def _check_predicted(self, ref: ImageRef, seen: CaseMask, indices: Collection[int]) -> None:
        """These two actions never erase what a person has drawn."""
        labels, stack = seen.labels, planes(seen.mask, ref.volume.axis)
        for index in indices:
            own = labels.shown(ref.volume, index, np.zeros_like(stack[index]))
            if own is not None and own.any():
                raise ConflictError(f"That would reach into the label on slice {index}. Erase it there first.")

    def _on_what_was_seen(
        self, ref: ImageRef, sender: Sender, edition: str, round_number: int | None, act: Callable[[CaseMask], Event]
    ) -> Saved:
        self.mask(ref, round_number)  # any prediction is made before other people's answers have to wait

        def checked() -> Event:
            self._annotations.check_unsigned(ref)
            if (seen := self.mask(ref, round_number)).edition != edition:
                raise ConflictError(f"The mask of {ref.name} has changed since you saw it. Look at it again.")
            return act(seen)

        return self._stored(ref, sender, checked)

    def _stored(self, ref: ImageRef, sender: Sender, store: Callable[[], Event]) -> Saved:
        with self._annotations.lock:
            event = self._annotations.repeated(ref, sender) or store()
        self._parts.scheduler.train_if_due()
        return saved(event, ref, self._parts.store.labels.index.of(ref.volume.key))


def _emptied(ref: ImageRef, seen: CaseMask) -> set[int]:
    """Return the slices on which an end or a removed island has changed the prediction."""
    if seen.prediction is None:
        return set()
    now, before = (planes(mask, ref.volume.axis) for mask in (seen.mask, seen.prediction.mask))
    removals = seen.labels.index.of(ref.volume.key).removals
    touched = {i for each in removals for i in (each.slices if isinstance(each, End) else seen.labels.stored(each))}
    return {index for index in touched if not np.array_equal(now[index], before[index])}
