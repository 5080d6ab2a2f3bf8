"""Keep the dataset in step with the folder of images. A file is read again only when it has changed."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Container
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from nextslice.dataset.arrivals import Arrivals
from nextslice.dataset.cases import Case, Dataset, Volume
from nextslice.dataset.folder import ImagesFolder
from nextslice.errors import UnavailableError, UserError
from nextslice.images import summary
from nextslice.images.dicom_index import DicomIndex
from nextslice.images.discover import Skipped, Source, discover, shown
from nextslice.images.formats import read_image
from nextslice.images.grid import Plane
from nextslice.images.image import fits_channels
from nextslice.storage.database import Database
from nextslice.storage.paths import is_state_folder
from nextslice.storage.privacy import match_privacy

logger = logging.getLogger(__name__)

IMAGES_A_COMMIT = 200
STILL_ARRIVING = "its files may still be arriving; it joins the pool once they have stopped changing"


class FileRecord(BaseModel, frozen=True):
    """What a name held when it was last read: a volume, or a problem."""

    files: tuple[str, ...]
    signature: str
    volume: Volume | None = None
    problem: str | None = None

    def is_of(self, source: Source, root: Path) -> bool:
        """Whether this is still true of `source`. Paths count too, as a series keeps its name when it is moved."""
        return self.signature == source.signature() and root / self.files[0] == source.paths[0]


@dataclass(frozen=True)
class _Known:
    file_record: FileRecord
    thumbnails: bytes


class Catalog:
    """The images in a folder, with what is known of each cached in the database.

    Args:
        database: The study's database.
        root: The folder of images.
        plane: How a volume is sliced when it is first seen.
        ignored: Folders below `root` to leave out.
        index: A cache of the DICOM files' headers.
        labelled_axis: Gives the axis along which a series of this name has been labelled, if one has. A series
            that grows keeps it, so that its labels can follow.
    """

    def __init__(
        self,
        database: Database,
        root: Path,
        *,
        plane: Plane,
        ignored: Container[Path] = (),
        index: DicomIndex | None = None,
        labelled_axis: Callable[[str], int | None] = lambda name: None,
    ) -> None:
        self.root = root
        self.dataset = Dataset()
        self.masks: list[str] = []
        self.unread = 0
        """How many new or changed images the last scan had no time for."""
        self._database = database
        self._plane, self._labelled_axis = plane, labelled_axis
        self._ignored, self._index = ignored, index
        self._unlisted: list[Skipped] | None = None
        self._folder, self._is_first_scan = ImagesFolder(root), True
        # The copies of a PACS's series, which lie inside the state, are put there whole.
        self._arrivals = None if root.is_relative_to(database.folder) else Arrivals()
        self._known = {
            name: _Known(FileRecord.model_validate_json(record), thumbnails)
            for name, record, thumbnails in database.rows("SELECT name, record, thumbnails FROM files")
        }

    def volume(self, key: str) -> Volume | None:
        """Return any volume ever seen, even if its file has since changed or gone."""
        if case := self.dataset.by_key.get(key):
            return case.volume
        rows = self._database.rows("SELECT record FROM volumes WHERE key = ?", key)
        return Volume.model_validate_json(rows[0][0]) if rows else None

    def as_stored(self, labelled: Container[str]) -> Dataset:
        """Return the dataset as of the last scan, without looking at the folder."""
        return self._build_dataset([], labelled)

    def check_available(self) -> None:
        """Raise `UnavailableError` if the images or the state have been moved or unmounted."""
        if self._arrivals:
            self._folder.check()
        self._database.anchor.check()

    def check_has_images(self) -> None:
        """Raise `UnavailableError` if series are waiting, or no file could be used, so that nothing is finished."""
        if self.unread:
            raise UnavailableError(
                f"{self.unread} image(s) in {self.root} are still being read. Ask again in a moment."
            )
        if arriving := sum(skipped.reason == STILL_ARRIVING for skipped in self.dataset.skipped):
            raise UnavailableError(f"{arriving} series in {self.root} may still be arriving. Ask again in a moment.")
        if not self.dataset.cases and self.dataset.skipped:
            raise UnavailableError(f"There is no usable image in {self.root}.")

    def scan(self, labelled: Container[str], seconds: float = math.inf) -> None:
        """Bring `dataset` up to date. While a folder is unavailable this raises, and changes nothing.

        Args:
            labelled: The keys of the volumes with labels, which decide the pool's channel count.
            seconds: After this long, the images that are left wait for the next scan.
        """
        is_first = self._is_first_scan
        self._scan(labelled, seconds)
        # A start waits for series that were copied just before it, rather than begin without them.
        if is_first and self._arrivals and (seconds := self._arrivals.seconds_left):
            time.sleep(seconds)
            self._scan(labelled, seconds)

    def _scan(self, labelled: Container[str], seconds: float) -> None:
        self.check_available()
        listing = discover(
            self.root, exclude=lambda f: is_state_folder(f) or f.resolve() in self._ignored, index=self._index
        )
        self.check_available()  # it may have gone during the walk
        gone = self._known.keys() - {source.name for source in listing.sources}
        changed = [
            source
            for source in listing.sources
            if not ((known := self._known.get(source.name)) and known.file_record.is_of(source, self.root))
        ]
        if self._arrivals:
            unchecked = listing.sources if self._is_first_scan else changed
            match_privacy(self._database.folder, (path for source in unchecked for path in source.paths))
            waiting = self._arrivals.unsettled([source for source in changed if self._may_be_arriving(source)])
            changed = [source for source in changed if source.name not in waiting]
            gone |= waiting & self._known.keys()
            listing.skipped += [Skipped(name, STILL_ARRIVING) for name in sorted(waiting)]
        self._is_first_scan = False
        if changed:
            logger.info("Reading %d new or changed image(s)", len(changed))
        self._forget(gone)
        deadline, read = time.monotonic() + seconds, dict[str, _Known]()
        for done, source in enumerate(changed, 1):
            read[source.name] = self._read(source)
            if (is_last := done == len(changed) or time.monotonic() >= deadline) or len(read) == IMAGES_A_COMMIT:
                self._remember(read)
                read = {}
            if is_last:
                break
        unread = len(changed) - done if changed else 0
        self.masks = listing.masks
        if gone or changed or listing.skipped != self._unlisted:
            self.dataset = self._build_dataset(listing.skipped, labelled)
            self._unlisted = listing.skipped
        self.unread = unread

    def _may_be_arriving(self, source: Source) -> bool:
        """Whether this is a series with new files. Other formats show by themselves when they are cut short."""
        known = self._known.get(source.name)
        return source.is_dicom and not (known and known.file_record.signature == source.signature())

    def _forget(self, names: set[str]) -> None:
        with self._database.transaction() as sql:
            sql.executemany("DELETE FROM files WHERE name = ?", [(name,) for name in names])
        for name in names:
            self._unlisted = None  # so that the dataset is made anew even if this scan fails further on
            del self._known[name]

    def _read(self, source: Source) -> _Known:
        files, signature = tuple(shown(path, self.root) for path in source.paths), source.signature()
        try:
            image = read_image(source.paths)
        except UserError as error:
            self.check_available()
            known = _Known(FileRecord(files=files, signature=signature, problem=str(error)), b"")
        else:
            key, intensity = summary.content_key(image), summary.intensities(image)
            seen = self.volume(key)
            axis = seen.axis if seen else self._labelled_axis(source.name) if source.is_dicom else None
            axis = image.layout.grid.slicing_axis(self._plane) if axis is None else axis
            volume = Volume(key=key, layout=image.layout, axis=axis, intensity=intensity)
            thumbnails = summary.thumbnails(image, axis, intensity).astype("<f2").tobytes()
            known = _Known(FileRecord(files=files, signature=signature, volume=volume), thumbnails)
        return known

    def _remember(self, read: dict[str, _Known]) -> None:
        with self._database.transaction() as sql:
            for name, known in read.items():
                if found := known.file_record.volume:
                    sql.execute("REPLACE INTO volumes VALUES (?, ?)", (found.key, found.model_dump_json()))
                record = known.file_record.model_dump_json()
                sql.execute("REPLACE INTO files VALUES (?, ?, ?)", (name, record, known.thumbnails))
        self._unlisted = None
        self._known |= read

    def _build_dataset(self, unlisted: list[Skipped], labelled: Container[str]) -> Dataset:
        volumes = [known.file_record.volume for known in self._known.values() if known.file_record.volume]
        channels = _pool_channels(volumes, labelled)
        cases: dict[str, Case] = {}
        aliases, skipped = {}, list(unlisted)
        for name, known in sorted(self._known.items()):
            file_record, volume = known.file_record, known.file_record.volume
            source = Source(name, tuple(self.root / file for file in file_record.files))
            file = name if source.is_dicom else file_record.files[0]
            if volume is None:
                skipped.append(Skipped(file, str(file_record.problem)))
            elif not fits_channels(volume.layout, volume.channels, wanted=channels):
                reason = f"it has {volume.channels} channel(s), and the pool's images have {channels}"
                skipped.append(Skipped(file, reason))
            elif twin := cases.get(volume.key):
                skipped.append(Skipped(file, f"it is the same image as {twin.name}, whose labels it shares"))
                aliases[name] = twin
            else:
                thumbnails = np.frombuffer(known.thumbnails, "<f2").reshape(volume.slices, -1)
                cases[volume.key] = Case(source, file_record.signature, volume, thumbnails)
        return Dataset(list(cases.values()), aliases=aliases, skipped=skipped)


def _pool_channels(volumes: list[Volume], labelled: Container[str]) -> int:
    """Return the commonest channel count among the labelled volumes, else among all. Grey pictures join colour."""
    if all(volume.layout.format == "picture" for volume in volumes) and any(v.channels == 3 for v in volumes):
        return 3
    votes = Counter(volume.channels for volume in [v for v in volumes if v.key in labelled] or volumes)
    return min(votes, key=lambda channels: (-votes[channels], channels), default=1)
