"""Who has been shown which slices' labels. Nobody gives a blind reading of a slice whose label they have seen."""

from collections.abc import Iterable

from nextslice.dataset.cases import SliceId
from nextslice.dataset.state.database import Database


class Sightings:
    """The record of those slices, by person. Names are compared without regard to letter case."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, person: str, key: str, slices: Iterable[int]) -> None:
        """Note that someone was sent the labels of these slices. Only what is new costs a write."""
        if new := set(slices) - self.seen(person, key):
            with self._database.transaction() as sql:
                rows = [(person.casefold(), key, index) for index in new]
                sql.executemany("INSERT OR IGNORE INTO sightings VALUES (?, ?, ?)", rows)

    def seen(self, person: str, key: str) -> set[int]:
        """Return the slices of one volume whose labels someone has been sent."""
        rows = self._database.rows("SELECT slice FROM sightings WHERE person = ? AND key = ?", person.casefold(), key)
        return {index for (index,) in rows}

    def has_seen(self, person: str, at: SliceId) -> bool:
        return at.slice in self.seen(person, at.key)
