"""Requests: some slices of one volume, leased to one annotator."""

import secrets
import time

from pydantic import BaseModel, Field

from nextslice.dataset.cases import SliceId
from nextslice.storage.database import Database


class Assignment(BaseModel, frozen=True):
    id: str = Field(default_factory=lambda: f"request-{secrets.token_hex(16)}")
    key: str
    name: str
    slices: tuple[int, ...]
    round: int
    strategy: str
    reason: str
    after_version: int
    """The newest label version when it was handed out."""
    expires: float
    """Unix time. The slices may then go to someone else, but a late answer still counts."""

    @property
    def slice_ids(self) -> list[SliceId]:
        return [SliceId(self.key, index) for index in self.slices]


class Assignments:
    def __init__(self, database: Database) -> None:
        self._database = database
        rows = database.rows("SELECT record FROM requests WHERE expires > ?", time.time())
        self._live = [Assignment.model_validate_json(record) for (record,) in rows]

    def add(self, request: Assignment) -> None:
        """Callers take turns, as they must anyway to hand out no slice twice."""
        with self._database.transaction() as sql:
            sql.execute(
                "INSERT INTO requests VALUES (?, ?, ?)", (request.id, request.expires, request.model_dump_json())
            )
        self._live = [*self.live(), request]

    def get(self, request_id: str) -> Assignment | None:
        rows = self._database.rows("SELECT record FROM requests WHERE id = ?", request_id)
        return Assignment.model_validate_json(rows[0][0]) if rows else None

    def live(self) -> list[Assignment]:
        """Those whose lease has not ended, answered or not."""
        now = time.time()
        return [request for request in self._live if request.expires > now]

    def leased(self) -> set[SliceId]:
        return {slice_id for request in self.live() for slice_id in request.slice_ids}
