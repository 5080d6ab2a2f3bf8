"""Bringing what formats 1 and 2 stored to format 3. No other module knows the older formats.

No label file or checkpoint is rewritten: their records are converted as they are read. Only the database changes,
in one transaction, so an interrupted migration leaves the old format as it was and simply runs again.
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
SIGHTINGS = """CREATE TABLE sightings (
    person TEXT NOT NULL, key TEXT NOT NULL, slice INTEGER NOT NULL, PRIMARY KEY (person, key, slice)
) WITHOUT ROWID"""
PURPOSES = ("validation", "audit", "revisit", "own choice", "second reading", "sign-off")
"""Format 2 stored these in place of a strategy's name."""


def database(connection: sqlite3.Connection, found: int) -> None:
    """Migrate a database of the format `found`."""
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        for table, convert in (("versions", event), ("requests", _request)):
            for key, record in connection.execute(f"SELECT id, record FROM {table}").fetchall():
                migrated = json.dumps(convert(json.loads(record)))
                connection.execute(f"UPDATE {table} SET record = ? WHERE id = ?", (migrated, key))
        if found == 1:
            _index_served_slices(connection)
        connection.execute(SIGHTINGS)
        connection.execute("PRAGMA user_version = 3")


def event(stored: Any) -> Any:
    """Convert a label's sidecar."""
    if _has_format(stored, 1):
        stored = _event_of_format_1(stored)
    return _event_of_format_2(stored) if _has_format(stored, 2) else stored


def class_event(stored: Any) -> Any:
    """Convert a class file. In format 2 every merge joined two structures, and none could be undone."""
    if not _has_format(stored, 2):
        return stored
    classes = [each | {"known_by": [each["required"]]} for each in stored["result"]["classes"]]
    merges = sum(len(each["merged"]) for each in classes)
    result = stored["result"] | {"classes": classes, "merges": merges, "configured_values": None}
    return stored | {"format": 3, "result": result}


def _index_served_slices(connection: sqlite3.Connection) -> None:
    connection.execute(SERVED_SLICES)
    for key, record in connection.execute("SELECT key, record FROM sent"):
        served = json.loads(record)
        shown = (served["predicted"] or {}) | served["overlaid"]
        rows = [(key, int(index), json.dumps(hashes, sort_keys=True)) for index, hashes in shown.items()]
        connection.executemany("INSERT OR IGNORE INTO served_slices VALUES (?, ?, ?)", rows)


def _request(stored: Any) -> Any:
    if stored["strategy"] in PURPOSES:
        return stored | {"purpose": stored["strategy"]}
    return stored | {"purpose": "learning", "picked_by": stored["strategy"]}


def _event_of_format_2(stored: Any) -> Any:
    """Format 2 had a field for each fact about the slices. What a signature accepted was told by the event's kind."""
    entries: dict[str, dict[str, Any]] = {str(index): {"outcome": "draft"} for index in stored.get("drafts", ())}
    entries |= {str(index): {"outcome": "conflict"} for index in stored.get("flagged", ())}
    for index, origin in stored.get("confirmed", {}).items():
        entries[index] = {
            "outcome": "unchanged" if int(index) in stored.get("unchanged", ()) else "confirmed",
            "origin": origin,
            "is_bulk": stored["kind"] == "sign" and origin == "accepted",
        }
    for old, new in (("regions", "region"), ("seconds", "seconds"), ("bases", "base")):
        for index in entries.keys() & stored.get(old, {}).keys():
            entries[index][new] = stored[old][index]
    moved = ("drafts", "flagged", "confirmed", "unchanged", "regions", "seconds", "bases")
    return {key: value for key, value in stored.items() if key not in moved} | {"format": 3, "entries": entries}


def _event_of_format_1(stored: Any) -> Any:
    """Format 1 had one record for all kinds of event, and named classes rather than ids."""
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
    if not _has_format(stored, 1):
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


def _has_format(stored: Any, number: int) -> bool:
    return isinstance(stored, dict) and stored.get("format") == number
