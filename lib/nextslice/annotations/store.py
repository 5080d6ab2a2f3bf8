"""The parts of a study's state, opened together."""

import threading
from dataclasses import dataclass
from pathlib import Path

from nextslice.annotations.assignments import Request, Requests
from nextslice.annotations.labels import Labels
from nextslice.annotations.served import SentLog
from nextslice.annotations.split import Split
from nextslice.dataset.cases import Entry, Inventory, Volume
from nextslice.dataset.catalog import Catalog
from nextslice.dataset.pacs_cache import Mirror
from nextslice.errors import ConflictError, NotFoundError
from nextslice.images.dicom_index import DicomIndex
from nextslice.methods.deal.frame_classes import FrameClasses
from nextslice.rounds.records import Rounds
from nextslice.settings import Settings
from nextslice.storage.database import Database
from nextslice.storage.formats import refuse_newer
from nextslice.storage.paths import Place, claim

LISTED_NAMES = 10
FROM_PACS = Path("pacs")


@dataclass(frozen=True)
class Subject:
    """What an id stands for: a volume, perhaps by way of a request."""

    name: str
    volume: Volume
    entry: Entry | None
    """None if the request's image has since changed or gone."""
    request: Request | None = None

    def on_disk(self) -> Entry:
        if self.entry is None:
            raise ConflictError(f"{self.name} has changed or gone since it was requested. Ask for another sample.")
        return self.entry

    def check_slice(self, index: int) -> None:
        if not 0 <= index < self.volume.slices:
            raise NotFoundError(f"There is no slice {index}. Those of {self.name} are 0 to {self.volume.slices - 1}.")


class Store:
    def __init__(self, studies: str | Path, settings: Settings, *, validation: bool) -> None:
        place = Place.of(studies, settings.state_dir)
        self.name, self.folder = place.name, place.state
        self._validation = validation
        self._scanning = threading.Lock()
        refuse_newer(self.folder)
        self._lock = claim(self.folder, private=bool(place.pacs))
        try:
            self._database = Database(self.folder)
            self.labels = Labels(self._database, self.folder)
            self.labels.recover()
            self.labels.catch_up()
            self.labels.adopt_classes(settings.labels)
            self.mirror, self.imports = None, settings.import_labels
            if place.pacs:
                self.mirror = Mirror(place.pacs, place.images, segmentations=self.imports == FROM_PACS)
                self.imports = self.mirror.segmentations if self.imports == FROM_PACS else self.imports
                self.mirror.start()
            ignored = {self.imports.resolve()} if self.imports else set()
            index = DicomIndex(self.folder / "cache" / "dicom.json")
            self.catalog = Catalog(self._database, place.images, plane=settings.plane, ignored=ignored, index=index)
            self.requests = Requests(self._database)
            self.sent = SentLog(self._database)
            self.rounds = Rounds(self._database, self.folder)
            self.frame_classes = FrameClasses(settings.classes, self.labels.classes) if settings.is_deal else None
            self.scan()
        except BaseException:
            self._lock.release()
            raise

    @property
    def inventory(self) -> Inventory:
        return self.catalog.inventory

    @property
    def split(self) -> Split:
        unwanted = self.frame_classes.unwanted if self.frame_classes else frozenset()
        return Split(self.inventory, self.labels.ledger, self._validation, unwanted)

    @property
    def is_fully_labelled(self) -> bool:
        split = self.split
        return bool((split.inventory.marking(split.ledger.closed()) | split.inventory.whole(split.unwanted)).all())

    def scan(self) -> None:
        with self._scanning:
            self.catalog.scan(self.labels.ledger.volumes)
            if self.frame_classes:
                self.frame_classes.update(self.inventory)

    def find(self, image_id: str) -> Subject:
        """Resolve a request's or a volume's id. An id is only ever looked up, never used as a path."""
        subject = self._look_up(image_id)
        if not (subject and subject.entry and subject.entry.is_current):
            self.scan()
            subject = self._look_up(image_id)
        if subject is None:
            names = [entry.name for entry in self.inventory.entries]
            known = (
                ", ".join(names) if 0 < len(names) <= LISTED_NAMES else f"the {len(names)} at /datastore/?output=all"
            )
            raise NotFoundError(f"There is no request or image {image_id!r}. The images are {known}.")
        return subject

    def entry(self, key: str) -> Entry:
        if (entry := self.inventory.by_key.get(key)) is None:
            raise NotFoundError("The image has changed or gone. Ask for another sample.")
        return entry

    def close(self) -> None:
        self._database.close()
        self._lock.release()

    def _look_up(self, image_id: str) -> Subject | None:
        inventory = self.inventory
        if entry := inventory.by_name.get(image_id):
            return Subject(entry.name, entry.volume, entry)
        if (request := self.requests.get(image_id)) and (volume := self.catalog.volume(request.key)):
            entry = inventory.by_key.get(request.key)
            return Subject(entry.name if entry else request.name, volume, entry, request)
        return None
