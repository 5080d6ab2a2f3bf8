"""The history of a study's classes: one file for each change, which is never written again."""

import json
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import BaseModel

from nextslice.dataset.state import migrations
from nextslice.durable import read_stored, store_text
from nextslice.errors import ConflictError, UserError
from nextslice.labels.class_changes import ClassChange, MergeClass
from nextslice.labels.classes import ClassList

FOLDER = "classes"


class ClassEvent(BaseModel, frozen=True):
    """A change of the classes, with the whole list as it then stood."""

    format: Literal[3] = 3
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
        self._read = cache(self._read_file)
        numbers = [int(path.stem) for path in self._folder.glob("*.json") if path.stem.isdecimal()]
        self._latest = self._read(max(numbers)).result if numbers else initial

    @property
    def current(self) -> ClassList:
        latest = self._latest
        while self._path(latest.revision + 1).exists():
            latest = self._latest = self._read(latest.revision + 1).result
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
                store_text(self._path(result.revision), event.model_dump_json(indent=1))
            return self.current

    def before_merge(self, key: str) -> ClassList:
        """Return the list as it stood just before the class with this id was merged away."""
        now = self.current
        if key in now.numbers and key not in now.ids:
            for revision in range(now.revision, 1, -1):
                change = self._read(revision).change
                if isinstance(change, MergeClass) and key in (before := self._read(revision - 1).result).ids:
                    return before
        raise ConflictError("That class is not merged into another. Nothing was changed.")

    def _path(self, revision: int) -> Path:
        return self._folder / f"{revision:04d}.json"

    def _read_file(self, revision: int) -> ClassEvent:
        return read_class_event(self._path(revision))


def read_class_event(path: Path) -> ClassEvent:
    try:
        return ClassEvent.model_validate(migrations.class_event(json.loads(read_stored(path))))
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} is damaged. Restore it from a backup.") from error
