"""What a mask file's names and values mean in a study."""

import unicodedata
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from nextslice.arrays import Mask
from nextslice.errors import UserError
from nextslice.images.masks.guide import GUIDE

BACKGROUND = "background"
NO_CLASS = (BACKGROUND, GUIDE.casefold())
BACKGROUND_NAMES = (*NO_CLASS, "_background_", "__background__", "bg", "clear label", "exterior")
"""What other tools call the background."""
VOID_NAME = "(unknown)"
VOID_NAMES = (VOID_NAME, "ignore", "ignore*", "__ignore__", "void", "unlabeled", "unlabelled")
"""What other tools call the pixels that nobody vouches for."""
VOID = 255
"""Stands for those pixels in a mask of class numbers, unless there are that many classes."""


def name_key(name: str) -> str:
    """Return the form in which class names are compared: any case, outer spaces or Unicode form is the same."""
    return unicodedata.normalize("NFC", name).strip().casefold()


@dataclass(frozen=True)
class Legend:
    """A study's classes, as far as reading a mask needs them. In memory, a mask holds their numbers 1..K."""

    names: tuple[str, ...]
    values: tuple[int, ...]
    """Each class's value in a file that does not name its own."""
    former_names: Mapping[str, int] = field(default_factory=dict)
    """The class number for each name that a class has had, by `name_key`."""
    nested: frozenset[tuple[int, int]] = frozenset()
    """(inner, outer) for each class that lies inside another."""
    has_chosen_values: bool = False
    """Whether the user has said which value each class has. An import then passes over all other values."""
    is_lenient: bool = False
    """For imports: structures that are no class are passed over, and of two that overlap, the smaller lies on top."""
    meanings: Mapping[int, str] = field(default_factory=dict)
    """For imports: what each value means in the files that do not say, if that is more than `values` tells."""

    @classmethod
    def of(cls, classes: "Legend | Sequence[str]") -> "Legend":
        """Plain names stand for the values 1, 2, ..."""
        return classes if isinstance(classes, Legend) else cls(tuple(classes), tuple(range(1, len(classes) + 1)))

    def find(self, name: str) -> int | None:
        """Return the number of the class that has this name, or had it."""
        keys = [name_key(known) for known in self.names]
        if (key := name_key(name)) in keys:
            return keys.index(key) + 1
        if key in self.former_names:
            return self.former_names[key]
        # Many formats allow no space in a name.
        loose = [known.replace("_", " ") for known in keys]
        return loose.index(key) + 1 if self.is_lenient and (key := key.replace("_", " ")) in loose else None

    def number(self, name: str) -> int:
        """Like `find`, but background is 0 and an unknown name is an error."""
        if name_key(name) in NO_CLASS:
            return 0
        if (number := self.find(name)) is None:
            raise UserError(f"it names the unknown class {name!r}; this study's are {', '.join(self.names)}")
        return number

    def numbers(self, names: Sequence[str]) -> dict[str, int]:
        """Return the class number for each of a file's names, of which at least one must be a class."""
        passed_over = self.unknown(names) if self.is_lenient else ()
        numbers = {name: (self.find(name) or 0) if self.is_lenient else self.number(name) for name in names}
        if not any(numbers.values()):
            only = f", only {', '.join(passed_over)}" if passed_over else ""
            raise UserError(f"it names no class{only}; this study's are {', '.join(self.names)}")
        return numbers

    def unknown(self, names: Iterable[str]) -> tuple[str, ...]:
        """Return those of a file's names that are neither a class nor background."""
        no_structures = BACKGROUND_NAMES + VOID_NAMES
        return tuple(name for name in dict.fromkeys(names) if not (name_key(name) in no_structures or self.find(name)))

    def void_number(self, name: str) -> int:
        """Return `VOID` for a name that stands for "unknown", and 0 for any other."""
        return VOID if name_key(name) in VOID_NAMES and not self.find(name) and len(self.names) < VOID else 0

    def named(self, numbers: Container[int]) -> tuple[str, ...]:
        return tuple(name for number, name in enumerate(self.names, 1) if number in numbers)

    def add_segments(self, mask: Mask, segments: Mask) -> None:
        """Draw `segments` into `mask`. Of two classes that overlap, the one that is nested in the other wins."""
        clash = (mask > 0) & (segments > 0) & (mask != segments)
        added = segments.copy()
        for old, new in np.unique(np.stack([mask[clash], segments[clash]]), axis=1).T.tolist():
            if (new, old) in self.nested:
                continue
            is_smaller = (np.sum(mask == old), -old) < (np.sum(segments == new), -new)
            if (old, new) in self.nested or (self.is_lenient and is_smaller):
                added[(mask == old) & (segments == new)] = old
            elif not self.is_lenient:
                raise UserError(
                    f"its segments {self.names[old - 1]} and {self.names[new - 1]} overlap, "
                    "and a voxel can have only one class unless one is nested in the other"
                )
        np.copyto(mask, added, where=added > 0)
