"""What a mask file's names and values mean in a study."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from nextslice.arrays import Mask
from nextslice.errors import UserError
from nextslice.images.guide import GUIDE

BACKGROUND = "background"
NO_CLASS = (BACKGROUND, GUIDE.casefold())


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

    @classmethod
    def of(cls, classes: "Legend | Sequence[str]") -> "Legend":
        """Plain names stand for the values 1, 2, ..."""
        return classes if isinstance(classes, Legend) else cls(tuple(classes), tuple(range(1, len(classes) + 1)))

    def find(self, name: str) -> int | None:
        """Return the number of the class that has this name, or had it."""
        keys = [name_key(known) for known in self.names]
        return keys.index(key) + 1 if (key := name_key(name)) in keys else self.former_names.get(key)

    def number(self, name: str) -> int:
        """Like `find`, but background is 0 and an unknown name is an error."""
        if name_key(name) in NO_CLASS:
            return 0
        if (number := self.find(name)) is None:
            raise UserError(f"it names the unknown class {name!r}; this study's are {', '.join(self.names)}")
        return number

    def add_segments(self, mask: Mask, segments: Mask) -> None:
        """Draw `segments` into `mask`. Two classes may overlap only if one is nested in the other; it then wins."""
        clash = (mask > 0) & (segments > 0) & (mask != segments)
        added = segments.copy()
        for old, new in np.unique(np.stack([mask[clash], segments[clash]]), axis=1).T.tolist():
            if (old, new) in self.nested:
                added[(mask == old) & (segments == new)] = old
            elif (new, old) not in self.nested:
                raise UserError(
                    f"its segments {self.names[old - 1]} and {self.names[new - 1]} overlap, "
                    "and a voxel can have only one class unless one is nested in the other"
                )
        np.copyto(mask, added, where=added > 0)
