"""Save a folder's existing masks as labels, and correct them when the folder is to be read otherwise."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from nextslice.dataset.cases import Case
from nextslice.dataset.settings import Settings
from nextslice.dataset.state.paths import is_state_folder
from nextslice.durable import write_text
from nextslice.errors import UserError
from nextslice.images.masks.legend import VOID
from nextslice.images.masks.record import Record
from nextslice.images.masks.tables import table_for
from nextslice.images.region import Region
from nextslice.images.slicing import planes
from nextslice.labels.class_changes import EditClass
from nextslice.labels.deciding import Annotation, SliceAnswer
from nextslice.labels.events import Import
from nextslice.labels.image_ref import ImageRef
from nextslice.labels.index import VolumeLabels
from nextslice.labels.mask_folder import CaseMask, Covered, ImportAs, MaskFolder, rough_slices
from nextslice.labels.service import AnnotationService
from nextslice.labels.store import Store
from nextslice.labels.uploads.volumes import answered_ids

logger = logging.getLogger(__name__)
PREDICTED = "it was exported with predictions in it, so only the slices that a person had confirmed are taken"
IF_COMPLETE = "If the mask is complete, add --conf import_as complete"
REPLACED = "it is now read otherwise, and has replaced what it gave before"
PARTLY_KEPT = "it is now read otherwise, but the slices that people have answered for or signed keep their labels"
CHECKED_FILE = "cache/imports.txt"
"""Lists the imports that reading again would not change, so that a restart reads no mask. It is safe to delete."""


def import_labels(
    folder: Path, store: Store, service: AnnotationService, settings: Settings, said: Mapping[int, str] | None = None
) -> MaskFolder:
    """Import what is new in a folder. The result says what was left out, and whether the user must be asked.

    Args:
        said: The class for each value. By default, what the user last said of this folder.
    """
    if not folder.is_dir():
        raise UserError(f"--conf import_labels {folder}: there is no such folder.")
    proposals = settings.proposals and settings.proposals.resolve()
    if proposals == folder.resolve():
        raise UserError(f"{folder} is given both as import_labels and as proposals. Are its masks finished, or not?")
    classes = store.labels.classes
    said = said or last_said(folder, store)
    masks = MaskFolder(
        folder,
        store.dataset,
        replace(classes.legend, has_chosen_values=bool(classes.configured_values or settings.label_values)),
        import_as=settings.import_as,
        said=said,
        descend=lambda inner: not is_state_folder(inner) and inner.resolve() != proposals,
    )
    _nest_regions(masks, store, service)
    count = _Importer(masks, store, service, settings, said).run()
    logger.info("Imported %d new mask(s) from %s", count, folder)
    return masks


def last_said(folder: Path, store: Store) -> dict[int, str] | None:
    """Return the user's last answer on what a folder's values mean. It is kept with the labels that it gave."""
    start = f"{folder.resolve().name}/"
    imports = (event for known in store.labels.index.volumes.values() for event in _standing(known))
    answered = [event for event in imports if event.said and (event.source or "").startswith(start)]
    return max(answered, key=lambda event: event.time).said if answered else None


def _standing(known: VolumeLabels) -> list[Import]:
    """Return a volume's imports that no later one has taken back."""
    imports = [event for event in known.events if isinstance(event, Import)]
    replaced = {number for event in imports for number in event.replaces}
    return [event for event in imports if event.id not in replaced and event.entries]


def _nest_regions(masks: MaskFolder, store: Store, service: AnnotationService) -> None:
    """In a study with no labels yet, put classes inside each other as nnU-Net's regions have them."""
    if store.labels.index.volumes or not masks.masks or masks.legend.nested:
        return
    ids = store.labels.classes.ids
    with suppress(UserError):  # it is reported with its masks
        if table := table_for(masks.masks[0].masks.files[0].tables, masks.legend):
            for inner, outer in table.nesting(masks.legend).items():
                service.change_classes(EditClass(id=ids[inner - 1], parent=ids[outer - 1]), author="import")


