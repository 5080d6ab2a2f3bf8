"""Import a folder of existing masks."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path, PurePosixPath
from typing import Literal

import numpy as np

from nextslice.dataset.cases import Case
from nextslice.dataset.settings import Settings
from nextslice.dataset.state.paths import is_state_folder
from nextslice.errors import UserError
from nextslice.images.masks.legend import Legend
from nextslice.images.masks.pairing import pair_masks
from nextslice.images.masks.reading import Drawing
from nextslice.images.masks.record import Record
from nextslice.images.masks.sets import MaskSet, fitted_legend
from nextslice.images.region import Region
from nextslice.images.slicing import planes
from nextslice.images.source import Skipped
from nextslice.labels.deciding import Annotation, SliceAnswer
from nextslice.labels.events import Import
from nextslice.labels.image_ref import ImageRef
from nextslice.labels.service import AnnotationService
from nextslice.labels.slice_hashes import drawn_slices
from nextslice.labels.store import Store
from nextslice.labels.unfinished import stops_abruptly
from nextslice.labels.uploads.volumes import answered_ids

logger = logging.getLogger(__name__)
NOT_IMPORTED = "this mask was not imported"
PREDICTED = "it was exported with predictions in it, so only the slices that a person had confirmed are taken"
ImportAs = Literal["auto", "complete", "partial"]
MIN_SLICES_TO_TELL = 3
"""In a thinner volume, a mask on one slice is no sign of anything."""


@dataclass(frozen=True, eq=False)
class _File:
    """A mask that has been paired with its image."""

    case: Case
    masks: MaskSet
    sha256: str
    record: Record | None
    has_lost_its_record: bool


def import_labels(folder: Path, store: Store, annotations: AnnotationService, settings: Settings) -> list[Skipped]:
    """Import the masks that can be paired with an image. Returns what was left out or guessed, and why.

    A mask that was imported before is passed over, so a restart adds nothing.
    """
    if not folder.is_dir():
        raise UserError(f"--conf import_labels {folder}: there is no such folder.")
    legend = replace(store.labels.classes.legend, has_chosen_values=settings.label_values is not None)
    dataset, importer = store.dataset, _Importer(store, annotations, settings.import_as, legend)
    proposals = settings.proposals and settings.proposals.resolve()
    if proposals == folder.resolve():
        raise UserError(f"{folder} is given both as import_labels and as proposals. Are its masks finished, or not?")

    def descend(inner: Path) -> bool:
        return not is_state_folder(inner) and inner.resolve() != proposals

    pairing = pair_masks(folder, dataset.targets, legend, not_masks=dataset.unused, descend=descend)
    skipped = [replace(each, reason=f"{NOT_IMPORTED}: {each.reason}") for each in pairing.problems] + pairing.notes

    @contextmanager
    def noting_failure(masks: MaskSet) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            skipped.append(Skipped(masks.shown, f"{NOT_IMPORTED}: {error}", masks.is_dicom))

    for masks in pairing.sets:
        with noting_failure(masks):
            importer.add(masks)
    for file in importer.files:
        with noting_failure(file.masks):
            if caveat := importer.take(file):
                reason = f"{caveat}. If the mask is complete, add --conf import_as complete"
                skipped.append(Skipped(file.masks.shown, reason, file.masks.is_dicom))
    logger.info("Imported %d new mask(s) from %s", importer.count, folder)
    skipped += [Skipped(".", note) for note in importer.notes()]
    return [replace(each, file=str(PurePosixPath(folder.resolve().name, each.file))) for each in skipped]


class _Importer:
    def __init__(self, store: Store, annotations: AnnotationService, import_as: ImportAs, legend: Legend) -> None:
        self.count = 0
        self.files: list[_File] = []
        self._store, self._annotations, self._import_as = store, annotations, import_as
        self._classes, self._legend = store.labels.classes, legend
        self._read = lru_cache(1)(self._read_anew)
        self._drawn_somewhere: set[str] | None = None
        self._opinions: dict[tuple[str, str], Path] = {}
        self._notes: dict[str, None] = {}
        self._passed_over: set[str] = set()

    def add(self, masks: MaskSet) -> None:
        file = _File(self._store.dataset.by_key[masks.target.key], masks, masks.digest(), *masks.record())
        # A series may have a SEG for each class, and one of ours for each export. Two opinions are a conflict.
        for name in masks.read(self._legend).classes if masks.is_dicom and not file.record else ():
            if self._opinions.setdefault((masks.target.key, name), masks.path) != masks.path:
                raise UserError(f"another SEG or structure set of the same series has the class {name}")
        self.files.append(file)

    def notes(self) -> list[str]:
        """Say what was passed over or guessed in the masks that have been read."""
        passed_over = (
            f"its masks also hold {', '.join(sorted(self._passed_over))}, which is no class and is passed over"
        )
        return [*self._notes, *([passed_over] if self._passed_over else [])]

    @cached_property
    def _fitted_legend(self) -> Legend:
        legend, note = fitted_legend((file.masks for file in self.files), self._legend)
        self._notes |= {note: None} if note else {}
        return legend

    def _read_anew(self, file: _File) -> Drawing:
        drawing = file.masks.read(self._fitted_legend)
        self._notes |= {drawing.note: None} if drawing.note else {}
        self._passed_over.update(drawing.passed_over)
        return drawing

    def take(self, file: _File) -> str | None:
        """Import what is new of a mask. Returns why it was not taken as complete, if that was a guess."""
        volume, record = file.case.volume, file.record
        if record and (record.axis, record.total_slices) != (volume.axis, volume.slices):
            raise UserError(f"it was labelled along axis {record.axis}, and this study slices along {volume.axis}")
        events = self._store.labels.index.of(volume.key).events
        earlier = [event for event in events if isinstance(event, Import) and event.imported_sha256 == file.sha256]
        has_predictions = record and record.holds in ("complete", "predicted") and not record.is_all_confirmed
        if record and not (has_predictions and self._import_as == "complete"):
            parts = [(names, dict.fromkeys(slices)) for names, slices in record.by_answer().items()]
            parts += [(part.classes, {part.slice: part.region}) for part in record.partial]
            done = {(index, event.regions.get(index)) for event in earlier for index in event.confirmed}
            added = [
                self._add(file, names, regions, PREDICTED if has_predictions else None)
                for names, regions in parts
                if done.isdisjoint(regions.items())
            ]
            self.count += any(added)
            return PREDICTED if has_predictions else None
        if earlier and not (earlier[-1].caveat and self._import_as == "complete"):
            self._take_new_classes(file, earlier)
            return earlier[-1].caveat if self._import_as == "auto" else None
        names, slices, caveat = self._coverage(file)
        self.count += self._add(file, names, dict.fromkeys(slices), None if self._import_as == "complete" else caveat)
        return caveat if self._import_as == "auto" else None

    def _take_new_classes(self, file: _File, earlier: list[Import]) -> None:
        """Import the structures of a mask that were passed over, and have since become classes."""
        had = {self._classes.numbers.get(key) for event in earlier for key in event.classes}
        new = [name for number, name in enumerate(self._classes.names, 1) if number not in had]
        if new and (self._read(file).has_names or self._legend.has_chosen_values):
            names, slices, _ = self._coverage(file)
            if not set(new).isdisjoint(names):
                self.count += self._add(file, names, dict.fromkeys(slices), earlier[-1].caveat)

    def _coverage(self, file: _File) -> tuple[tuple[str, ...], list[int], str | None]:
        """The classes and slices that a mask with no record answers for, and why not all."""
        drawing = self._read(file)
        volume = file.case.volume
        names = drawing.classes
        slices = list(range(volume.slices))
        drawn = drawn_slices(drawing.mask, volume.axis)
        caveats = []
        if drawing.unknown is not None:
            is_unknown = planes(drawing.unknown, volume.axis).any(axis=(1, 2))
            if not (known := np.flatnonzero(~is_unknown).tolist()):
                raise UserError("it leaves a part of every slice unknown")
            if known != slices and not (self._import_as == "complete" and file.masks.files[0].slice is not None):
                return (
                    names,
                    known,
                    f"it has only {len(known)} of the {volume.slices} slices, so the rest stay unlabelled",
                )
        if self._import_as == "complete":
            return names, slices, None
        is_partial = self._import_as == "partial" or file.has_lost_its_record
        alone = sum(index - 1 not in drawn and index + 1 not in drawn for index in drawn)
        if (is_partial or (volume.slices >= MIN_SLICES_TO_TELL and 2 * alone > len(drawn))) and drawn != slices:
            slices = drawn
            caveats.append(f"only {len(drawn)} of its {volume.slices} slices are drawn on, so the rest stay unlabelled")
        elif volume.slices >= MIN_SLICES_TO_TELL and _seems_unfinished(drawing, file.case):
            slices = drawn
            caveats.append(
                f"it is drawn on {len(drawn)} of its {volume.slices} slices, and stops where the structure "
                "seems to go on, so the rest stay unlabelled"
            )
        if is_partial or (len(names) > 1 and not drawing.has_names):
            shown_classes = self._drawn_classes(drawing) if is_partial else self._classes_in_any_mask()
            if shown_classes and (absent := [name for name in names if name not in shown_classes]):
                names = tuple(name for name in names if name in shown_classes)
                caveats.append(
                    f"{'it does not show' if is_partial else 'no mask shows'} {', '.join(absent)}, which stays unknown"
                )
        return names, slices, "; ".join(caveats) or None

    def _drawn_classes(self, drawing: Drawing) -> set[str]:
        return {self._classes.names[number - 1] for number in np.unique(drawing.mask[drawing.mask > 0])}

    def _classes_in_any_mask(self) -> set[str]:
        """A patient may have no tumour, but if no mask has any, it was probably never drawn."""
        if self._drawn_somewhere is None:
            self._drawn_somewhere = set()
            for file in self.files:
                if len(self._drawn_somewhere) < len(self._classes.classes):
                    with suppress(UserError):  # it is reported when its turn comes
                        self._drawn_somewhere |= self._drawn_classes(self._read(file))
        return self._drawn_somewhere

    def _add(
        self, file: _File, names: tuple[str, ...], regions: dict[int, Region | None], caveat: str | None = None
    ) -> bool:
        drawing, case, classes = self._read(file), file.case, self._classes
        wanted = {classes.legend.number(name) for name in names}
        answered = tuple(name for name in drawing.classes if classes.legend.number(name) in wanted)
        stack = planes(drawing.mask, case.volume.axis)
        annotation = Annotation(
            {index: stack[index] for index in regions},
            classes.ids,
            answered_ids(answered, classes),
            {index: SliceAnswer("imported", region=region) for index, region in regions.items()},
        )
        ref = ImageRef(case.name, case.volume, case)
        return bool(answered and self._annotations.import_mask(ref, annotation, sha256=file.sha256, caveat=caveat))


def _seems_unfinished(drawing: Drawing, case: Case) -> bool:
    stack = case.volume.slicing.stack
    return stops_abruptly(stack(drawing.mask[None] > 0)[:, 0], lambda: stack(case.read().voxels))
