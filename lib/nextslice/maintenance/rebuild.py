"""Making the database anew from the label files."""

import shutil
import sqlite3
import tempfile
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path

from nextslice.annotations.labels import Labels
from nextslice.errors import UserError
from nextslice.storage.database import FILE_NAME, Database
from nextslice.storage.paths import claim

SALVAGED = ("volumes", "files", "sent", "served_slices", "requests", "picks")
"""No label depends on these, but open requests do, and what was sent tells a prediction from a person's work."""


def rebuild(state: Path) -> Path | None:
    """The old database is kept, since it may hold the last copy of something. Returns where."""
    if not (state / "labels").is_dir():
        raise UserError(f"{state} has no label files to rebuild from.")
    lock = claim(state)
    try:
        with tempfile.TemporaryDirectory(prefix=".rebuild-", dir=state) as name:
            with closing(Database(Path(name))) as new:
                labels, indexed = Labels(new, state), _salvage(state, new)
                if lost := sorted(indexed - {int(path.stem) for path in labels.files.sidecars()}):
                    raise UserError(
                        f"The files of {len(lost)} version(s), such as {lost[0]}, are missing, and only the database "
                        "still has their slices. Restore them from a backup, or run `nextslice export` first and "
                        "then move the database away."
                    )
                labels.recover()
            kept = state / f"replaced-{datetime.now():%Y%m%d-%H%M%S-%f}"
            # The log goes first: beside the new database, it would be replayed into it.
            for path in sorted(state.glob(f"{FILE_NAME}*"), reverse=True):
                kept.mkdir(exist_ok=True)
                shutil.move(path, kept)
            Path(name, FILE_NAME).replace(state / FILE_NAME)
        return kept if kept.exists() else None
    finally:
        lock.release()


def _salvage(state: Path, new: Database) -> set[int]:
    """Copy what can still be read. Returns the ids of the versions that the old database has."""
    indexed = set()
    with suppress(UserError), closing(Database(state, read_only=True)) as old:
        with suppress(sqlite3.Error):
            indexed = {number for (number,) in old.rows("SELECT id FROM versions")}
        for table in SALVAGED:
            with suppress(sqlite3.Error), new.transaction() as sql:
                for row in old.rows(f"SELECT * FROM {table}"):
                    sql.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)
    return indexed