class _Importer:
    def __init__(
        self,
        folder: MaskFolder,
        store: Store,
        service: AnnotationService,
        settings: Settings,
        said: Mapping[int, str] | None,
    ) -> None:
        self._folder = folder
        self._store = store
        self._service = service
        self._settings = settings
        self._said = dict(said) if said else None
        self._classes = store.labels.classes
        self._count = 0
        self._checked: set[str] = set()
        self._checked_before: set[str] = set()
        with suppress(OSError, ValueError):
            self._checked_before = set((store.folder / CHECKED_FILE).read_text().split())
        paired = {(mask.sha256, mask.case.volume.key) for mask in folder.masks}
        self._unpaired: dict[str, list[Import]] = defaultdict(list)
        """By their hashes, the imported masks that are no longer paired with the image that they went to."""
        for key, known in store.labels.index.volumes.items():
            for event in _standing(known):
                if (event.imported_sha256, key) not in paired:
                    self._unpaired[event.imported_sha256].append(event)

    def run(self) -> int:
        """Returns how many masks added something."""
        for mask in self._folder.masks:
            try:
                self._take(mask)
            except UserError as error:
                self._folder.refuse(mask.masks, error)
        if self._checked != self._checked_before:
            write_text(self._store.folder / CHECKED_FILE, "\n".join(sorted(self._checked)))
        return self._count

    def _take(self, mask: CaseMask) -> None:
        import_as = self._settings.import_as
        standing = _standing(self._known(mask.case))
        same = [event for event in standing if event.imported_sha256 == mask.sha256]
        if not same:
            self._check_is_no_other_images(mask, has_imports=bool(standing))
        if mask.record and not (_has_predictions(mask.record) and import_as == "complete"):
            self._take_export(mask, mask.record, same)
            return
        if same:
            caveat = self._take_again(mask, same)
        else:
            covered = self._folder.coverage(mask, import_as)
            caveat = covered.caveat
            edited = [event for event in standing if event.source == mask.source]
            self._count += self._add(mask, covered, import_as, replaces=edited)
        if caveat and import_as == "auto":
            self._folder.note(mask, f"{caveat}. {IF_COMPLETE}")

    def _take_export(self, mask: CaseMask, record: Record, same: Sequence[Import]) -> None:
        volume = mask.case.volume
        if (record.axis, record.total_slices) != (volume.axis, volume.slices):
            raise UserError(f"it was labelled along axis {record.axis}, and this study slices along {volume.axis}")
        caveat = PREDICTED if _has_predictions(record) else None
        parts: list[tuple[tuple[str, ...], dict[int, Region | None]]]
        parts = [(names, dict.fromkeys(slices)) for names, slices in record.by_answer().items()]
        parts += [(part.classes, {part.slice: part.region}) for part in record.partial]
        done = {(index, event.regions.get(index)) for event in same for index in event.confirmed}
        added = [
            self._add(mask, Covered(names, list(regions), caveat), "auto", regions=regions)
            for names, regions in parts
            if done.isdisjoint(regions.items())
        ]
        self._count += any(added)
        if caveat:
            self._folder.note(mask, f"{caveat}. {IF_COMPLETE}")

    def _take_again(self, mask: CaseMask, same: Sequence[Import]) -> str | None:
        """Correct a mask that was imported before, if it would now be read otherwise. Returns its caveat."""
        last = same[-1]
        chosen = self._settings.import_as
        check = _digest(last.id, self._reading(mask), chosen, self._classes.ids)
        if check in self._checked_before:
            self._checked.add(check)
            return last.caveat
        is_otherwise = self._is_read_otherwise(mask, last)
        if not (is_otherwise or self._may_have_new_classes(mask, same)):
            return last.caveat
        import_as: ImportAs = last.import_as if chosen == "auto" else chosen
        covered = self._folder.coverage(mask, import_as)
        if (chosen == "auto" and not is_otherwise) or (chosen == "auto" and last.source is None):
            covered = replace(covered, slices=sorted(_confirmed(same)), caveat=last.caveat)
        if self._is_as_stored(mask, covered, same):
            self._checked.add(check)
            return last.caveat
        self._count += self._add(mask, covered, import_as, replaces=same)
        if is_otherwise and self._has_other_pixels(mask, same):
            is_all_ours = _confirmed(same) <= self._only_imported(mask.case)
            self._folder.note(mask, REPLACED if is_all_ours else PARTLY_KEPT)
        return covered.caveat

    def _is_read_otherwise(self, mask: CaseMask, last: Import) -> bool:
        """Only what the user says of the import counts. To rename, merge or renumber a class changes no label."""
        ids = self._classes.ids
        if last.reading != self._reading(mask) or self._settings.import_as not in ("auto", last.import_as):
            return True
        if last.classes != ids and set(last.classes) == set(ids):
            return self._classes.legend.values == tuple(range(1, len(ids) + 1))
        # Earlier releases read some pictures inside out.
        return last.source is None and len(ids) == 1 and not mask.masks.is_dicom and mask.masks.files[0].is_picture

    def _may_have_new_classes(self, mask: CaseMask, same: Sequence[Import]) -> bool:
        """Whether a structure that was passed over may since have become a class."""
        had = {self._classes.numbers.get(key) for event in same for key in event.classes}
        is_new = not had >= set(range(1, len(self._classes.ids) + 1))
        return is_new and mask.masks.says_what_it_shows(self._folder.legend)

    def _reading(self, mask: CaseMask) -> str:
        """Return a hash of what says what a mask's values mean, or nothing if only the classes' order does."""
        if mask.masks.is_dicom:
            return ""
        chosen = sorted(zip(self._classes.configured or (), self._classes.configured_values or (), strict=False))
        tables = [table.regions for table in mask.masks.files[0].tables]
        said = sorted((self._said or {}).items())
        return _digest(chosen, tables, said) if chosen or tables or said else ""

    def _is_as_stored(self, mask: CaseMask, covered: Covered, same: Sequence[Import]) -> bool:
        known = self._known(mask.case)
        by_people = known.confirmed.keys() - {
            index for index, history in known.confirmed.items() if all(isinstance(each, Import) for each in history)
        }
        answered = {self._classes.numbers.get(key) for event in same for key in event.answered}
        if answered != set(map(self._classes.legend.find, covered.classes)):
            return False
        return _confirmed(same) - by_people == set(covered.slices) - by_people and not self._has_other_pixels(
            mask, same
        )

    def _has_other_pixels(self, mask: CaseMask, same: Sequence[Import]) -> bool:
        axis = mask.case.volume.axis
        slices = list(same[-1].confirmed)
        before = planes(self._store.labels.now().whole(same[-1]), axis)[slices]
        return not np.array_equal(before, planes(self._folder.read(mask).mask, axis)[slices])

    def _check_is_no_other_images(self, mask: CaseMask, *, has_imports: bool) -> None:
        """Refuse a mask that went to another image before, as after files were renumbered."""
        cases = self._store.dataset.by_key
        for event in () if mask.masks.is_dicom else self._unpaired.get(mask.sha256, ()):
            owner = cases.get(event.volume.key)
            has_its_name = event.name == mask.case.name
            is_of_this_folder = (event.source or "").startswith(f"{self._folder.name}/")
            if not (has_its_name or (owner and is_of_this_folder)):
                continue
            if not has_imports and not self._folder.read(mask).mask.any():
                continue  # all blank masks of one size are the same
            if not self._settings.import_again:
                called = f"the image that is now called {owner.name}" if owner else "another image of this name"
                raise UserError(
                    f"it was imported for {called}, which keeps its label. "
                    f"If it is really the mask of {mask.case.name}, start once with --conf import_again true"
                )
            if owner:
                nothing = Annotation({}, self._classes.ids, ())
                self._service.import_mask(_ref(owner), nothing, imported_sha256=mask.sha256, replaces=(event.id,))

    def _add(
        self,
        mask: CaseMask,
        covered: Covered,
        import_as: ImportAs,
        *,
        regions: Mapping[int, Region | None] | None = None,
        replaces: Sequence[Import] = (),
    ) -> bool:
        drawing = self._folder.read(mask)
        axis = mask.case.volume.axis
        wanted = {self._classes.legend.number(name) for name in covered.classes}
        answered = tuple(name for name in drawing.classes if self._classes.legend.number(name) in wanted)
        if not answered:
            return False
        stack = planes(drawing.mask, axis)
        pixels = {index: stack[index] for index in covered.slices}
        rough = rough_slices(drawing, axis)
        for index, unknown in enumerate(() if drawing.unknown is None else planes(drawing.unknown, axis)):
            if unknown.all():  # it has no file, and the user has said that such a slice is blank
                rough.discard(index)
            elif index in pixels:
                pixels[index] = np.where(unknown, np.uint8(VOID), pixels[index])
        answers = {
            index: SliceAnswer("imported", region=(regions or {}).get(index), is_rough=index in rough)
            for index in covered.slices
        }
        event = self._service.import_mask(
            _ref(mask.case),
            Annotation(pixels, self._classes.ids, answered_ids(answered, self._classes), answers),
            imported_sha256=mask.sha256,
            caveat=None if import_as == "complete" else covered.caveat,
            source=mask.source,
            reading=self._reading(mask),
            import_as=import_as,
            said=self._said,
            replaces=tuple(event.id for event in replaces) if self._only_imported(mask.case) else (),
        )
        return event is not None

    def _only_imported(self, case: Case) -> set[int]:
        """Return the slices whose label an import may still replace."""
        known = self._known(case)
        confirmed = {} if known.signed(self._classes) else known.confirmed
        return {index for index, history in confirmed.items() if all(isinstance(each, Import) for each in history)}

    def _known(self, case: Case) -> VolumeLabels:
        return self._store.labels.index.of(case.volume.key)


def _has_predictions(record: Record) -> bool:
    return record.holds in ("complete", "predicted") and not record.is_all_confirmed


def _confirmed(events: Iterable[Import]) -> set[int]:
    return {index for event in events for index in event.confirmed}


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def _ref(case: Case) -> ImageRef:
    return ImageRef(case.name, case.volume, case)
