"""A folder of existing masks, read as a study's classes. Nothing here is saved."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path, PurePosixPath
from typing import Literal

import numpy as np
from scipy import ndimage

from nextslice.arrays import Array
from nextslice.dataset.cases import Case, Dataset
from nextslice.errors import UserError
from nextslice.images.masks.contents import Contents
from nextslice.images.masks.drawing import Drawing
from nextslice.images.masks.legend import Legend
from nextslice.images.masks.meanings import Interpretation, interpret, question_in_words
from nextslice.images.masks.pairing import pair_masks
from nextslice.images.masks.record import Record
from nextslice.images.masks.sets import MaskSet
from nextslice.images.slicing import planes
from nextslice.images.source import Skipped
from nextslice.labels.slice_hashes import drawn_slices
from nextslice.labels.unfinished import stops_abruptly

ImportAs = Literal["auto", "complete", "partial"]
NOT_IMPORTED = "this mask was not imported"
MIN_SLICES_TO_TELL = 3
"""In a thinner volume, a mask on one slice is no sign of anything."""
MAX_UNKNOWN = 0.5
"""A slice with a larger share of unknown pixels stays unlabelled."""
BORDER_PIXELS = 9
"""Unknown pixels in a thinner band than this are a structure's border, and leave its label exact."""


class WaitingError(UserError):
    """A mask cannot be read until the user has said what its values mean."""


@dataclass(frozen=True, eq=False)
class CaseMask:
    """A mask that has been paired with its case."""

    case: Case
    masks: MaskSet
    source: str
    """Its path, from the name of the folder on."""
    sha256: str
    record: Record | None
    has_lost_its_record: bool


@dataclass(frozen=True)
class Covered:
    """The classes and slices that a mask answers for, and why not all."""

    classes: tuple[str, ...]
    slices: list[int]
    caveat: str | None = None


class MaskFolder:
    """Pairs a folder's masks with the cases at once, and reads voxels only when they are asked for.

    Args:
        said: What the user has said that each value means.
        descend: Says which folders to look into.
    """

    def __init__(
        self,
        folder: Path,
        dataset: Dataset,
        legend: Legend,
        *,
        import_as: ImportAs = "auto",
        said: Mapping[int, str] | None = None,
        descend: Callable[[Path], bool] = lambda folder: True,
    ) -> None:
        self.name = folder.resolve().name
        self.legend = replace(legend, is_lenient=True)
        self.masks: list[CaseMask] = []
        self.is_waiting = False
        """Whether some mask could not be read, as its values would have to be guessed."""
        self.read = lru_cache(1)(self._read)
        self._said = said
        self._notes: dict[str, dict[CaseMask, None]] = defaultdict(dict)
        self._passed_over: set[str] = set()
        self._opinions: dict[tuple[str, str], Path] = {}
        takes_blanks = import_as == "complete"
        pairing = pair_masks(
            folder, dataset.targets, self.legend, not_masks=dataset.unused, descend=descend, takes_blanks=takes_blanks
        )
        self._skipped = [replace(each, reason=f"{NOT_IMPORTED}: {each.reason}") for each in pairing.problems]
        self._skipped += pairing.notes
        for masks in pairing.sets:
            try:
                self._add(dataset.by_key[masks.target.key], masks)
            except UserError as error:
                self.refuse(masks, error)

    @cached_property
    def contents(self) -> dict[CaseMask, list[Contents]]:
        """The values in the masks that do not say what they show. This reads them all."""
        found = {}
        for mask in self.masks:
            with suppress(UserError):  # it is reported when its turn comes
                found[mask] = mask.masks.contents(self.legend)
        return found

    @cached_property
    def interpretation(self) -> Interpretation:
        found = interpret([each for own in self.contents.values() for each in own], self.legend, self._said)
        if found.note:
            self._skipped.append(Skipped(".", found.note))
        return found

    def refuse(self, masks: MaskSet, error: UserError) -> None:
        """List a mask as not imported."""
        if not isinstance(error, WaitingError):
            self._skipped.append(Skipped(masks.shown, f"{NOT_IMPORTED}: {error}", masks.is_dicom))

    def note(self, mask: CaseMask, note: str) -> None:
        self._notes[note][mask] = None

    def skipped(self) -> list[Skipped]:
        """Say what was left out or guessed, as far as the masks have been read."""
        skipped = list(self._skipped)
        for note, (first, *others) in self._notes.items():
            is_one_file = all(other.masks.path == first.masks.path for other in others)
            more = "" if is_one_file else f" and {len(others)} more"
            skipped.append(Skipped(first.masks.shown + more, note, first.masks.is_dicom))
        if self._passed_over:
            names = ", ".join(sorted(self._passed_over))
            skipped.append(Skipped(".", f"its masks also hold {names}, which is no class and is passed over"))
        if self.is_waiting:
            skipped.insert(0, Skipped(".", question_in_words(self.interpretation.legend.meanings), needs_choice=True))
        return [replace(each, file=str(PurePosixPath(self.name, each.file))) for each in skipped]

    def coverage(self, mask: CaseMask, import_as: ImportAs) -> Covered:
        """Say what a mask with no record answers for."""
        drawing = self.read(mask)
        is_partial = import_as == "partial" or (mask.has_lost_its_record and import_as == "auto")
        slices, caveat = _slices(mask, drawing, import_as, is_partial=is_partial)
        names = drawing.classes
        caveats = [caveat] if caveat else []
        if is_partial or (import_as == "auto" and len(names) > 1 and not drawing.has_names):
            shown = self._drawn_classes(drawing) if is_partial else self._classes_in_any_mask
            if shown and (absent := [name for name in names if name not in shown]):
                names = tuple(name for name in names if name in shown)
                caveats.append(
                    f"{'it does not show' if is_partial else 'no mask shows'} {', '.join(absent)}, which stays unknown"
                )
        return Covered(names, slices, "; ".join(caveats) or None)

    def _add(self, case: Case, masks: MaskSet) -> None:
        mask = CaseMask(case, masks, f"{self.name}/{masks.shown}", masks.digest(), *masks.record())
        # A series may have a SEG for each class, and one of ours for each export. Two opinions are a conflict.
        for name in masks.read(self.legend).classes if masks.is_dicom and not mask.record else ():
            if self._opinions.setdefault((masks.target.key, name), masks.path) != masks.path:
                raise UserError(f"another SEG or structure set of the same series has the class {name}")
        self.masks.append(mask)

    def _read(self, mask: CaseMask) -> Drawing:
        legend = self.legend
        if not mask.masks.says_what_it_shows(legend):
            if self.interpretation.is_guess:
                self.is_waiting = True
                raise WaitingError("nothing says what its values mean")
            legend = self.interpretation.legend
        drawing = mask.masks.read(legend)
        self._passed_over.update(drawing.passed_over)
        for note in drawing.notes:
            self.note(mask, note)
        return drawing

    def _drawn_classes(self, drawing: Drawing) -> set[str]:
        return {self.legend.names[number - 1] for number in np.unique(drawing.mask[drawing.mask > 0]).tolist()}

    @cached_property
    def _classes_in_any_mask(self) -> set[str]:
        """A patient may have no tumour, but if no mask has any, it was probably never drawn."""
        drawn: set[str] = set()
        for mask in self.masks:
            if len(drawn) < len(self.legend.names):
                with suppress(UserError):  # it is reported when its turn comes
                    drawn |= self._drawn_classes(self.read(mask))
        return drawn


