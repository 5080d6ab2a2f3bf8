"""The parts of a study's state, opened together."""

import math
import threading
from collections.abc import Callable
from pathlib import Path

from nextslice.dataset.cases import Case, Dataset, Screening
from nextslice.dataset.catalog import Catalog
from nextslice.dataset.pacs_cache import PacsCache
from nextslice.dataset.settings import Settings
from nextslice.dataset.state.database import Database
from nextslice.dataset.state.formats import refuse_newer
from nextslice.dataset.state.paths import StudyPaths
from nextslice.dataset.voxels import VoxelCache
from nextslice.errors import NotFoundError
from nextslice.images.dicom.header_index import HeaderIndex
from nextslice.labels.assignments import Leaser
from nextslice.labels.image_ref import ImageRef
from nextslice.labels.labels import Labels, LabelView
from nextslice.labels.sightings import Sightings
from nextslice.labels.split import ValidationSplit
from nextslice.labels.uploads.served import ServedMasks

LISTED_NAMES = 10
FROM_PACS = Path("pacs")


class Store:
    """A study's images, labels and assignments. It holds the state folder's lock until it is closed.

    Args:
        validation: Whether some volumes are kept for validation.
        screen: Gives what the method makes of the images, after each scan, and each label if it asks for that.
        seconds_a_scan: How long one scan may spend on reading images. The next goes on where it stopped.
    """

    def __init__(
        self,
        studies: str | Path,
        settings: Settings,
        *,
        validation: bool,
        screen: Callable[[Dataset, LabelView], Screening],
        seconds_a_scan: float = math.inf,
    ) -> None:
        paths = StudyPaths.of(studies, settings.state_dir)
        self.name, self.folder = paths.name, paths.state
        self._validation = validation
        self._screen = screen
        self._seconds_a_scan = seconds_a_scan
        self._scanning = threading.Lock()
        refuse_newer(self.folder)
        self._lock = paths.prepare_state()
        try:
            self.database = Database(self.folder)
            self.labels = Labels(self.database, self.folder)
            self.labels.recover()
            self.labels.catch_up()
            self.labels.configure_classes(
                settings.labels, max_classes=settings.MAX_CLASSES, values=settings.label_values
            )
            self.pacs_cache, self.imports = None, settings.import_labels
            if paths.pacs:
                self.pacs_cache = PacsCache(paths.pacs, paths.images, segmentations=self.imports == FROM_PACS)
                self.imports = self.pacs_cache.segmentations if self.imports == FROM_PACS else self.imports
                self.pacs_cache.start()
            ignored = {folder.resolve() for folder in (self.imports, settings.proposals) if folder}
            index = HeaderIndex(self.folder / "cache" / "dicom.json")
            self.catalog = Catalog(
                self.database,
                paths.images,
                plane=settings.plane,
                channels=settings.channels,
                ignored=ignored,
                index=index,
                labelled_axis=self._labelled_axis,
            )
            self.assignments = Leaser(self.database, self.labels, 60 * settings.lease_minutes)
            self.sightings = Sightings(self.database)
            self.served = ServedMasks(self.database)
            self.voxels = VoxelCache(self.folder / "cache")
            self._screening = Screening()
            self.scan()
        except BaseException:
            self._lock.release()
            raise

    @property
    def dataset(self) -> Dataset:
        return self.catalog.dataset

    @property
    def screening(self) -> Screening:
        if self._screening.labels_version not in (None, self.labels.index.latest):
            self._screening = self._screen(self.dataset, self.labels.now())
        return self._screening

    @property
    def split(self) -> ValidationSplit:
        return ValidationSplit(self.dataset, self.labels.index, self._validation, self.screening.unwanted)

    @property
    def is_fully_labelled(self) -> bool:
        split = self.split
        return bool((split.dataset.marking(split.label_index.closed()) | split.dataset.whole(split.unwanted)).all())

    def scan(self) -> None:
        with self._scanning:
            self.catalog.scan(self.labels.index.volumes, self._seconds_a_scan)
            self._screening = self._screen(self.dataset, self.labels.now())

    def find(self, image_id: str) -> ImageRef:
        """Resolve a request's or a volume's id. An id is only ever looked up, never used as a path."""
        ref = self._look_up(image_id)
        if not (ref and ref.case and ref.case.is_current):
            self.scan()
            ref = self._look_up(image_id)
        if ref is None:
            if self.catalog.unread:
                self.catalog.check_has_images()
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
        self.database.close()
        self._lock.release()

    def _labelled_axis(self, name: str) -> int | None:
        latest = (known.events[-1] for known in self.labels.index.volumes.values())
        return next((event.volume.axis for event in latest if event.name == name), None)

    def _look_up(self, image_id: str) -> ImageRef | None:
        dataset = self.dataset
        if case := dataset.by_name.get(image_id):
            return ImageRef(case.name, case.volume, case)
        if (assignment := self.assignments.get(image_id)) and (volume := self.catalog.volume(assignment.key)):
            case = dataset.by_key.get(assignment.key)
            return ImageRef(case.name if case else assignment.name, volume, case, assignment)
        return None
