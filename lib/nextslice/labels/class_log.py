"""The history of a study's classes: one file for each change, which is never written again."""

from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from nextslice.durable import write_text
from nextslice.errors import UserError
from nextslice.labels.classes import ClassChange, ClassList

FOLDER = "classes"


class ClassEvent(BaseModel, frozen=True):
    """A change of the classes, with the whole list as it then stood."""

    format: Literal[2] = 2
    kind: Literal["class change"] = "class change"
    time: datetime
    author: str
    change: ClassChange | None
    """None where the server's settings made the change."""
    result: ClassList


class ClassLog:
    """The server and the command line may both add to it, and each sees the other's changes at once.

    Args:
        initial: The classes for as long as no change is on file.
    """

    def __init__(self, state: Path, initial: ClassList) -> None:
        self._folder = state / FOLDER
        numbers = [int(path.stem) for path in self._folder.glob("*.json") if path.stem.isdecimal()]
        self._latest = self._read(max(numbers)) if numbers else initial

    @property
    def current(self) -> ClassList:
        latest = self._latest
        while self._path(latest.revision + 1).exists():
            latest = self._latest = self._read(latest.revision + 1)
        return latest

    def update(
        self, apply: Callable[[ClassList], ClassList], *, author: str, change: ClassChange | None = None
    ) -> ClassList:
        """Store what `apply` makes of the current list, unless that is stored already."""
        self._folder.mkdir(exist_ok=True)
        with FileLock(self._folder / ".lock"):
            old = self.current
            new = apply(old)
            if new.model_dump() != old.model_dump() or not old.revision:
                result = new.replaced(revision=old.revision + 1)
                event = ClassEvent(time=datetime.now(UTC), author=author, change=change, result=result)
                write_text(self._path(result.revision), event.model_dump_json(indent=1))
            return self.current

    def _path(self, revision: int) -> Path:
        return self._folder / f"{revision:04d}.json"

    def _read(self, revision: int) -> ClassList:
        try:
            return ClassEvent.model_validate_json(self._path(revision).read_bytes()).result
        except ValidationError as error:
            raise UserError(f"{self._path(revision)} is damaged. Restore it from a backup.") from error
