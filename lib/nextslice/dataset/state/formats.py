"""Refusing a state that a newer release wrote, before anything in it is locked, opened for writing or repaired."""

import json
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from nextslice.dataset.state.database import FILE_NAME, FORMAT
from nextslice.errors import UserError


def refuse_newer(state: Path) -> None:
    """Raise if any record is of a newer format. An unreadable file is left to whoever needs it, to report."""
    database, records = (
        state / FILE_NAME,
        [*state.glob("rounds/*/round.json"), *state.glob("classes/[0-9]*.json"), state / "accounts.json"],
    )
    if database.exists():
        # Even a read-only connection makes the log's files, unless it is told that there is no log.
        mode = "mode=ro" if database.with_name(f"{FILE_NAME}-wal").exists() else "immutable=1"
        with suppress(sqlite3.Error), closing(sqlite3.connect(f"{database.as_uri()}?{mode}", uri=True)) as connection:
            _check(database, connection.execute("PRAGMA user_version").fetchone()[0], FORMAT)
    else:
        records += state.glob("labels/*/[0-9]*.json")
    for path in records:
        with suppress(OSError, ValueError, KeyError, TypeError):
            _check(path, json.loads(path.read_bytes())["format"], FORMAT)


def _check(path: Path, found: int, known: int) -> None:
    if found > known:
        raise UserError(f"{path} has format {found}, from a newer release of nextslice. Upgrade nextslice.")
