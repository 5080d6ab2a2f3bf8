"""Keep the dataset in step with the folder of images. A file is read again only when it has changed."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Collection, Container, Sequence
from pathlib import Path

from nextslice.dataset.arrivals import Arrivals
from nextslice.dataset.cases import Dataset, Volume
from nextslice.dataset.file_records import FileRecord, Known, build_dataset
from nextslice.dataset.folder import ImagesFolder
from nextslice.dataset.state.database import Database
from nextslice.dataset.state.paths import is_state_folder
from nextslice.dataset.state.privacy import match_privacy
from nextslice.errors import UnavailableError, UserError
from nextslice.images.dicom.header_index import HeaderIndex
from nextslice.images.dicom.stacks import DamagedFilesError
from nextslice.images.discover import discover
from nextslice.images.earlier import EarlierReading
from nextslice.images.grid import Plane
from nextslice.images.resample import parallel_axis
from nextslice.images.source import Skipped, Source

logger = logging.getLogger(__name__)

IMAGES_A_COMMIT = 200
READING_PER_WALK = 8
STILL_ARRIVING = "its files may still be arriving; it joins the pool once they have stopped changing"


class Catalog:
    """The images in a folder, with what is known of each cached in the database.

    Args:
        database: The study's database.
        root: The folder of images.
        plane: How a volume is sliced when it is first seen.
        channels: The scans that make a case. With None, a study keeps those that it has.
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
        channels: tuple[str, ...] | None = None,
        ignored: Container[Path] = (),
        index: HeaderIndex | None = None,
        labelled_axis: Callable[[str], int | None] = lambda name: None,
    ) -> None:
        self.root = root
        self.dataset = Dataset()
        self.masks: list[str] = []
        self.unread = 0
        """How many new or changed images the last scan had no time for."""
        self._database = database
        self._plane = plane
        self._channels = channels
        self._labelled_axis = labelled_axis
        self._ignored = ignored
        self._index = index
        self._unlisted: list[Skipped] | None = None
        self._folder = ImagesFolder(root)
        self._is_first_scan = True
        # The copies of a PACS's series, which lie inside the state, are put there whole.
        self._arrivals = None if root.is_relative_to(database.folder) else Arrivals()
        self._known = {
            name: Known(FileRecord.model_validate_json(record), thumbnails)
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
        return build_dataset(self._known, self.root, [], labelled)

    def in_other_planes(self) -> list[str]:
        """Return the keys of the volumes that would get another axis if they were new."""
        volumes = (
            Volume.model_validate_json(record) for (record,) in self._database.rows("SELECT record FROM volumes")
        )
        return [each.key for each in volumes if each.axis != each.layout.grid.slicing_axis(self._plane)]

    def forget_volumes(self, keys: Collection[str]) -> None:
        """Have the next scan take these volumes for new ones."""
        self._forget(
            {name for name, each in self._known.items() if each.record.volume and each.record.volume.key in keys}
        )
        with self._database.transaction() as sql:
            sql.executemany("DELETE FROM volumes WHERE key = ?", [(key,) for key in keys])
        # `volume` must not find their old axes in the pool, which the scan then makes anew even if no file has changed.
        self.dataset = Dataset()
        self._unlisted = None
        self._is_first_scan = True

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
        if is_first and self._arrivals and (until_settled := self._arrivals.seconds_left):
            time.sleep(until_settled)
            self._scan(labelled, seconds)

    def _scan(self, labelled: Container[str], seconds: float) -> None:
        self.check_available()
        started = time.monotonic()
        is_first = self._is_first_scan
        listing = discover(
            self.root,
            exclude=lambda f: is_state_folder(f) or f.resolve() in self._ignored,
            index=self._index,
            channels=self._channels or self._joined_channels(),
            labelled=self._labelled_axes(labelled),
        )
        self.check_available()  # it may have gone during the walk
        gone = self._known.keys() - {source.name for source in listing.sources}
        changed = [
            source
            for source in listing.sources
            if not ((known := self._known.get(source.name)) and known.record.is_of(source, self.root))
        ]
        if self._arrivals:
            unchecked = listing.sources if self._is_first_scan else changed
            match_privacy(self._database.folder, (path for source in unchecked for path in source.files))
            waiting = self._arrivals.unsettled([source for source in changed if self._may_be_arriving(source)])
            changed = [source for source in changed if source.name not in waiting]
            gone |= waiting & self._known.keys()
            listing.skipped += [Skipped(name, STILL_ARRIVING) for name in sorted(waiting)]
        self._is_first_scan = False
        if changed:
            logger.info("Reading %d new or changed image(s)", len(changed))
        self._forget(gone)
        if seconds and not is_first:  # or a large pool would be walked for longer than it is read
            seconds = max(seconds, READING_PER_WALK * (time.monotonic() - started))
        unread = len(changed) - self._read_until(time.monotonic() + seconds, changed, labelled)
        self.masks = listing.masks
        if gone or changed or listing.skipped != self._unlisted:
            self.dataset = build_dataset(self._known, self.root, listing.skipped, labelled)
            self._unlisted = listing.skipped
        self.unread = unread

    def _joined_channels(self) -> tuple[str, ...] | None:
        """Return the channels that scans have been joined as. A patient whose scans are still arriving undoes none."""
        counts = Counter(each.record.channel_names for each in self._known.values() if each.record.members)
        return counts.most_common(1)[0][0] if counts else None

    def _labelled_axes(self, labelled: Container[str]) -> dict[str, int]:
        volumes = {name: each.record.volume for name, each in self._known.items()}
        return {name: volume.axis for name, volume in volumes.items() if volume and volume.key in labelled}

    def _read_until(self, deadline: float, sources: Sequence[Source], labelled: Container[str]) -> int:
        """Read at least one image, and more until the deadline. Returns how many were read."""
        uncommitted: dict[str, Known] = {}
        count = 0
        for source in sources:
            uncommitted[source.name] = self._read(source, labelled)
            count += 1
            if time.monotonic() >= deadline:
                break
            if len(uncommitted) == IMAGES_A_COMMIT:
                self._remember(uncommitted)
                uncommitted = {}
        if uncommitted:
            self._remember(uncommitted)
        return count

    def _may_be_arriving(self, source: Source) -> bool:
        """Whether this is a series with new files. Other formats show by themselves when they are cut short."""
        known = self._known.get(source.name)
        return source.is_dicom and not (known and known.record.signature == source.signature())

    def _forget(self, names: set[str]) -> None:
        with self._database.transaction() as sql:
            sql.executemany("DELETE FROM files WHERE name = ?", [(name,) for name in names])
        for name in names:
            self._unlisted = None  # so that the dataset is made anew even if this scan fails further on
            del self._known[name]

    def _read(self, source: Source, labelled: Container[str]) -> Known:
        def axis_of(key: str, earlier: Sequence[EarlierReading], members: Sequence[str]) -> int:
            """Keep the plane in which this image, or what it was before, has been sliced."""
            if seen := self.volume(key):
                return seen.axis
            for each in earlier:
                if each.key in labelled and (old := self.volume(each.key)):
                    return each.order.index(old.axis)
            for old in (self.volume(member) for member in members if member in labelled):
                if old and (axis := parallel_axis(old.layout.grid, old.axis, image.layout.grid)) is not None:
                    return axis
            axis = self._labelled_axis(source.name) if source.is_dicom and not earlier else None
            return image.layout.grid.slicing_axis(self._plane) if axis is None else axis

        record = FileRecord.of(source, self.root)
        try:
            image = source.read()
            return Known.measured(record, source, image, axis_of)
        except UserError as error:
            self.check_available()
            if isinstance(error, DamagedFilesError) and self._index and source.is_dicom:
                self._index.damaged.update(error.paths)
            return Known(record.model_copy(update={"problem": str(error)}))

    def _remember(self, read: dict[str, Known]) -> None:
        with self._database.transaction() as sql:
            for name, known in read.items():
                if found := known.record.volume:
                    sql.execute("REPLACE INTO volumes VALUES (?, ?)", (found.key, found.model_dump_json()))
                record = known.record.model_dump_json()
                sql.execute("REPLACE INTO files VALUES (?, ?, ?)", (name, record, known.thumbnails))
        self._unlisted = None
        self._known |= read
