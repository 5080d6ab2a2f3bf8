"""Storing label versions, and putting a slice's label together from them."""

import logging
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from nextslice.annotations.events import Version, VersionFiles
from nextslice.annotations.index import LabelIndex, SliceHistory
from nextslice.arrays import Mask
from nextslice.dataset.cases import Volume
from nextslice.errors import UserError
from nextslice.images.masks import name_key
from nextslice.images.slicing import planes
from nextslice.storage.database import Database

logger = logging.getLogger(__name__)

DEFAULT_CLASSES = ("foreground",)


class Labels:
    """The files are the record. The database repeats the slices that count, so that one can be read alone."""

    def __init__(self, database: Database, state: Path) -> None:
        self.files = VersionFiles(state / "labels")
        self.label_index = LabelIndex()
        self.classes: tuple[str, ...] = DEFAULT_CLASSES
        self._database = database

    def recover(self) -> None:
        """Index the files that the database lacks: after a crash before the commit, or if it was lost."""
        self.files.clear_partial()
        known = {version_id for (version_id,) in self._database.rows("SELECT id FROM versions")}
        for version in (self.files.version(path) for path in self.files.sidecars() if int(path.stem) not in known):
            logger.info("Recovering version %d of %s from its label file", version.id, version.name)
            self._index(version, self.files.read(version))

    def catch_up(self, until: int | None = None) -> None:
        """Replay the versions that the ledger has not seen, up to the id `until`."""
        query = "SELECT record FROM versions WHERE id > ? AND id <= coalesce(?, id) ORDER BY id"
        rows = self._database.rows(query, self.label_index.latest, until)
        self.label_index = self.label_index.after(*(Version.model_validate_json(record) for (record,) in rows))

    def adopt_classes(self, classes: Sequence[str] | None) -> None:
        """Labels go by class name, so classes may be added or reordered. None keeps the stored ones."""
        versions = [version for labels in self.label_index.volumes.values() for version in labels.versions]
        stored = max(versions, key=lambda version: version.id).classes if versions else DEFAULT_CLASSES
        self.classes = tuple(classes or stored)
        keys = {name_key(name) for name in self.classes}
        if lost := {name for version in versions for name in version.answered if name_key(name) not in keys}:
            raise UserError(
                f"The stored labels include {', '.join(sorted(lost))}, which --conf labels leaves out. "
                f"Start with --conf labels {','.join(stored)} (you may add to it), or choose another state_dir."
            )

    def add(self, version: Version, mask: Mask) -> Version:
        """On return the version is on disk. On an error nothing has changed."""
        try:
            version = self.files.write(version, mask)
            self._index(version, mask)
        except Exception:
            self.files.discard(version)
            raise
        self.label_index = self.label_index.after(version)
        return version

    def answered(self, layers: SliceHistory) -> set[int]:
        """The class values that a slice's label says something about."""
        return {self._value(name) for version in layers for name in version.answered}

    def paint(self, plane: Mask, index: int, layers: SliceHistory) -> None:
        """Lay a slice's label over `plane`. Classes that it does not answer for show through its background."""
        for version in layers:
            [(pixels,)] = self._database.rows(
                "SELECT pixels FROM planes WHERE version = ? AND slice = ?", version.id, index
            )
            table = self._values_now(version)
            drawn = table[np.frombuffer(zlib.decompress(pixels), np.uint8).reshape(plane.shape)]
            plane[np.isin(plane, table)] = 0
            np.copyto(plane, drawn, where=drawn > 0)

    def plane(self, volume: Volume, index: int, layers: SliceHistory) -> Mask:
        plane = np.zeros(np.delete(volume.layout.grid.shape, volume.axis), np.uint8)
        self.paint(plane, index, layers)
        return plane

    def overlay(self, mask: Mask, volume: Volume, *, drafts: bool) -> set[int]:
        """Paint the confirmed slices, and drafts where nothing is confirmed. Returns the slices painted."""
        labels = self.label_index.of(volume.key)
        slices = (labels.drafts if drafts else {}) | labels.confirmed
        for index, layers in slices.items():
            self.paint(planes(mask, volume.axis)[index], index, layers)
        return set(slices)

    def final(self, volume: Volume) -> Mask:
        """The confirmed slices; the rest is 0."""
        mask = np.zeros(volume.layout.grid.shape, np.uint8, order="F")
        self.overlay(mask, volume, drafts=False)
        return mask

    def whole(self, version: Version) -> Mask:
        """An upload as it came, with its classes under their present values."""
        return self._values_now(version)[self.files.read(version)]

    def _values_now(self, version: Version) -> Mask:
        return np.array([0, *(self._value(n) if n in version.answered else 0 for n in version.classes)], np.uint8)

    def _value(self, name: str) -> int:
        return [name_key(known) for known in self.classes].index(name_key(name)) + 1

    def _index(self, version: Version, mask: Mask) -> None:
        volume = version.volume
        rows = [
            (version.id, index, zlib.compress(pixels, 1)) for index, pixels in indexed_planes(version, mask).items()
        ]
        with self._database.transaction() as sql:
            sql.execute("INSERT OR IGNORE INTO volumes VALUES (?, ?)", (volume.key, volume.model_dump_json()))
            sql.execute("INSERT INTO versions VALUES (?, ?)", (version.id, version.model_dump_json()))
            sql.executemany("INSERT INTO planes VALUES (?, ?, ?)", rows)


def indexed_planes(version: Version, mask: Mask) -> dict[int, bytes]:
    """The slices of an upload that the database repeats."""
    stack = planes(mask, version.volume.axis)
    return {index: stack[index].tobytes() for index in {*version.confirmed, *version.drafts}}


def unpacked(pixels: bytes) -> bytes | None:
    """None for a plane of the database that is damaged."""
    try:
        return zlib.decompress(pixels)
    except zlib.error:
        return None
