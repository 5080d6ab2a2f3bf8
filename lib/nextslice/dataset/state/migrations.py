"""Bringing what format 1 stored to format 2. No other module knows the older format.

No label file or checkpoint is rewritten: their records are converted as they are read. Only the database changes,
in one transaction, so an interrupted migration leaves format 1 as it was and simply runs again.
"""

import json
import sqlite3
from collections.abc import Sequence
from typing import Any

from nextslice.images.grid import Grid
from nextslice.images.masks.legend import name_key
from nextslice.images.slicing import PLANES, Plane

SERVED_SLICES = """CREATE TABLE served_slices (
    key TEXT NOT NULL, slice INTEGER NOT NULL, hash TEXT NOT NULL, PRIMARY KEY (key, slice, hash)
) WITHOUT ROWID"""


def database(connection: sqlite3.Connection) -> None:
    """Migrate a database of format 1."""
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        for number, record in connection.execute("SELECT id, record FROM versions").fetchall():
            migrated = json.dumps(event(json.loads(record)))
            connection.execute("UPDATE versions SET record = ? WHERE id = ?", (migrated, number))
        connection.execute(SERVED_SLICES)
        for key, record in connection.execute("SELECT key, record FROM sent"):
            served = json.loads(record)
            shown = (served["predicted"] or {}) | served["overlaid"]
            rows = [(key, int(index), json.dumps(hashes, sort_keys=True)) for index, hashes in shown.items()]
            connection.executemany("INSERT OR IGNORE INTO served_slices VALUES (?, ?, ?)", rows)
        connection.execute("PRAGMA user_version = 2")


def event(stored: Any) -> Any:
    """Convert a label's sidecar. Format 1 had one record for all kinds of event, and named classes rather than ids."""
    if not _is_format_1(stored):
        return stored
    record = stored | {"format": 2}
    if stored.get("skipped"):
        return record | {"kind": "skip", "slices": stored["skipped"]}
    if stored.get("discarded"):
        return record | {"kind": "discard", "slices": stored["discarded"]}
    kind = "import" if stored.get("imported_sha256") else "restore" if stored.get("restored_from") else "answer"
    ids = {field: [name_key(name) for name in stored[field]] for field in ("classes", "answered")}
    return record | ids | {"kind": kind, "class_names": stored["classes"]}


def model_card(stored: Any) -> Any:
    """Convert a checkpoint's card. Format 1 did not name its network, and its classes were names alone."""
    if not _is_format_1(stored):
        return stored
    network = "resunet" if "stages" in stored["architecture"] else "unet"
    return stored | {
        "format": 2,
        "architecture": stored["architecture"] | {"network": network},
        "classes": [{"id": name_key(name), "name": name, "value": n} for n, name in enumerate(stored["classes"], 1)],
    }


def plane_of(volumes: Sequence[tuple[Grid, int]]) -> Plane:
    """Return the plane for a format 1 checkpoint that names none, from its study's grids and slicing axes."""
    return max(reversed(PLANES), key=lambda plane: sum(grid.slicing_axis(plane) == axis for grid, axis in volumes))


def _is_format_1(stored: Any) -> bool:
    return isinstance(stored, dict) and stored.get("format") == 1
