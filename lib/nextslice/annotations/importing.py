"""Importing a folder of existing masks."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path, PurePosixPath
from typing import Literal

import numpy as np

from nextslice.annotations.event_files import file_digest
from nextslice.annotations.events import Import
from nextslice.annotations.image_ref import ImageRef
from nextslice.annotations.service import Annotation, AnnotationService, SliceAnswer
from nextslice.annotations.slice_hashes import drawn_slices
from nextslice.annotations.store import Store
from nextslice.annotations.uploads import answered_ids
from nextslice.dataset.cases import Case
from nextslice.errors import UserError
from nextslice.images.dicom_index import DicomIndex
from nextslice.images.discover import Skipped, shown, walk, without_mask_ending
from nextslice.images.formats import reading, split_suffix
from nextslice.images.masks import Drawing, read_mask
from nextslice.images.record import Record
from nextslice.images.region import Region
from nextslice.images.seg import Seg
from nextslice.images.slicing import planes
from nextslice.storage.paths import is_state_folder

logger = logging.getLogger(__name__)
ImportAs = Literal["auto", "complete", "partial"]
MIN_SLICES_TO_TELL = 3
"""In a thinner volume, a mask on one slice is no sign of anything."""


@dataclass(frozen=True, eq=False)
class _File:
    """A mask that has been paired with its image."""

    case: Case
    sha256: str
    record: Record | None
    read: Callable[[], Drawing]
    has_lost_its_record: bool = False


def import_labels(folder: Path, store: Store, annotations: AnnotationService, import_as: ImportAs) -> list[Skipped]:
    """Pair masks with images by name, and SEGs by the series that they refer to. Returns what was left out, and why.

    A mask that was imported before is passed over, so a restart adds nothing.
    """
    if not folder.is_dir():
        raise UserError(f"--conf import_labels {folder}: there is no such folder.")
    importer, index, skipped = _Importer(store, annotations, import_as), DicomIndex(), []
    images = {path.resolve() for case in store.dataset.cases for path in case.source.paths}
    found = list(walk(folder, lambda inner: not is_state_folder(inner)))
    members = {path: index.look_up(path, "") for _, _, others in found for path in others}
    # Of several exports of one series, the last has the last word.
    segs = sorted(
        (p for p, m in members.items() if m.kind in ("segmentation", "damaged")), key=lambda p: members[p].made
    )

    def leave_out(path: Path, reason: str) -> None:
        skipped.append(Skipped(f"{folder.name}/{shown(path, folder)}", reason, path in members))

    @contextmanager
    def noting_failure(path: Path) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            leave_out(path, f"this mask was not imported: {error}")

    for path in [path for _, known, _ in found for path in known if path.resolve() not in images] + segs:
        with noting_failure(path):
            if path in members and members[path].kind == "damaged":
                raise UserError("it is damaged, or not DICOM")
            importer.files[path] = importer.seg(path) if path in members else importer.mask(path, shown(path, folder))
    for path, file in importer.files.items():
        with noting_failure(path):
            if caveat := importer.take(file):
                leave_out(path, f"{caveat}. If the mask is complete, add --conf import_as complete")
    logger.info("Imported %d new mask(s) from %s", importer.count, folder)
    return skipped


class _Importer:
    def __init__(self, store: Store, annotations: AnnotationService, import_as: ImportAs) -> None:
        self.count = 0
        self.files: dict[Path, _File] = {}
        self._store, self._annotations, self._import_as = store, annotations, import_as
        self._classes = store.labels.classes
        self._read = lru_cache(1)(lambda file: file.read())
        self._drawn_somewhere: set[str] | None = None
        self._paired: dict[str, str] = {}
        self._by_ending: dict[str, list[Case]] = defaultdict(list)
        for name, case in store.dataset.by_name.items():
            parts = PurePosixPath(name).parts
            for first in range(len(parts)):
                self._by_ending["/".join(parts[first:])].append(case)

    def mask(self, path: Path, file: str) -> _File:
        stem = split_suffix(file)[0]
        case, record = self._image(stem if stem in self._by_ending else without_mask_ending(stem)), Record.beside(path)
        if (other := self._paired.setdefault(case.volume.key, file)) != file:
            raise UserError(f"{other} is a mask of the same image")
        names, values = (record.classes, record.values) if record else (None, None)
        with reading(path):
            digest = file_digest(path)
        return _File(
            case, digest, record, partial(read_mask, path, case.volume.layout, self._classes.legend, names, values)
        )

    def seg(self, path: Path) -> _File:
        def read() -> Drawing:
            with reading(path):
                return Seg.open(path).drawing(case.volume.layout.grid, self._classes.legend)

        with reading(path):
            seg = Seg.open(path)
            case, record, digest = self._image(seg.series), seg.record, file_digest(path)
        # A series may have a SEG for each class, and one of ours for each export. Two opinions are a conflict.
        for name in () if record else read().classes:
            if self._paired.setdefault(f"{case.volume.key}/{name}", str(path)) != str(path):
                raise UserError(f"another SEG of the same series has the class {name}")
        return _File(case, digest, record, read, seg.has_lost_its_record)

    def take(self, file: _File) -> str | None:
        """Import what is new of a mask. Returns why it was not taken as complete, if that was a guess."""
        volume, record = file.case.volume, file.record
        if record and (record.axis, record.total_slices) != (volume.axis, volume.slices):
            raise UserError(f"it was labelled along axis {record.axis}, and this study slices along {volume.axis}")
        events = self._store.labels.index.of(volume.key).events
        earlier = [event for event in events if isinstance(event, Import) and event.imported_sha256 == file.sha256]
        if record:
            parts = [(names, dict.fromkeys(slices)) for names, slices in record.by_answer().items()]
            parts += [(part.classes, {part.slice: part.region}) for part in record.partial]
            done = {(index, event.regions.get(index)) for event in earlier for index in event.confirmed}
            added = [self._add(file, names, regions) for names, regions in parts if done.isdisjoint(regions.items())]
            self.count += any(added)
            return None
        if earlier and not (earlier[-1].caveat and self._import_as == "complete"):
            return earlier[-1].caveat if self._import_as == "auto" else None
        names, slices, caveat = self._coverage(file)
        self.count += self._add(file, names, dict.fromkeys(slices), caveat)
        return caveat if self._import_as == "auto" else None

    def _coverage(self, file: _File) -> tuple[tuple[str, ...], list[int], str | None]:
        """The classes and slices that a mask with no record answers for, and why not all."""
        drawing, volume, caveats = self._read(file), file.case.volume, []
        names, slices, drawn = drawing.classes, list(range(volume.slices)), drawn_slices(drawing.mask, volume.axis)
        if self._import_as == "complete":
            return names, slices, None
        is_partial = self._import_as == "partial" or file.has_lost_its_record
        alone = sum(index - 1 not in drawn and index + 1 not in drawn for index in drawn)
        if (is_partial or (volume.slices >= MIN_SLICES_TO_TELL and 2 * alone > len(drawn))) and drawn != slices:
            slices = drawn
            caveats.append(f"only {len(drawn)} of its {volume.slices} slices are drawn on, so the rest stay unlabelled")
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
            for file in self.files.values():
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

    def _image(self, name: str) -> Case:
        cases = self._by_ending.get(name) or []
        if len({case.volume.key for case in cases}) > 1:
            raise UserError(f"its name fits several images: {', '.join(case.name for case in cases)}")
        if not cases:
            raise UserError(f"no image is called {name}")
        return cases[0]
