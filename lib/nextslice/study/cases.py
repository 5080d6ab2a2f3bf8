"""Finishing whole cases: their list, their view, and what a person can do to one."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np

from nextslice.dataset.cases import Case
from nextslice.dataset.screen.stack import slice_checksums
from nextslice.errors import ConflictError, UserError
from nextslice.images.slicing import planes
from nextslice.labels.assignments import UNNAMED, Assignment, Purpose
from nextslice.labels.deciding import Annotation, SliceAnswer, base_of
from nextslice.labels.events import End, Event
from nextslice.labels.image_ref import ImageRef
from nextslice.labels.masks.layers import island_at
from nextslice.labels.service import AnnotationService, Sender
from nextslice.labels.sign_off import Hinted, SignOff
from nextslice.labels.slice_hashes import drawn_slices
from nextslice.labels.store import Store
from nextslice.rounds.scheduler import Scheduler
from nextslice.study.background import Background
from nextslice.study.case_list import CaseList, CaseQuery, CaseView, case_list, case_view, ordered
from nextslice.study.case_masks import CaseMask, CaseMasks
from nextslice.study.missing import Expected
from nextslice.study.saved import Saved, saved, slices_in_words

SECONDS_TO_RANK = 5
"""How long the first call for the worst case waits for figures that nobody has asked for yet."""


class Cases:
    """Every change says which mask its author saw, and is refused if that is not the case's."""

    def __init__(self, store: Store, service: AnnotationService, scheduler: Scheduler, masks: CaseMasks) -> None:
        self._store = store
        self._service = service
        self._scheduler = scheduler
        self._masks = masks
        self._sign_off = SignOff(store.labels, service)
        self._figures = Background("cases", masks.update_figures)

    def close(self) -> None:
        self._masks.want_figures(-1)
        self._figures.close()

    def want_figures(self) -> None:
        """Have the cases' volumes and doubt worked out in the background."""
        self._masks.want_figures()
        self._figures.wake()

    def worst_first(self) -> Sequence[Case]:
        """Return the unsigned cases, the most doubtful first."""
        deadline = time.monotonic() + SECONDS_TO_RANK
        self.want_figures()
        while time.monotonic() < deadline and self._masks.lacks_figures():
            time.sleep(0.1)
        cases, _ = ordered(self._store, self._masks, CaseQuery(state="unsigned"))
        return cases

    def list(self, query: CaseQuery) -> CaseList:
        self.want_figures()
        has_model = bool(self._scheduler.state.predictor or self._store.labels.proposals.current.by_key)
        holders = {key: lease.holder or UNNAMED for key, lease in self._leases().items()}
        return case_list(self._store, self._masks, query, holders, has_model=has_model)

    def view(self, ref: ImageRef, round_number: int | None = None) -> CaseView:
        case = ref.on_disk()
        found = self.mask(ref, round_number)
        return case_view(case, found, Expected(self._masks.figures, found.labels), self.holder_of(case))

    def mask(self, ref: ImageRef, round_number: int | None = None) -> CaseMask:
        """Return a case's complete mask: on the given round's prediction while that is kept, else on the newest."""
        return self._masks.of(ref.on_disk(), round_number)

    def lease_on(self, case: Case) -> Assignment | None:
        """Return the lease for signing a case, if there is one."""
        return self._leases().get(case.volume.key)

    def holder_of(self, case: Case) -> str | None:
        """Return who has a case for signing, if anyone."""
        return (lease.holder or UNNAMED) if (lease := self.lease_on(case)) else None

    def sign(
        self,
        ref: ImageRef,
        sender: Sender,
        *,
        hashes: Sequence[int],
        edits: Annotation | None = None,
        round_number: int | None,
    ) -> Saved:
        """Sign the mask that a page holds: the case's own, with the page's unsent `edits` in place of their slices.

        Args:
            hashes: The `slice_checksums` of the pixels in the page. No other mask is signed.
        """

        def sign(seen: CaseMask) -> Event:
            mask = seen.mask.copy("K")
            edited = dict.fromkeys(_emptied(ref, seen), SliceAnswer("corrected"))
            if edits:
                _check_edits(ref, seen, edits)
                for index, plane in edits.pixels.items():
                    planes(mask, ref.volume.axis)[index] = plane
                edited |= edits.answers
            if conflicts := seen.labels.index.of(ref.volume.key).conflicts:
                raise ConflictError(f"Slice {min(conflicts)} has two answers. Choose between them before you sign.")
            if [*hashes] != slice_checksums(ref.volume, mask):
                raise _changed(ref)
            boxed = {index: answer for index, answer in edited.items() if answer.region}
            if not (edits and boxed):
                return self._sign_off.sign(ref, seen.labels, mask, edited, sender)
            # An edit in a box is an answer for that box. What the signature accepts around it must not train.
            pixels = {index: edits.pixels[index] for index in boxed}
            answers = {index: replace(answer, is_draft=False) for index, answer in boxed.items()}
            self._service.save(ref, replace(edits, pixels=pixels, answers=answers), Sender(sender.author))
            whole = {index: answer for index, answer in edited.items() if index not in boxed}
            return self._sign_off.sign(ref, self._store.labels.now(), mask, whole, sender)

        result = self._on_mask(ref, sender, round_number, sign)
        self._store.assignments.release(lambda each: each.purpose is Purpose.SIGN_OFF and each.key == ref.volume.key)
        return result

    def end(
        self, ref: ImageRef, index: int, class_id: str, sender: Sender, *, edition: str, round_number: int | None
    ) -> Saved:
        """Make a slice a structure's last, or with the slice blank its first without. The lesser side is cleared."""

        def end(seen: CaseMask) -> Event:
            _check_edition(ref, seen, edition)
            classes = seen.labels.classes
            chosen = classes.get(class_id)
            structure = classes.pixels_of(seen.mask, classes.numbers[class_id])
            areas = planes(structure, ref.volume.axis).sum(axis=(1, 2))
            sides = [range(index), range(index + 1, ref.volume.slices)]
            beyond = min(sides, key=lambda side: areas[side.start : side.stop].sum())
            if not (drawn := [other for other in beyond if areas[other]]):
                raise UserError(f"There is no {chosen.name} beyond slice {index}.")
            _check_predicted(ref, seen, drawn)
            return self._sign_off.end(ref, chosen.id, beyond, sender)

        ref.check_slice(index)
        return self._on_mask(ref, sender, round_number, end)

    def remove_island(
        self, ref: ImageRef, voxel: tuple[int, int, int], sender: Sender, *, edition: str, round_number: int | None
    ) -> Saved:
        """Remove the connected part that holds a voxel: its slice, and its indices there with the file's own axes."""

        def remove(seen: CaseMask) -> Event:
            _check_edition(ref, seen, edition)
            stack = planes(seen.mask, ref.volume.axis)
            classes = seen.labels.classes
            if not (number := int(stack[voxel])):
                raise UserError("There is nothing to remove there. Click inside an outline.")
            inside = island_at(classes.pixels_of(stack, number), voxel)
            _check_predicted(ref, seen, drawn_slices(inside, 0))
            return self._sign_off.remove_island(ref, classes.ids[number - 1], inside, sender)

        return self._on_mask(ref, sender, round_number, remove)

    def deny(self, ref: ImageRef, class_id: str, sender: Sender, *, edition: str, round_number: int | None) -> Saved:
        """Say that a case has none of a class. It goes from every slice, and nobody is asked about it again."""

        def deny(seen: CaseMask) -> Event:
            _check_edition(ref, seen, edition)
            classes = seen.labels.classes
            chosen = classes.get(class_id)
            structure = classes.pixels_of(seen.mask, classes.numbers[chosen.id])
            _check_predicted(ref, seen, drawn_slices(structure, ref.volume.axis))
            return self._sign_off.end(ref, chosen.id, range(ref.volume.slices), sender)

        return self._on_mask(ref, sender, round_number, deny)

    def hint(
        self,
        ref: ImageRef,
        sender: Sender,
        make: Callable[[], Hinted],
        *,
        edition: str | None = None,
        round_number: int | None = None,
    ) -> Saved:
        """Store a hint. One that was made from the case's mask names that mask's `edition`."""
        known = self._store.labels.index.of(ref.volume.key)
        if stored := known.with_answer_id(sender.answer_id):
            return saved(stored, ref, known)
        self._service.check_unsigned(ref)
        if ref.volume.slices == 1:
            raise UserError(f"{ref.name} has only one slice. Outline the structure with Add.")
        hinted = make()  # it waits for SAM, which other people's answers must not do

        def checked(seen: CaseMask) -> Event:
            _check_edition(ref, seen, edition)
            return self._sign_off.hint(ref, hinted, sender)

        if edition is None:
            return self._stored(ref, sender, lambda: self._sign_off.hint(ref, hinted, sender))
        return self._on_mask(ref, sender, round_number, checked)

    def undo_removal(self, ref: ImageRef, version: int, sender: Sender) -> Saved:
        return self._stored(ref, sender, lambda: self._sign_off.undo_removal(ref, version, sender))

    def reopen(self, ref: ImageRef, sender: Sender, comment: str = "") -> Saved:
        return self._stored(ref, sender, lambda: self._sign_off.reopen(ref, sender, comment))

    def _leases(self) -> dict[str, Assignment]:
        leaser = self._store.assignments
        return {each.key: each for each in leaser.live(Purpose.SIGN_OFF) if not leaser.is_answered(each)}

    def _on_mask(
        self, ref: ImageRef, sender: Sender, round_number: int | None, act: Callable[[CaseMask], Event]
    ) -> Saved:
        self.mask(ref, round_number)  # any prediction is made before other people's answers have to wait

        def checked() -> Event:
            self._service.check_unsigned(ref)
            return act(self.mask(ref, round_number))

        return self._stored(ref, sender, checked)

    def _stored(self, ref: ImageRef, sender: Sender, change: Callable[[], Event]) -> Saved:
        event = self._service.once(ref, sender, change)
        self._scheduler.train_if_due()
        return saved(event, ref, self._store.labels.index.of(ref.volume.key))


