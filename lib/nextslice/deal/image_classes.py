"""Which frames show the target: as a round is told it, and as the round keeps it for `nextslice predict`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from nextslice.durable import remove_stored, store_text

EMPTY = "empty.txt"
POSITIVE = "positive.txt"


@dataclass(frozen=True)
class ImageClasses:
    """What is known of whole frames before any mask is."""

    of: Mapping[str, str] = field(default_factory=dict)
    """Each frame's class, by volume key."""
    target: str = ""
    """The one of those classes that is segmented."""

    @classmethod
    def from_facts(cls, facts: Mapping[str, Any]) -> Self:
        return cls(**facts)

    def as_facts(self) -> dict[str, Any]:
        return {"of": dict(self.of), "target": self.target}

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Return what `write` left in a round's folder. It tells the target from the rest, and no more."""
        files = [folder / name for name in (EMPTY, POSITIVE) if (folder / name).exists()]
        return cls({key: file.name for file in files for key in file.read_text().split()}, POSITIVE)

    def write(self, folder: Path) -> None:
        if self.of:
            store_text(folder / EMPTY, "\n".join(filter(self.is_empty, self.of)))
            store_text(folder / POSITIVE, "\n".join(filter(self.shows_target, self.of)))

    @staticmethod
    def remove_from(folder: Path) -> None:
        for name in (EMPTY, POSITIVE):
            remove_stored(folder / name)

    def is_empty(self, key: str) -> bool:
        """Return whether a frame is known not to show the target."""
        return key in self.of and self.of[key] != self.target

    def shows_target(self, key: str) -> bool:
        return key in self.of and self.of[key] == self.target
