"""A copy of a PACS's series in the state folder, which is then read like any folder of DICOM.

Every round reads every image, and a PACS that is down must not stop the annotators.
"""

import logging
import os
import random
import shutil
import threading
import time
from collections import Counter
from pathlib import Path

from nextslice.durable import PARTIAL, check_in_place, replacing
from nextslice.errors import UnavailableError, UserError
from nextslice.images.dicom.headers import series_name
from nextslice.images.dicom.pacs import Pacs, PacsError, SearchResult, Series

logger = logging.getLogger(__name__)

FAILURES_IN_A_ROW = 3
SECONDS_BETWEEN_FIRST_SEARCHES = 5.0
MISSES_BEFORE_SETTING_ASIDE = 3
SECONDS_SET_ASIDE = 7 * 24 * 3600


class PacsCache:
    """Keep a folder in step with the series that a PACS lists.

    A series is fetched once two searches in a row give it the same number of instances, and appears whole or
    not at all. One that is no longer listed is set aside, and deleted only after a week.

    Args:
        pacs: The server and the query.
        images: The folder for the image series. The other folders lie beside it.
        segmentations: Whether to copy the SEGs too.
    """

    def __init__(self, pacs: Pacs, images: Path, *, segmentations: bool) -> None:
        self.images, self.segmentations = images, images.with_name("segmentations")
        self.problem: str | None = None
        self.closing = threading.Event()
        self._pacs, self._wants_segmentations = pacs, segmentations
        self._aside = images.with_name("unlisted")
        self._listed_before: set[Series] = set()
        self._waiting: list[Series] = []
        self._misses: Counter[Path] = Counter()
        for folder in (self.images, self.segmentations, self._aside):
            folder.mkdir(parents=True, exist_ok=True)
            for partial in folder.glob(f"{PARTIAL}*"):
                shutil.rmtree(partial)

    def start(self) -> None:
        """Fetch what the PACS has now. If it fails, this raises only when there are no earlier copies to work on."""
        # The query may have changed since the last start, so a series that it does not find goes aside at once.
        problem = self._synchronise(misses_allowed=0)
        if self._waiting:
            time.sleep(SECONDS_BETWEEN_FIRST_SEARCHES)
            problem = self._synchronise(misses_allowed=0)
        if problem and not _copies(self.images):
            raise UserError(problem)
        self._report(problem)

    def update(self) -> None:
        """Search the PACS once, and bring the copies up to date. What goes wrong is put in `problem`."""
        try:
            self._report(self._synchronise(misses_allowed=MISSES_BEFORE_SETTING_ASIDE - 1))
        except UnavailableError:
            return  # every request says so, and the next update catches up

    def _report(self, problem: str | None) -> None:
        if problem and problem != self.problem:
            logger.warning("%s The series fetched so far stay in use, and no label is affected.", problem)
        self.problem = problem

    def _synchronise(self, *, misses_allowed: int) -> str | None:
        """Return what went wrong, if anything did."""
        try:
            found = self._pacs.search(segmentations=self._wants_segmentations)
        except UserError as error:
            return str(error)
        check_in_place(self.images)
        if not found.series:
            return f"The PACS at {self._pacs.url} lists no series for this query." if _copies(self.images) else None

        self._bring_back(found.series)
        missing, refusal = self._permitted([series for series in found.series if not self._folder(series).is_dir()])
        self._waiting = [series for series in missing if series not in self._listed_before]
        failure = self._fetch_all([series for series in missing if series in self._listed_before])
        self._listed_before = set(found.series)
        self._set_aside_unlisted(found, misses_allowed)
        return " ".join(filter(None, [refusal, found.cap, failure])) or None

    def _permitted(self, missing: list[Series]) -> tuple[list[Series], str | None]:
        """Return the series that may be copied, and why the others may not. Without a query, no new one may."""
        known = set(map(_name_of, _copies(self.images, self.segmentations)))
        permitted = [series for series in missing if self._pacs.query.is_given or series_name(series.uid) in known]
        if permitted == missing:
            return missing, None
        return permitted, (
            f"The address of the PACS has no query, so {len(missing) - len(permitted):,} series were not copied. "
            "Add one, such as ?StudyDate=20240101- or, to copy all of its CT and MR, ?Modality=CT,MR"
        )

    def _fetch_all(self, missing: list[Series]) -> str | None:
        """Go on past a series that fails, but stop after a few in a row, as an outage costs a time-out for each."""
        problem, failures = None, 0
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

    def _fetch(self, series: Series) -> None:
        folder = self._folder(series)
        partial, count = folder.with_name(PARTIAL + folder.name), 0
        try:
            for count, dataset in enumerate(self._pacs.retrieve(series), 1):
                if self.closing.is_set():
                    raise PacsError("The server is stopping.")
                with replacing(partial / f"{count:05d}.dcm") as temporary:
                    dataset.save_as(temporary, enforce_file_format=True)
            if count < max(1, series.instances):
                raise PacsError(f"The PACS sent {count} of its {series.instances} instances.")
            self._put_in_place(partial, series)
        finally:
            shutil.rmtree(partial, ignore_errors=True)

    def _put_in_place(self, copy: Path, series: Series) -> None:
        folder = self._folder(series)
        for older in list(folder.parent.glob(f"{series_name(series.uid)}_*")):
            self._set_aside(older)
        copy.rename(folder)

    def _bring_back(self, listed: list[Series]) -> None:
        for series in listed:
            copy = self._aside / self._folder(series).name
            if copy.is_dir() and not self._folder(series).is_dir():
                self._put_in_place(copy, series)

    def _set_aside_unlisted(self, found: SearchResult, misses_allowed: int) -> None:
        names = {series_name(series.uid) for series in found.series}
        unlisted = [copy for copy in _copies(self.images, self.segmentations) if _name_of(copy) not in names]
        # A capped reply says nothing about the series that it leaves out.
        self._misses = Counter() if found.cap else Counter({copy: self._misses[copy] + 1 for copy in unlisted})
        for copy, misses in self._misses.items():
            if misses > misses_allowed:
                self._set_aside(copy)
        for copy in _copies(self._aside):
            if time.time() - copy.stat().st_mtime > SECONDS_SET_ASIDE:
                shutil.rmtree(copy.rename(copy.with_name(PARTIAL + copy.name)))

    def _set_aside(self, copy: Path) -> None:
        shutil.rmtree(self._aside / copy.name, ignore_errors=True)
        os.utime(copy)
        copy.rename(self._aside / copy.name)

    def _folder(self, series: Series) -> Path:
        """Return a series' folder. Its name has the number of instances, so one that has grown is fetched again."""
        parent = self.segmentations if series.modality == "SEG" else self.images
        return parent / f"{series_name(series.uid)}_{series.instances}"


def _copies(*folders: Path) -> list[Path]:
    return [copy for folder in folders for copy in folder.glob("[!.]*")]


def _name_of(copy: Path) -> str:
    return copy.name.rpartition("_")[0]