def _changed(ref: ImageRef) -> ConflictError:
    return ConflictError(f"The mask of {ref.name} has changed since you saw it. Look at it again.")


def _check_edition(ref: ImageRef, seen: CaseMask, edition: str | None) -> None:
    if seen.edition != edition:
        raise _changed(ref)


def _check_edits(ref: ImageRef, seen: CaseMask, edits: Annotation) -> None:
    """Equal pixels mean the same only under the same classes, and no edit may replace a label that was not seen."""
    if tuple(edits.classes) != seen.labels.classes.ids:
        raise ConflictError("The classes have changed since you saw this case. Look at it again.")
    known = seen.labels.index.of(ref.volume.key)
    clashes = [
        index
        for index, answer in sorted(edits.answers.items())
        if any(index in event.changed for event in known.since(base_of(known, index, answer) or 0))
    ]
    if clashes:
        raise ConflictError(
            f"Someone has changed {slices_in_words(clashes)} since you began to edit. Nothing is signed."
        )


def _check_predicted(ref: ImageRef, seen: CaseMask, indices: Collection[int]) -> None:
    """An end or a removed island never erases what a person has drawn."""
    known = seen.labels.index.of(ref.volume.key)
    for index in indices:
        history = known.confirmed.get(index) or known.drafts.get(index)
        if history and seen.labels.label(history, index).any():
            raise ConflictError(f"That would reach into the label on slice {index}. Erase it there first.")


def _emptied(ref: ImageRef, seen: CaseMask) -> set[int]:
    """Return the unlabelled slices on which an end or a removed island has changed the prediction."""
    known = seen.labels.index.of(ref.volume.key)
    if not known.removals or (before := seen.suggestion()) is None:
        return set()
    now = planes(seen.mask, ref.volume.axis)
    touched = set[int]()
    for removal in known.removals:
        touched.update(removal.slices if isinstance(removal, End) else seen.labels.stored(removal))
    return {index for index in touched - known.confirmed.keys() if not np.array_equal(now[index], before[index])}