def rough_slices(drawing: Drawing, axis: int) -> set[int]:
    """Return the slices that have a box, or a whole area that is unknown."""
    rough = set(drawing.boxed) if axis == 2 or not drawing.boxed else set(drawn_slices(drawing.mask, axis))
    if drawing.unknown is not None:
        for index, unknown in enumerate(planes(drawing.unknown, axis)):
            if unknown.any() and ndimage.minimum_filter(unknown, BORDER_PIXELS, mode="constant").any():
                rough.add(index)
    return rough


def _slices(mask: CaseMask, drawing: Drawing, import_as: ImportAs, *, is_partial: bool) -> tuple[list[int], str | None]:
    volume = mask.case.volume
    every = list(range(volume.slices))
    if drawing.unknown is not None and (known := _mostly_known(drawing.unknown, volume.axis)) != every:
        if not known:
            raise UserError("it leaves most of every slice unknown")
        if not (import_as == "complete" and mask.masks.is_by_slice):
            return known, f"it has only {len(known)} of the {volume.slices} slices, so the rest stay unlabelled"
    drawn = drawn_slices(drawing.mask, volume.axis)
    if import_as == "complete" or drawn == every:
        return every, None
    can_tell = volume.slices >= MIN_SLICES_TO_TELL
    alone = sum(index - 1 not in drawn and index + 1 not in drawn for index in drawn)
    if is_partial or (can_tell and 2 * alone > len(drawn)):
        return drawn, f"only {len(drawn)} of its {volume.slices} slices are drawn on, so the rest stay unlabelled"
    stack = volume.slicing.stack
    if can_tell and stops_abruptly(stack(drawing.mask[None] > 0)[:, 0], lambda: stack(mask.case.read().voxels)):
        return drawn, (
            f"it is drawn on {len(drawn)} of its {volume.slices} slices, and stops where the structure "
            "seems to go on, so the rest stay unlabelled"
        )
    return every, None


def _mostly_known(unknown: Array, axis: int) -> list[int]:
    return np.flatnonzero(planes(unknown, axis).mean(axis=(1, 2)) <= MAX_UNKNOWN).tolist()
