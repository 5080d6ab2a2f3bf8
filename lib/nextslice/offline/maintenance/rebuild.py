"""Make the database anew from the label files."""

import shutil
import sqlite3
import tempfile
from contextlib import closing, suppress
from pathlib import Path

from nextslice.dataset.state.database import FILE_NAME, Database
from nextslice.dataset.state.paths import claim
from nextslice.durable import matches_checksum
from nextslice.errors import UserError
from nextslice.labels.labels import Labels
from nextslice.offline.maintenance.check import TABLES_OF_RECORDS
from nextslice.offline.maintenance.copies import folder_for_replaced
from nextslice.offline.maintenance.kinds import RESTORE

SALVAGED = ("volumes", "files", "sent", "served_slices", "requests", "picks", "sightings")
"""No label depends on these, but open requests do, and what was sent tells a prediction from a person's work."""


def rebuild(state: Path) -> Path | None:
    """Replace the database. The old one may hold the last copy of something, so it is kept; this returns where."""
    if not (state / "labels").is_dir():
        raise UserError(f"{state} has no label files to rebuild from.")
    lock = claim(state)
    try:
        return rebuild_locked(state, salvage_from=state, kept=folder_for_replaced(state))
    finally:
        lock.release()


def rebuild_locked(state: Path, *, salvage_from: Path, kept: Path) -> Path | None:
    """Do the work of `rebuild` for a caller that holds the state's lock.

    Args:
        state: The state whose database is replaced.
        salvage_from: The state or backup whose database gives the tables that no label file has.
        kept: The folder that the old database is moved to.
    """
    with tempfile.TemporaryDirectory(prefix=".rebuild-", dir=state) as name:
        with closing(Database(Path(name))) as new:
            labels = Labels(new, state)
            _salvage(salvage_from, new)
            if lost := sorted(_indexed(state) - {int(path.stem) for path in labels.files.sidecars()}):
                raise UserError(
                    f"The files of {len(lost)} version(s), such as {lost[0]}, are missing, and only the database "
                    "still has their slices. Restore them from a backup that has them, or run `nextslice export "
                    "--masks confirmed` first and then move the database away."
                )
            for sidecar in labels.files.sidecars():
                if matches_checksum(sidecar) is False:
                    raise UserError(f"{sidecar} is damaged, and the database may have its only good copy. {RESTORE}")
            labels.recover()
        # The log goes first: beside the new database, it would be replayed into it.
        for path in sorted(state.glob(f"{FILE_NAME}*"), reverse=True):
            kept.mkdir(exist_ok=True)
            shutil.move(path, kept)
        Path(name, FILE_NAME).replace(state / FILE_NAME)
    return kept if kept.exists() else None


def _indexed(state: Path) -> set[int]:
    """Return the ids of the versions in a state's database, or none if it cannot be read."""
    with suppress(UserError, sqlite3.Error), closing(Database(state, read_only=True)) as old:
        return {number for (number,) in old.rows("SELECT id FROM versions")}
    return set()


def _salvage(state: Path, new: Database) -> None:
    """Copy what can still be read of the `SALVAGED` tables."""
    with suppress(UserError), closing(Database(state, read_only=True)) as old:
        for table in SALVAGED:
            with suppress(sqlite3.Error), new.transaction() as sql:
                for row in old.rows(f"SELECT * FROM {table}"):
                    sql.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)
        for (table,) in new.rows(TABLES_OF_RECORDS):
            with new.transaction() as sql:
                sql.execute(f"DELETE FROM {table} WHERE NOT json_valid(record)")
