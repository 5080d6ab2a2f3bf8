"""The parts of a study's state, opened together."""

import threading
from dataclasses import dataclass
from pathlib import Path

from nextslice.annotations.assignments import Assignment, Assignments
from nextslice.annotations.labels import Labels
from nextslice.annotations.served import ServedMasks
from nextslice.annotations.split import ValidationSplit
from nextslice.dataset.cases import Case, Dataset, Volume
from nextslice.dataset.catalog import Catalog
from nextslice.dataset.pacs_cache import PacsCache
from nextslice.errors import ConflictError, NotFoundError
from nextslice.images.dicom_index import DicomIndex
from nextslice.methods.deal.frame_classes import FrameClasses
from nextslice.rounds.records import Rounds
from nextslice.settings import Settings
from nextslice.storage.database import Database
from nextslice.storage.formats import refuse_newer
from nextslice.storage.paths import StudyPaths, claim

LISTED_NAMES = 10
FROM_PACS = Path("pacs")


@dataclass(frozen=True)
class ImageRef:
    """What an id stands for: a volume, perhaps by way of a request."""

    name: str
    volume: Volume
    case: Case | None
    """None if the request's image has since changed or gone."""
    request: Assignment | None = None

    def on_disk(self) -> Case:
        if self.case is None:
            raise ConflictError(f"{self.name} has changed or gone since it was requested. Ask for another sample.")
        return self.case

    def check_slice(self, index: int) -> None:
        if not 0 <= index < self.volume.slices:
            raise NotFoundError(f"There is no slice {index}. Those of {self.name} are 0 to {self.volume.slices - 1}.")


class Store:
    def __init__(self, studies: str | Path, settings: Settings, *, validation: bool) -> None:
        paths = StudyPaths.of(studies, settings.state_dir)
        self.name, self.folder = paths.name, paths.state
        self._validation = validation
        self._scanning = threading.Lock()
        refuse_newer(self.folder)
        self._lock = claim(self.folder, private=bool(paths.pacs))
        try:
            self._database = Database(self.folder)
            self.labels = Labels(self._database, self.folder)
            self.labels.recover()
            self.labels.catch_up()
            self.labels.adopt_classes(settings.labels)
            self.pacs_cache, self.imports = None, settings.import_labels
            if paths.pacs:
                self.pacs_cache = PacsCache(paths.pacs, paths.images, segmentations=self.imports == FROM_PACS)
                self.imports = self.pacs_cache.segmentations if self.imports == FROM_PACS else self.imports
                self.pacs_cache.start()
            ignored = {self.imports.resolve()} if self.imports else set()
            index = DicomIndex(self.folder / "cache" / "dicom.json")
            self.catalog = Catalog(self._database, paths.images, plane=settings.plane, ignored=ignored, index=index)
            self.requests = Assignments(self._database)
            self.sent = ServedMasks(self._database)
            self.rounds = Rounds(self._database, self.folder)
            self.frame_classes = FrameClasses(settings.classes, self.labels.classes) if settings.is_deal else None
            self.scan()
        except BaseException:
            self._lock.release()
            raise

    @property
    def dataset(self) -> Dataset:
        return self.catalog.dataset

    @property
    def split(self) -> ValidationSplit:
        unwanted = self.frame_classes.unwanted if self.frame_classes else frozenset()
        return ValidationSplit(self.dataset, self.labels.label_index, self._validation, unwanted)

    @property
    def is_fully_labelled(self) -> bool:
        split = self.split
        return bool((split.dataset.marking(split.label_index.closed()) | split.dataset.whole(split.unwanted)).all())

    def scan(self) -> None:
        with self._scanning:
            self.catalog.scan(self.labels.label_index.volumes)
            if self.frame_classes:
                self.frame_classes.update(self.dataset)

    def find(self, image_id: str) -> ImageRef:
        """Resolve a request's or a volume's id. An id is only ever looked up, never used as a path."""
        ref = self._look_up(image_id)
        if not (ref and ref.case and ref.case.is_current):
            self.scan()
            ref = self._look_up(image_id)
        if ref is None:
            names = [case.name for case in self.dataset.cases]
            known = (
                ", ".join(names) if 0 < len(names) <= LISTED_NAMES else f"the {len(names)} at /datastore/?output=all"
            )
            raise NotFoundError(f"There is no request or image {image_id!r}. The images are {known}.")
        return ref

    def case(self, key: str) -> Case:
        if (case := self.dataset.by_key.get(key)) is None:
            raise NotFoundError("The image has changed or gone. Ask for another sample.")
        return case

    def close(self) -> None:
        self._database.close()
        self._lock.release()

    def _look_up(self, image_id: str) -> ImageRef | None:
        dataset = self.dataset
        if case := dataset.by_name.get(image_id):
            return ImageRef(case.name, case.volume, case)
        if (request := self.requests.get(image_id)) and (volume := self.catalog.volume(request.key)):
            case = dataset.by_key.get(request.key)
            return ImageRef(case.name if case else request.name, volume, case, request)
        return None
