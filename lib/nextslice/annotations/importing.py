"""Importing a folder of finished masks."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from pathlib import Path, PurePosixPath

from nextslice.annotations.service import AnnotationService
from nextslice.annotations.store import ImageRef, Store
from nextslice.dataset.cases import Case
from nextslice.errors import UserError
from nextslice.images.dicom_index import DicomIndex
from nextslice.images.discover import Skipped, shown, walk, without_mask_ending
from nextslice.images.formats import reading, split_suffix
from nextslice.images.masks import Drawing, name_key, read_mask
from nextslice.images.record import Record
from nextslice.images.seg import Seg
from nextslice.storage.paths import is_state_folder

logger = logging.getLogger(__name__)


def import_labels(folder: Path, store: Store, annotations: AnnotationService) -> list[Skipped]:
    """Pair masks with images by name, and SEGs by the series that they refer to.

    A mask that was imported before is passed over, so a restart adds nothing.
    """
    if not folder.is_dir():
        raise UserError(f"--conf import_labels {folder}: there is no such folder.")
    importer, index, skipped = _Importer(store, annotations), DicomIndex(), []
    images = {path.resolve() for case in store.dataset.cases for path in case.source.paths}
    found = list(walk(folder, lambda inner: not is_state_folder(inner)))
    members = {path: index.look_up(path, "") for _, _, others in found for path in others}
    # Of several exports of one series, the last has the last word.
    segs = sorted(
        (p for p, m in members.items() if m.kind in ("segmentation", "damaged")), key=lambda p: members[p].made
    )
    for path in [path for _, known, _ in found for path in known if path.resolve() not in images] + segs:
        file = shown(path, folder)
        try:
            if path in members:
                importer.seg(path, is_damaged=members[path].kind == "damaged")
            else:
                importer.mask(path, file)
        except UserError as error:
            skipped.append(Skipped(f"{folder.name}/{file}", f"this mask was not imported: {error}", path in members))
    logger.info("Imported %d new mask(s) from %s", importer.count, folder)
    return skipped


class _Importer:
    def __init__(self, store: Store, annotations: AnnotationService) -> None:
        self.count = 0
        self._store, self._annotations, self._classes = store, annotations, store.labels.classes
        self._paired: dict[str, str] = {}
        self._by_ending: dict[str, list[Case]] = defaultdict(list)
        for name, case in store.dataset.by_name.items():
            parts = PurePosixPath(name).parts
            for first in range(len(parts)):
                self._by_ending["/".join(parts[first:])].append(case)

    def mask(self, path: Path, file: str) -> None:
        stem = split_suffix(file)[0]
        case, record = self._image(stem if stem in self._by_ending else without_mask_ending(stem)), Record.beside(path)
        if (other := self._paired.setdefault(case.volume.key, file)) != file:
            raise UserError(f"{other} is a mask of the same image")
        names = record.classes if record else None
        self._take(path, case, record, lambda: read_mask(path, case.volume.layout, self._classes, names))

    def seg(self, path: Path, *, is_damaged: bool) -> None:
        if is_damaged:
            raise UserError("it is damaged, or not DICOM")
        with reading(path):
            seg = Seg.open(path)
            case, record = self._image(seg.series), seg.record
            drawing = seg.drawing(case.volume.layout.grid, self._classes)
        # A series may have a SEG for each class, and one of ours for each export. Two opinions are a conflict.
        for name in () if record else drawing.classes:
            if self._paired.setdefault(f"{case.volume.key}/{name}", str(path)) != str(path):
                raise UserError(f"another SEG of the same series has the class {name}")
        self._take(path, case, record, lambda: drawing)

    def _image(self, name: str) -> Case:
        cases = self._by_ending.get(name) or []
        if len({case.volume.key for case in cases}) > 1:
            raise UserError(f"its name fits several images: {', '.join(case.name for case in cases)}")
        if not cases:
            raise UserError(f"no image is called {name}")
        return cases[0]

    def _take(self, path: Path, case: Case, record: Record | None, read: Callable[[], Drawing]) -> None:
        volume, read = case.volume, cache(read)
        with reading(path), path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        if record and (record.axis, record.total_slices) != (volume.axis, volume.slices):
            raise UserError(f"it was labelled along axis {record.axis}, and this study slices along {volume.axis}")
        versions = self._store.labels.label_index.of(volume.key).versions
        done = {index for version in versions if version.imported_sha256 == digest for index in version.confirmed}
        groups = record.by_answer() if record else {self._classes: list(range(volume.slices))}
        is_new = False
        for names, slices in groups.items():
            if done.isdisjoint(slices):
                answered = tuple(name for name in read().classes if name_key(name) in map(name_key, names))
                ref, drawing = ImageRef(case.name, volume, case), Drawing(read().mask, answered)
                is_new |= bool(self._annotations.import_mask(ref, drawing, slices, sha256=digest))
        self.count += is_new
