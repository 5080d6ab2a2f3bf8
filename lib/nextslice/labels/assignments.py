"""Assignments, which the HTTP API calls requests, and the one leaser that says who holds which."""

import secrets
import threading
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from enum import StrEnum

from pydantic import BaseModel, Field

from nextslice.dataset.cases import Case, SliceId
from nextslice.dataset.state.database import Database
from nextslice.labels.labels import Labels

SECONDS_TO_LOOK = 120
"""The lease on a slice that someone has only opened. Drawing on it renews that to a full one."""
UNNAMED = "someone"


class Purpose(StrEnum):
    """What an assignment is for. The HTTP API gives each but the first in place of a strategy's name."""

    LEARNING = "learning"
    """A strategy picked it."""
    VALIDATION = "validation"
    AUDIT = "audit"
    """It was drawn at random, to check the model on."""
    REVISIT = "revisit"
    """It was labelled before a class was added."""
    OWN_CHOICE = "own choice"
    SECOND_READING = "second reading"
    SIGN_OFF = "sign-off"
    """A whole case is to be checked and signed."""


@dataclass(frozen=True)
class Holder:
    """Who asks for a lease. A viewer may give no name, and only our own pages name their tab."""

    name: str | None = None
    tab: str | None = None


@dataclass(frozen=True)
class Offer:
    """Slices that could be handed out, and why."""

    case: Case
    slices: Sequence[int]
    purpose: Purpose
    reason: str
    round: int
    picked_by: str | None = None
    """The strategy's name, if the purpose is learning."""


class Assignment(BaseModel, frozen=True):
    """Some slices of one volume, handed to one annotator."""

    id: str = Field(default_factory=lambda: f"request-{secrets.token_hex(16)}")
    key: str
    name: str
    slices: tuple[int, ...]
    round: int
    purpose: Purpose
    picked_by: str | None = None
    reason: str
    after_version: int
    """The newest label event when it was handed out."""
    expires: float
    """Unix time. The slices may then go to someone else, but a late answer still counts."""
    holder: str | None = None
    tab: str | None = None

    @property
    def slice_ids(self) -> list[SliceId]:
        return [SliceId(self.key, index) for index in self.slices]

    @property
    def strategy(self) -> str:
        """What clients are told has chosen it."""
        return self.picked_by or self.purpose.value

    def is_with(self, holder: Holder) -> bool:
        """Return whether it is this person's, and in this tab. What a lease does not name is no obstacle."""
        return self.holder in (None, holder.name) and self.tab in (None, holder.tab)


@dataclass(frozen=True)
class Renewal:
    """How long a lease now lasts; or who has its slices, if it was not renewed."""

    lease_seconds: float = 0
    held_by: str | None = None


