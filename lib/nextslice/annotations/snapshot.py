"""A study's state as it stands, opened for reading alone. A server may be running on it."""

from pathlib import Path

from nextslice.annotations.labels import Labels
from nextslice.dataset.catalog import Catalog
from nextslice.errors import UserError
from nextslice.rounds.records import Rounds
from nextslice.storage.database import FILE_NAME, Database
from nextslice.storage.formats import refuse_newer
from nextslice.storage.paths import Place


class Snapshot:
    def __init__(self, studies: str | Path, state_dir: Path | None) -> None:
        self.place = Place.of(studies, state_dir)
        refuse_newer(self.place.state)
        if not (self.place.state / FILE_NAME).exists():
            raise UserError(
                f"There is no study in {self.place.state}. If it has a state_dir, name it with --state-dir."
            )
        self._database = database = Database(self.place.state, read_only=True)
        self.labels = Labels(database, self.place.state)
        self.labels.catch_up()
        self.labels.adopt_classes(None)
        self.inventory = Catalog(database, self.place.images, plane="axial").as_stored(self.labels.ledger.volumes)

    def rounds(self) -> Rounds:
        return Rounds(self._database, self.place.state)
