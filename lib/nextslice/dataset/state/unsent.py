"""Copies of the strokes that people's browsers have not sent as answers yet. They are no labels."""

import hashlib
import logging
from pathlib import Path

from pydantic import BaseModel, JsonValue, ValidationError

from nextslice.durable import PARTIAL, write_text

logger = logging.getLogger(__name__)

FOLDER_NAME = "unsent"


class Copy(BaseModel, frozen=True):
    """One task's strokes."""

    id: str
    author: str
    storage: str
    """Names the browser's storage that holds the original."""
    record: dict[str, JsonValue]
    """As the page saved it. Only a page reads it."""


class UnsentWork:
    """The copies in a state folder, one file each."""

    def __init__(self, state: Path) -> None:
        self._folder = state / FOLDER_NAME

    def of(self, author: str) -> list[Copy]:
        """Return one person's copies. A damaged one is passed over, as its browser still has the original."""
        copies = []
        for path in sorted(self._folder.glob("*.json")):
            if path.name.startswith(PARTIAL):
                continue
            try:
                copies.append(Copy.model_validate_json(path.read_bytes()))
            except FileNotFoundError:
                continue
            except ValidationError:
                logger.warning("%s is damaged, and can be deleted.", path)
        return [copy for copy in copies if copy.author == author]

    def keep(self, copy: Copy) -> None:
        write_text(self._path(copy.id), copy.model_dump_json())

    def delete(self, copy_id: str) -> None:
        self._path(copy_id).unlink(missing_ok=True)

    def _path(self, copy_id: str) -> Path:
        return self._folder / f"{hashlib.sha256(copy_id.encode()).hexdigest()[:32]}.json"