class Leaser:
    """Every assignment ever made. Leases begin, change and end under one lock, so no slice is handed out twice."""

    def __init__(self, database: Database, labels: Labels, lease_seconds: float) -> None:
        self._database = database
        self._labels = labels
        self._lease_seconds = lease_seconds
        self._lock = threading.RLock()
        rows = database.rows("SELECT record FROM requests WHERE expires > ?", time.time())
        self._live = [Assignment.model_validate_json(record) for (record,) in rows]

    def lease(self, choose: Callable[[], Offer | None], holder: Holder) -> Assignment | None:
        """Hand out what `choose` offers. No lease changes while it chooses, so it should be quick."""
        with self._lock:
            if (offer := choose()) is None:
                return None
            seconds = SECONDS_TO_LOOK if offer.purpose is Purpose.OWN_CHOICE else self._lease_seconds
            assignment = Assignment(
                key=offer.case.volume.key,
                name=offer.case.name,
                slices=tuple(sorted(offer.slices)),
                round=offer.round,
                purpose=offer.purpose,
                picked_by=offer.picked_by,
                reason=offer.reason,
                after_version=self._labels.index.latest,
                expires=time.time() + seconds,
                holder=holder.name,
                tab=holder.tab,
            )
            self._put(assignment)
            return assignment

    def renew(self, assignment: Assignment, holder: Holder, *, take: bool = False) -> Renewal:
        """Give an assignment a full lease, unless someone else has its slices by now.

        With `take`, they are taken from the same person's other tabs.
        """
        with self._lock:
            rivals = self.rivals(assignment, holder)
            for rival in rivals:
                if not (take and rival.holder == holder.name):
                    return Renewal(held_by=rival.holder or UNNAMED)
            self.release(lambda each: each in rivals)
            changes = {"expires": time.time() + self._lease_seconds, "holder": holder.name, "tab": holder.tab}
            self._put(assignment.model_copy(update=changes))
            return Renewal(self._lease_seconds)

    def release(self, is_meant: Callable[[Assignment], bool]) -> int:
        """End the leases that are meant, and return how many that was."""
        with self._lock:
            meant = [each for each in self.live() if is_meant(each)]
            for assignment in meant:
                self._put(assignment.model_copy(update={"expires": 0}))
            return len(meant)

    def forget(self, keys: Collection[str]) -> None:
        """Delete the assignments on these volumes, so that a late answer to one is refused."""
        with self._lock:
            rows = self._database.rows("SELECT record FROM requests")
            every = [Assignment.model_validate_json(record) for (record,) in rows]
            with self._database.transaction() as sql:
                sql.executemany("DELETE FROM requests WHERE id = ?", [(each.id,) for each in every if each.key in keys])
            self._live = [each for each in self._live if each.key not in keys]

    def get(self, request_id: str) -> Assignment | None:
        rows = self._database.rows("SELECT record FROM requests WHERE id = ?", request_id)
        return Assignment.model_validate_json(rows[0][0]) if rows else None

    def live(self, purpose: Purpose | None = None) -> list[Assignment]:
        """Return those whose lease has not ended, answered or not."""
        now = time.time()
        return [each for each in self._live if each.expires > now and purpose in (None, each.purpose)]

    def leased(self, purpose: Purpose | None = None) -> set[SliceId]:
        return {at for each in self.live(purpose) for at in each.slice_ids}

    def is_answered(self, assignment: Assignment) -> bool:
        """Return whether what it asks for has been done, by anyone."""
        known = self._labels.index.of(assignment.key)
        if assignment.purpose is Purpose.SIGN_OFF:
            return known.signed(self._labels.classes) is not None
        if assignment.purpose is Purpose.SECOND_READING:
            return all(index in known.readings for index in assignment.slices)
        answered = {index for event in known.since(assignment.after_version) for index in event.confirmed}
        return answered.union(known.skipped).issuperset(assignment.slices)

    def rivals(self, assignment: Assignment, holder: Holder) -> list[Assignment]:
        """Return the leases that keep an assignment's slices from this holder."""
        live = self.live()
        own = next((each for each in live if each.id == assignment.id), None)
        if own and not own.is_with(holder):
            return [own]
        if own and own.purpose is not Purpose.OWN_CHOICE:
            return []  # nobody can have been given its slices
        return [
            each
            for each in live
            if each.id != assignment.id
            and each.key == assignment.key
            and _kind_of_work(each) == _kind_of_work(assignment)
            and not set(each.slices).isdisjoint(assignment.slices)
            and (each.holder, each.tab) != (holder.name, holder.tab)
            and not self.is_answered(each)
            and not _is_only_looked_at(each)
        ]

    def _put(self, assignment: Assignment) -> None:
        with self._database.transaction() as sql:
            row = (assignment.id, assignment.expires, assignment.model_dump_json())
            sql.execute("REPLACE INTO requests VALUES (?, ?, ?)", row)
        self._live = [*(other for other in self.live() if other.id != assignment.id), assignment]


def _kind_of_work(assignment: Assignment) -> Purpose:
    """Signing a case, reading a slice again and labelling it do not get in each other's way."""
    is_apart = assignment.purpose in (Purpose.SIGN_OFF, Purpose.SECOND_READING)
    return assignment.purpose if is_apart else Purpose.LEARNING


def _is_only_looked_at(assignment: Assignment) -> bool:
    """A slice that someone has opened is theirs only once they have renewed the lease."""
    return assignment.purpose is Purpose.OWN_CHOICE and assignment.expires <= time.time() + SECONDS_TO_LOOK
