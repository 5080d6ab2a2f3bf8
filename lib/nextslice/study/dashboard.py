"""How a study stands, for the dashboard, the first page and scripts."""

from nextslice.labels.store import Store
from nextslice.rounds.messages import Setup
from nextslice.rounds.method import Method
from nextslice.rounds.scheduler import Scheduler
from nextslice.study.first_look import FirstLook, first_look
from nextslice.study.images import StudyImages
from nextslice.study.overview import Overview, overview
from nextslice.study.status import Status, status


class Dashboard:
    """These views only read."""

    def __init__(self, store: Store, scheduler: Scheduler, images: StudyImages, method: Method, setup: Setup) -> None:
        self._store = store
        self._scheduler = scheduler
        self._images = images
        self._method = method
        self._setup = setup

    def status(self) -> Status:
        return status(self._store, self._scheduler, self._method, self._setup, self._images.skipped)

    def overview(self) -> Overview:
        return overview(self.status(), self._store, self._scheduler, self._method)

    def first_look(self) -> FirstLook:
        return first_look(self._images, self._store.labels)
