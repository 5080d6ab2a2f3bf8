"""A study's state as it stands, opened for reading alone. A server may be running on it."""

from pathlib import Path

from nextslice.dataset.catalog import Catalog
from nextslice.dataset.state.database import FILE_NAME, Database
from nextslice.dataset.state.formats import refuse_newer
from nextslice.dataset.state.paths import StudyPaths
from nextslice.errors import UserError
from nextslice.labels.labels import Labels


class Snapshot:
    """The labels, classes and cases of a study, without its lock."""

    def __init__(self, studies: str | Path, state_dir: Path | None) -> None:
        self.paths = StudyPaths.of(studies, state_dir)
        refuse_newer(self.paths.state)
        if not (self.paths.state / FILE_NAME).exists():
            raise UserError(
                f"There is no study in {self.paths.state}. If it has a state_dir, name it with --state-dir."
            )
        self.paths.keep_temporary_files_encrypted()
        self.database = database = Database(self.paths.state, read_only=True)
        self.labels = Labels(database, self.paths.state)
        self.labels.catch_up()
        self.dataset = Catalog(database, self.paths.images, plane="axial").as_stored(self.labels.index.volumes)
