"""A study's images: finding them, and reading their slices as a person sees them."""

from pathlib import Path

import numpy as np

from nextslice.arrays import Array
from nextslice.dataset.cases import Case, Dataset
from nextslice.dataset.screen.pixels import Pixels
from nextslice.dataset.settings import Settings
from nextslice.errors import UserError
from nextslice.images.source import Skipped
from nextslice.interaction.views import Picture
from nextslice.labels.following import LabelFollower
from nextslice.labels.image_ref import ImageRef
from nextslice.labels.service import AnnotationService
from nextslice.labels.store import Store
from nextslice.study.imports import StudyImports
from nextslice.study.reslicing import reslice


class StudyImages:
    """The pool. Opening it lets labels follow the images that have grown, and imports the masks that came with it."""

    def __init__(self, store: Store, service: AnnotationService, settings: Settings) -> None:
        self._store = store
        self._follower = LabelFollower(store, service)
        self._follower.follow()
        if settings.reslice:
            reslice(store)
        self.imports = StudyImports(store, service, settings)

    @property
    def folder(self) -> Path:
        return self._store.catalog.root

    @property
    def dataset(self) -> Dataset:
        return self._store.dataset

    @property
    def unread(self) -> int:
        """How many images have been found, and are not yet part of the pool."""
        return self._store.catalog.unread

    @property
    def skipped(self) -> list[Skipped]:
        """Every file that is left out, with the reason."""
        return [*self._store.dataset.skipped, *self.imports.skipped, *self._store.screening.skipped]

    @property
    def files_like_masks(self) -> list[str]:
        """The files in the studies folder that are left alone, as they look like masks."""
        return self._store.catalog.masks

    def find(self, image_id: str) -> ImageRef:
        """Look up a request's or a volume's id."""
        return self._store.find(image_id)

    def case(self, key: str) -> Case:
        return self._store.case(key)

    def pixels(self, case: Case) -> Pixels:
        """Return a case's slices, encoded for a browser. Reading one of them costs one slice."""
        return Pixels(case.volume, self._store.voxels.of(case), case.display)

    def picture(self, case: Case, index: int, channel: int = 0, limits: tuple[float, float] | None = None) -> Picture:
        """Return a slice as a person sees it, for clicks. Its pixels are read only when they are needed."""
        if not 0 <= channel < case.volume.channels or (limits and limits[0] >= limits[1]):
            raise UserError(f"{case.name} has no such channel or window.")

        def read() -> Array:
            return np.moveaxis(np.atleast_3d(self.pixels(case).brightness(index, channel, limits)), -1, 0)

        return Picture(case.volume.key, index, (channel, *(limits or ())), case.volume.slicing.shape[::-1], read)

    def rescan(self) -> None:
        self._store.scan()
        self._follower.follow()

    def check_available(self) -> None:
        """Raise `UnavailableError` if the images or the state have been moved or unmounted."""
        self._store.catalog.check_available()
