"""What pairing a folder's masks gives."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from nextslice.images.masks.sets import MaskSet
from nextslice.images.source import Skipped

LISTED = 5


@dataclass
class Pairing:
    """The masks that were paired, and what a user should be told about those and the rest."""

    sets: list[MaskSet] = field(default_factory=list)
    problems: list[Skipped] = field(default_factory=list)
    notes: list[Skipped] = field(default_factory=list)
    passed_over: set[str] = field(default_factory=set)
    """The structures that masks are named for, and that are no class."""


def listed(names: Iterable[str]) -> str:
    """Name the first few, and count the others."""
    every = list(names)
    return ", ".join(every[:LISTED]) + (f" and {len(every) - LISTED} more" if len(every) > LISTED else "")
