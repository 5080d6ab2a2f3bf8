"""The study's SQLite file. Only the server writes to it; the worker reads."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from nextslice.dataset.state import migrations
from nextslice.durable import Anchor
from nextslice.errors import UserError

FILE_NAME = "nextslice.sqlite"
FORMAT = 3

PRAGMAS = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON;"
"""Without the third, macOS leaves a commit in the drive's cache. Without the last, SQLite ignores REFERENCES."""

SCHEMA = f"""
BEGIN;
-- Every image ever seen, by the hash of its voxels and geometry. `record` is a Volume.
CREATE TABLE volumes (key TEXT PRIMARY KEY, record TEXT NOT NULL);
-- What each name in the folder held when it was last read. `record` is a FileRecord.
CREATE TABLE files (name TEXT PRIMARY KEY, record TEXT NOT NULL, thumbnails BLOB);
-- A copy of each label event, and of the slices that it confirms or drafts.
CREATE TABLE versions (id INTEGER PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE planes (
    version INTEGER NOT NULL REFERENCES versions, slice INTEGER NOT NULL, pixels BLOB NOT NULL,
    PRIMARY KEY (version, slice)
);
-- Hashes of the latest masks that were served, each a ServedMask; and of every slice that ever was.
CREATE TABLE sent (id INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT NOT NULL, digest TEXT NOT NULL,
    record TEXT NOT NULL, UNIQUE (key, digest));
{migrations.SERVED_SLICES};
-- The slices whose labels each person has been shown.
{migrations.SIGHTINGS};
CREATE TABLE requests (id TEXT PRIMARY KEY, expires REAL NOT NULL, record TEXT NOT NULL);
CREATE TABLE picks (id INTEGER PRIMARY KEY, round INTEGER NOT NULL, record TEXT NOT NULL);
CREATE INDEX picks_by_round ON picks (round);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class Database:
    """One connection that threads take turns on."""

    def __init__(self, folder: Path, *, read_only: bool = False) -> None:
        path = folder / FILE_NAME
        self._lock = threading.RLock()
        try:
            address = f"{path.absolute().as_uri()}?mode={'ro' if read_only else 'rwc'}"
            self._connection = sqlite3.connect(address, uri=True, check_same_thread=False, timeout=30)
            found = self.rows("PRAGMA user_version")[0][0]
            if not read_only:
                self._connection.executescript(PRAGMAS)
                if found == 0:
                    self._connection.executescript(SCHEMA)
            if 0 < found < FORMAT:
                if read_only:  # a reader changes nothing, so it migrates a copy
                    with closing(self._connection) as stored:
                        self._connection = sqlite3.connect("", check_same_thread=False)
                        stored.backup(self._connection)
                migrations.database(self._connection, found)
        except sqlite3.OperationalError as error:
            raise UserError(f"{path} cannot be opened: {error}.") from error
        except sqlite3.DatabaseError as error:
            raise UserError(f"{path} is damaged ({error}). `nextslice check --rebuild` makes it anew.") from error
        self.folder, self.anchor = folder, Anchor(path, gives_way=read_only)

    def rows(self, query: str, *values: object) -> list[Any]:
        with self._lock, closing(self._connection.execute(query, values)) as cursor:
            return cursor.fetchall()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Open a transaction, which is committed and synced on leaving, or else rolled back."""
        self.anchor.check()
        with self._lock, self._connection:
            yield self._connection

    def copy_to(self, path: Path) -> None:
        """Copy the database as of one moment, whatever is being written."""
        with self._lock, closing(sqlite3.connect(path)) as copy:
            self._connection.backup(copy)
            copy.execute("PRAGMA journal_mode = DELETE")

    def close(self) -> None:
        self.anchor.release()
        with self._lock:
            self._connection.close()
