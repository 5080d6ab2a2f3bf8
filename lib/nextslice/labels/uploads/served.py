"""What the server has sent to clients that upload whole volumes.

It tells their work from an unchecked prediction, and says which labels they had been shown.
"""

import hashlib
import json
from collections.abc import Collection

from pydantic import BaseModel

from nextslice.dataset.state.database import Database
from nextslice.labels.image_ref import ImageRef
from nextslice.labels.labels import LabelView
from nextslice.labels.masks.layers import Layered
from nextslice.labels.slice_hashes import SliceHash, SliceHashes, restricted, slice_hash, slice_hashes

KEPT_MASKS = 16
"""For each volume. Of older ones only the slices' hashes are kept, so that uploads stay quick as a study ages."""
ADD_SLICE = "INSERT OR IGNORE INTO served_slices VALUES (?, ?, ?)"
SLICES_SENT = "SELECT hash FROM served_slices WHERE key = ? AND slice = ?"
BOXED = " boxed"
"""Follows a volume's key in the rows for what boxes have outlined."""


class ServedMask(BaseModel, frozen=True):
    """The hashes of one mask that was sent, and to whom."""

    predicted: SliceHashes | None
    """What was suggested for each slice. None if nothing was, as there was no model and nothing to carry."""
    overlaid: SliceHashes = {}
    """The slices on which confirmed labels or drafts were shown instead."""
    version: int = 0
    """It showed the volume's label events up to this one."""
    request: str | None = None
    client: str | None = None
    merges: int = 0
    """How many merges there had been. Each changes a slice's hashes."""

    @property
    def shown(self) -> SliceHashes:
        return (self.predicted or {}) | self.overlaid

    def for_classes(self, ids: Collection[str]) -> "ServedMask":
        def only(hashes: SliceHashes) -> SliceHashes:
            return {index: restricted(one, ids) for index, one in hashes.items()}

        predicted = None if self.predicted is None else only(self.predicted)
        return self.model_copy(update={"predicted": predicted, "overlaid": only(self.overlaid)})


def served_mask(ref: ImageRef, mask: Layered, labels: LabelView, client: str | None, *, has_labels: bool) -> ServedMask:
    """Describe a whole mask that is about to be sent. `has_labels` says whether it shows people's work."""
    ids = labels.classes.ids
    shown = slice_hashes(mask.stack, 0, ids)
    predicted = None
    overlaid = shown | {index: shown.get(index, {}) for index in mask.covered}
    if mask.has_suggestion:
        under = {index: slice_hash(plane, ids) for index, plane in mask.covered.items()}
        predicted = {index: hashes for index, hashes in (shown | under).items() if hashes}
        overlaid = {index: overlaid[index] for index in mask.covered}
    return ServedMask(
        predicted=predicted,
        overlaid=overlaid,
        version=labels.index.of(ref.volume.key).version if has_labels else 0,
        request=ref.assignment.id if ref.assignment else None,
        client=client,
        merges=labels.classes.merges,
    )


class ServedMasks:
    """The log of served masks."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, key: str, served: ServedMask) -> None:
        record = served.model_dump_json()
        digest = hashlib.sha256(record.encode()).hexdigest()
        newest = "SELECT id FROM sent WHERE key = ?1 ORDER BY id DESC LIMIT ?2"
        with self._database.transaction() as sql:
            sql.execute("REPLACE INTO sent (key, digest, record) VALUES (?, ?, ?)", (key, digest, record))
            sql.execute(f"DELETE FROM sent WHERE key = ?1 AND id NOT IN ({newest})", (key, KEPT_MASKS))
            sql.executemany(ADD_SLICE, _slice_rows(key, served.shown))

    def add_suggestion(self, key: str, request: str | None, suggested: SliceHashes) -> None:
        """Note that a viewer has laid a suggestion into its mask. A slice that comes back so is nobody's drawing."""
        if fetched := next((each for each in self.latest(key) if each.request == request), None):
            predicted = {index: hashes for index, hashes in suggested.items() if index not in fetched.overlaid}
            self.add(key, fetched.model_copy(update={"predicted": predicted}))
        else:
            with self._database.transaction() as sql:
                sql.executemany(ADD_SLICE, _slice_rows(key, suggested))

    def add_boxed(self, key: str, boxed: SliceHashes) -> None:
        """Note the classes that a viewer's boxes have outlined. A slice that comes back so is a rough label."""
        with self._database.transaction() as sql:
            sql.executemany(ADD_SLICE, _slice_rows(key + BOXED, boxed))

    def is_boxed(self, key: str, index: int, hashes: SliceHash) -> bool:
        """Return whether some class on a slice is just as a box left it."""
        rows = self._database.rows(SLICES_SENT, key + BOXED, index)
        return any(json.loads(sent).items() & hashes.items() for (sent,) in rows)

    def forget(self, keys: Collection[str]) -> None:
        with self._database.transaction() as sql:
            for table in ("sent", "served_slices"):
                sql.executemany(
                    f"DELETE FROM {table} WHERE key = ?", [(key + end,) for key in keys for end in ("", BOXED)]
                )

    def latest(self, key: str) -> list[ServedMask]:
        """Return the masks that were last sent for a volume, the newest first."""
        rows = self._database.rows("SELECT record FROM sent WHERE key = ? ORDER BY id DESC LIMIT ?", key, KEPT_MASKS)
        return [ServedMask.model_validate_json(record) for (record,) in rows]

    def has_sent(self, key: str, index: int, hashes: SliceHash, ids: Collection[str]) -> bool:
        """Return whether this very slice was ever sent, going by the classes in `ids`."""
        rows = self._database.rows(SLICES_SENT, key, index)
        return any(restricted(json.loads(sent), ids) == hashes for (sent,) in rows)


def _slice_rows(key: str, slices: SliceHashes) -> list[tuple[str, int, str]]:
    return [(key, index, json.dumps(hashes, sort_keys=True)) for index, hashes in slices.items()]
