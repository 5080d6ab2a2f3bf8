"""A copy of a PACS's series in the state folder, which is then read like any folder of DICOM.

Every round reads every image, and a PACS that is down must not stop the annotators.
"""

import logging
import random
import shutil
import threading
from pathlib import Path

from nextslice.durable import PARTIAL, replacing
from nextslice.errors import UserError
from nextslice.images.dicom import series_name
from nextslice.images.pacs import Pacs, PacsError, Series

logger = logging.getLogger(__name__)

FAILURES_IN_A_ROW = 3


class PacsCache:
    def __init__(self, pacs: Pacs, images: Path, *, segmentations: bool) -> None:
        self.images, self.segmentations = images, images.with_name("segmentations")
        self.problem: str | None = None
        self.closing = threading.Event()
        self._pacs, self._wants_segmentations = pacs, segmentations
        for folder in (self.images, self.segmentations):
            folder.mkdir(parents=True, exist_ok=True)

    def start(self) -> None:
        """With nothing copied yet, a PACS that fails stops the start."""
        self.update()
        if self.problem and not any(self.images.glob("[!.]*")):
            raise UserError(self.problem)

    def update(self) -> None:
        """A series appears whole or not at all. It goes only when a complete listing lacks it."""
        try:
            listed = self._pacs.series(segmentations=self._wants_segmentations)
        except UserError as error:
            problem: str | None = str(error)
        else:
            problem, names = self._fetch_missing(listed), {series_name(series.uid) for series in listed}
            for folder in [*self.images.iterdir(), *self.segmentations.iterdir()]:
                if folder.name.rpartition("_")[0] not in names:
                    shutil.rmtree(folder)
        if problem and problem != self.problem:
            logger.warning("%s The series fetched earlier stay in use, and no label is affected.", problem)
        self.problem = problem

    def _fetch_missing(self, listed: list[Series]) -> str | None:
        """One bad series must not hold up the others, nor an outage cost a time-out for each."""
        missing, problem, failures = [series for series in listed if not self._folder(series).is_dir()], None, 0
        random.shuffle(missing)  # so that the same few bad ones do not end every attempt
        for number, series in enumerate(missing, 1):
            if self.closing.is_set() or failures == FAILURES_IN_A_ROW:
                break
            logger.info("Fetching series %d of %d", number, len(missing))
            try:
                self._fetch(series)
                failures = 0
            except PacsError as error:
                problem, failures = f"The series {series_name(series.uid)} could not be fetched. {error}", failures + 1
        return problem

    def _folder(self, series: Series) -> Path:
        """Named with the number of instances, so that a series that has grown is fetched again."""
        parent = self.segmentations if series.modality == "SEG" else self.images
        return parent / f"{series_name(series.uid)}_{series.instances}"

    def _fetch(self, series: Series) -> None:
        folder = self._folder(series)
        partial, count = folder.with_name(PARTIAL + folder.name), 0
        shutil.rmtree(partial, ignore_errors=True)
        for count, dataset in enumerate(self._pacs.retrieve(series), 1):
            if self.closing.is_set():
                raise PacsError("The server is stopping.")
            with replacing(partial / f"{count:05d}.dcm") as temporary:
                dataset.save_as(temporary, write_like_original=False)
        if count < max(1, series.instances):
            raise PacsError(f"The PACS sent {count} of its {series.instances} instances.")
        for older in list(folder.parent.glob(f"{series_name(series.uid)}_*")):
            shutil.rmtree(older)
        partial.rename(folder)
