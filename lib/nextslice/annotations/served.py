"""Every mask that inference returned, so that an unchecked prediction is never taken for a label."""

import hashlib

from pydantic import BaseModel

from nextslice.annotations.slice_hashes import SliceHashes
from nextslice.storage.database import Database


class ServedMask(BaseModel, frozen=True):
    predicted: SliceHashes | None
    """None before there is a model."""
    overlaid: SliceHashes = {}
    """The slices on which confirmed labels or drafts were shown instead."""

    @property
    def shown(self) -> SliceHashes:
        return (self.predicted or {}) | self.overlaid


class ServedMasks:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, key: str, sent: ServedMask) -> None:
        record = sent.model_dump_json()
        digest = hashlib.sha256(record.encode()).hexdigest()
        with self._database.transaction() as sql:
            sql.execute("REPLACE INTO sent (key, digest, record) VALUES (?, ?, ?)", (key, digest, record))

    def of(self, key: str) -> list[ServedMask]:
        """Newest first."""
        rows = self._database.rows("SELECT record FROM sent WHERE key = ? ORDER BY id DESC", key)
        return [ServedMask.model_validate_json(record) for (record,) in rows]
