"""Find a study's state in the user's data directory, also when the study is reached by another path or query."""

import hashlib
import json
import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from platformdirs import user_data_path

from nextslice.dataset.state.database import FILE_NAME, Database
from nextslice.durable import store_text
from nextslice.errors import UserError
from nextslice.images.dicom.headers import series_name
from nextslice.images.dicom.pacs import Pacs
from nextslice.images.earlier import earlier_readings
from nextslice.images.source import Source
from nextslice.images.summary import content_key

SOURCES = "sources.json"
"""The folders and queries that a state has been served for."""
SAMPLED_IMAGES = 5


def own_state(source: Path | Pacs) -> Path:
    """Return the place in the user's data directory that is named after this folder or query."""
    name = source.name if isinstance(source, Path) else (urlsplit(source.url).hostname or "pacs").replace(":", "_")
    return user_data_path("nextslice") / f"{name}-{_digest(_source_id(source))}"


def remember(state: Path, source: Path | Pacs) -> None:
    """Note that a state in the user's data directory serves this folder or query."""
    known = _sources(state)
    if state.parent == user_data_path("nextslice").resolve() and _source_id(source) not in known:
        store_text(state / SOURCES, json.dumps([*known, _source_id(source)]))


def state_of_same_images(folder: Path, *, is_writable: bool) -> Path | None:
    """Return the state that was made for these images under another path, if there is one.

    The very same files always match. Copies match only if the originals are gone, since a copy beside its
    original may be meant as another study.
    """
    states = sorted(path.parent for path in user_data_path("nextslice").glob(f"*/{FILE_NAME}"))
    found = [state for state in states if str(folder) in _sources(state)] or [
        state for state in states if _holds_images_of(state, folder, is_writable)
    ]
    if len(found) > 1:
        raise UserError(
            f"The images in {folder} have several states: {', '.join(map(str, found))}. Choose one as state_dir."
        )
    return found[0] if found else None


def shared_pacs_state(pacs: Pacs) -> Path | None:
    """Return the one state that release 0.2.0 kept for all queries on a PACS, if this query's work is in it."""
    state = user_data_path("nextslice") / f"pacs-{_digest(pacs.url)}"
    if not state.is_dir():
        return None
    if _source_id(pacs) in _sources(state):
        return state
    names = {path.name.rpartition("_")[0] for path in state.glob("pacs/*/[!.]*")}
    for sidecar in state.glob("labels/*/[0-9]*.json"):  # another query may have deleted the copies of labelled series
        with suppress(OSError, ValueError, KeyError):
            names.add(json.loads(sidecar.read_bytes())["name"])
    with suppress(UserError):  # while the PACS cannot tell, it is safer to open the old state than to start anew
        listed = {series_name(series.uid) for series in pacs.search(segmentations=False).series}
        if names and listed and names.isdisjoint(listed):
            return None
    return state


def _holds_images_of(state: Path, folder: Path, is_writable: bool) -> bool:
    if (state / "pacs" / "images").exists():
        return False
    records = _sampled_files(state)
    sources = [_source(record, folder) for record in records]
    present = [(source, record) for source, record in zip(sources, records, strict=True) if source.signature()]
    if 2 * sum(source.signature() == record["signature"] for source, record in present) > len(records):
        return True
    # Release 0.2.0 did not note where the originals were.
    earlier = _sources(state)
    has_moved = not any(map(_has_entries, earlier)) if earlier else not is_writable
    return has_moved and 2 * sum(_has_content(*each) for each in present) > len(records)


def _sampled_files(state: Path) -> list[Any]:
    """Return the records of a few images from all over a state's catalog."""
    with suppress(UserError, sqlite3.Error, ValueError), closing(Database(state, read_only=True)) as database:
        names = [name for (name,) in database.rows("SELECT name FROM files ORDER BY name")]
        chosen = names[:: max(1, len(names) // SAMPLED_IMAGES)]
        records = [json.loads(database.rows("SELECT record FROM files WHERE name = ?", name)[0][0]) for name in chosen]
        return [record for record in records if record["volume"]]
    return []


def _source(record: Any, folder: Path) -> Source:
    files, data = (tuple(folder / file for file in record.get(field, ())) for field in ("files", "data"))
    return Source("", files, record.get("part", ""), data)


def _has_content(source: Source, record: Any) -> bool:
    with suppress(UserError):
        key = content_key(image := source.read())
        return record["volume"]["key"] in (key, *(each.key for each in earlier_readings(source, image, key)))
    return False


def _has_entries(folder: str) -> bool:
    with suppress(OSError), os.scandir(folder) as entries:
        return any(entries)
    return False


def _sources(state: Path) -> list[str]:
    with suppress(OSError, ValueError):
        return json.loads((state / SOURCES).read_bytes())
    return []


def _source_id(source: Path | Pacs) -> str:
    """A query is hashed, because it may hold a patient's name."""
    return str(source) if isinstance(source, Path) else f"{source.url}#{_digest(source.query.canonical)}"


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:12]
