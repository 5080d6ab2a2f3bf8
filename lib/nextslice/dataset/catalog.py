"""Keeping the inventory in step with the folder. A file is read again only when it has changed."""

import logging
from collections import Counter
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from nextslice.dataset.cases import Case, Dataset, Volume
from nextslice.errors import UserError
from nextslice.images import summary
from nextslice.images.dicom_index import DicomIndex
from nextslice.images.discover import Skipped, Source, discover, shown
from nextslice.images.formats import read_image
from nextslice.images.grid import Plane
from nextslice.images.image import fits_channels
from nextslice.storage.database import Database
from nextslice.storage.paths import is_state_folder

logger = logging.getLogger(__name__)


class FileRecord(BaseModel, frozen=True):
    """What a name held when it was last read: a volume, or a problem."""

    files: tuple[str, ...]
    signature: str
    volume: Volume | None = None
    problem: str | None = None

    def is_of(self, source: Source, root: Path) -> bool:
        """A series keeps its name when its folder is renamed, so its files count as well."""
        return self.signature == source.signature() and root / self.files[0] == source.paths[0]


@dataclass(frozen=True)
class _Known:
    file_record: FileRecord
    thumbnails: bytes


class Catalog:
    def __init__(
        self,
        database: Database,
        root: Path,
        *,
        plane: Plane,
        ignored: Container[Path] = (),
        index: DicomIndex | None = None,
    ) -> None:
        self.root = root
        self.dataset = Dataset()
        self.masks: list[str] = []
        self._database = database
        self._plane = plane
        self._ignored, self._index = ignored, index
        self._unlisted: list[Skipped] | None = None
        self._known = {
            name: _Known(FileRecord.model_validate_json(record), thumbnails)
            for name, record, thumbnails in database.rows("SELECT name, record, thumbnails FROM files")
        }

    def volume(self, key: str) -> Volume | None:
        """Any volume ever seen, even if its file has since changed or gone."""
        if case := self.dataset.by_key.get(key):
            return case.volume
        rows = self._database.rows("SELECT record FROM volumes WHERE key = ?", key)
        return Volume.model_validate_json(rows[0][0]) if rows else None

    def as_stored(self, labelled: Container[str]) -> Dataset:
        """The inventory as of the last scan, without looking at the folder."""
        return self._take_stock([], labelled)

    def scan(self, labelled: Container[str]) -> None:
        """`labelled` holds the keys of the volumes with labels, which decide the pool's channel count."""
        listing = discover(
            self.root, exclude=lambda f: is_state_folder(f) or f.resolve() in self._ignored, index=self._index
        )
        gone = self._known.keys() - {source.name for source in listing.sources}
        changed = [
            source
            for source in listing.sources
            if not ((known := self._known.get(source.name)) and known.file_record.is_of(source, self.root))
        ]
        if changed:
            logger.info("Reading %d new or changed image(s)", len(changed))
        self._forget(gone)
        for source in changed:
            self._read(source)
        self.masks = listing.masks
        if gone or changed or listing.skipped != self._unlisted:
            self.dataset = self._take_stock(listing.skipped, labelled)
            self._unlisted = listing.skipped

    def _forget(self, names: set[str]) -> None:
        with self._database.transaction() as sql:
            sql.executemany("DELETE FROM files WHERE name = ?", [(name,) for name in names])
        for name in names:
            self._unlisted = None  # stock is taken even if this scan fails further on
            del self._known[name]

    def _read(self, source: Source) -> None:
        files, signature = tuple(shown(path, self.root) for path in source.paths), source.signature()
        try:
            image = read_image(source.paths)
        except UserError as error:
            known = _Known(FileRecord(files=files, signature=signature, problem=str(error)), b"")
        else:
            key, intensity = summary.content_key(image), summary.intensities(image)
            seen = self.volume(key)
            axis = seen.axis if seen else image.layout.grid.slicing_axis(self._plane)
            volume = Volume(key=key, layout=image.layout, axis=axis, intensity=intensity)
            thumbnails = summary.thumbnails(image, axis, intensity).astype("<f2").tobytes()
            known = _Known(FileRecord(files=files, signature=signature, volume=volume), thumbnails)

        with self._database.transaction() as sql:
            if found := known.file_record.volume:
                sql.execute("REPLACE INTO volumes VALUES (?, ?)", (found.key, found.model_dump_json()))
            record = known.file_record.model_dump_json()
            sql.execute("REPLACE INTO files VALUES (?, ?, ?)", (source.name, record, known.thumbnails))
        self._unlisted = None
        self._known[source.name] = known

    def _take_stock(self, unlisted: list[Skipped], labelled: Container[str]) -> Dataset:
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
    """That of most labelled volumes, else of most volumes. Grey pictures join colour ones."""
    if all(volume.layout.format == "picture" for volume in volumes) and any(v.channels == 3 for v in volumes):
        return 3
    votes = Counter(volume.channels for volume in [v for v in volumes if v.key in labelled] or volumes)
    return min(votes, key=lambda channels: (-votes[channels], channels), default=1)
