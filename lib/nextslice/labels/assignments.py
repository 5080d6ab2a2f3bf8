"""Assignments, which the HTTP API calls requests, and their leases."""

import secrets
import threading
import time
from collections.abc import Collection

from pydantic import BaseModel, Field

from nextslice.dataset.cases import SliceId
from nextslice.dataset.state.database import Database

SIGN_OFF, SECOND_READING = "sign-off", "second reading"
"""In place of a strategy: for a whole case that is to be signed, and for a labelled slice that is to be read blind."""


class Assignment(BaseModel, frozen=True):
    """Some slices of one volume, handed to one annotator."""

    id: str = Field(default_factory=lambda: f"request-{secrets.token_hex(16)}")
    key: str
    name: str
    slices: tuple[int, ...]
    round: int
    strategy: str
    reason: str
    after_version: int
    """The newest label event when it was handed out."""
    expires: float
    """Unix time. The slices may then go to someone else, but a late answer still counts."""
    holder: str | None = None
    """Who has it, if they said."""

    @property
    def slice_ids(self) -> list[SliceId]:
        return [SliceId(self.key, index) for index in self.slices]


class Assignments:
    """Every assignment ever made. Callers that change them take turns, as they must to hand out no slice twice."""

    def __init__(self, database: Database) -> None:
        self._database, self._lock = database, threading.Lock()
        rows = database.rows("SELECT record FROM requests WHERE expires > ?", time.time())
        self._live = [Assignment.model_validate_json(record) for (record,) in rows]

    def put(self, assignment: Assignment) -> None:
        """Store a new assignment, or a change to its lease."""
        with self._database.transaction() as sql:
            row = (assignment.id, assignment.expires, assignment.model_dump_json())
            sql.execute("REPLACE INTO requests VALUES (?, ?, ?)", row)
        with self._lock:
            self._live = [*(other for other in self.live() if other.id != assignment.id), assignment]

    def forget(self, keys: Collection[str]) -> None:
        """Delete the assignments on these volumes, so that a late answer to one is refused."""
        rows = self._database.rows("SELECT record FROM requests")
        every = [Assignment.model_validate_json(record) for (record,) in rows]
        with self._database.transaction() as sql:
            sql.executemany("DELETE FROM requests WHERE id = ?", [(each.id,) for each in every if each.key in keys])
        with self._lock:
            self._live = [each for each in self._live if each.key not in keys]

    def get(self, request_id: str) -> Assignment | None:
        rows = self._database.rows("SELECT record FROM requests WHERE id = ?", request_id)
        return Assignment.model_validate_json(rows[0][0]) if rows else None

    def live(self) -> list[Assignment]:
        """Return those whose lease has not ended, answered or not."""
        now = time.time()
        return [each for each in self._live if each.expires > now]

    def leased(self) -> set[SliceId]:
        return {slice_id for each in self.live() for slice_id in each.slice_ids}
