"""A study's classes.

Labels and models refer to a class by its id, which never changes. In memory, a mask holds each class's number: its
place in the list, from 1. A class's value is what stands for it in the files that users upload and take away.
"""

import colorsys
from collections.abc import Iterable, Sequence
from functools import cached_property, reduce
from itertools import count
from typing import Self

import numpy as np
from pydantic import BaseModel

from nextslice.arrays import Array, Mask
from nextslice.errors import NotFoundError
from nextslice.images.masks.legend import Legend, name_key

MAX_CLASSES = 255
DEFAULT_NAMES = ("foreground",)
FIRST_COLOURS = ("#4de479", "#ff6ec7", "#ffd640", "#4ab8ff", "#ff853d", "#b28cff")
"""These stand out on grey and on each other. Further ones go round the colour wheel."""


Ids = tuple[str, ...]


class LabelClass(BaseModel, frozen=True):
    """A kind of structure, such as liver."""

    id: str
    name: str
    colour: str
    value: int
    parent: str | None = None
    """The id of the class that this one lies inside."""
    code: str = ""
    """What DICOM files call it, as SCHEME:VALUE or SCHEME:VALUE:MEANING."""
    former_names: tuple[str, ...] = ()
    merged: tuple[str, ...] = ()
    """The ids of the classes that were merged into this one."""
    known_by: tuple[tuple[str, ...], ...]
    """A label knows this class where it answers for all ids of any one of these groups.

    Two names for one structure are two groups, as an answer for either says it all. Two structures that were joined
    are one group, as each says nothing about the other."""

    @property
    def ids(self) -> tuple[str, ...]:
        return (self.id, *self.merged)


class ClassList(BaseModel, frozen=True):
    """A study's classes at one moment. Every change gives a new list."""

    classes: tuple[LabelClass, ...] = ()
    revision: int = 0
    """Counts every change."""
    edition: int = 0
    """Counts the changes that give a model something else to learn: additions and merges."""
    configured: tuple[str, ...] | None = None
    """The `labels` setting that was last applied. Starting with the same one again undoes no later change."""
    configured_values: tuple[int, ...] | None = ()
    """The values that this setting gave, if any. None if it was applied by a release that did not record them."""
    merges: int = 0
    """Counts the merges, and those that were undone. Each changes what a mask's numbers mean."""
    max_classes: int = MAX_CLASSES

    @classmethod
    def of(cls, names: Sequence[str], ids: Sequence[str] | None = None) -> Self:
        """Make a first list, with the values 1, 2, ..."""
        pairs = enumerate(zip(ids or map(name_key, names), names, strict=True))
        return cls(
            classes=tuple(
                LabelClass(id=key, name=name, colour=_colour(n), value=n + 1, known_by=((key,),))
                for n, (key, name) in pairs
            )
        )

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.classes)

    @property
    def ids(self) -> tuple[str, ...]:
        return tuple(each.id for each in self.classes)

    @cached_property
    def numbers(self) -> dict[str, int]:
        """The class number for each id, also for those that were merged away."""
        return {key: number for number, each in enumerate(self.classes, 1) for key in each.ids}

    @cached_property
    def legend(self) -> Legend:
        numbered = list(enumerate(self.classes, 1))
        former = {name_key(name): number for number, each in numbered for name in each.former_names}
        nested = frozenset((number, outer) for number, _ in numbered for outer in self.outer_classes(number))
        return Legend(self.names, tuple(each.value for each in self.classes), former, nested)

    @cached_property
    def _answered(self) -> dict[tuple[Ids, Ids], frozenset[str]]:
        """A study has thousands of labels, but they name only a few different sets of classes."""
        return {}

    @cached_property
    def _unknown(self) -> dict[tuple[tuple[Ids, Ids], ...], frozenset[int]]:
        return {}

    def outer_classes(self, number: int) -> list[int]:
        """Return the classes that this one lies inside, the nearest first."""
        parent = self.classes[number - 1].parent
        return [] if parent is None else [self.numbers[parent], *self.outer_classes(self.numbers[parent])]

    def with_inner(self, number: int) -> list[int]:
        """Return a class with those that lie inside it. Together they are its structure."""
        return [number, *sorted(inner for inner, outer in self.legend.nested if outer == number)]

    def pixels_of(self, mask: Mask, number: int) -> Array:
        """Return flags for where a mask of class numbers has a class, or one that lies inside it."""
        return reduce(np.logical_or, (mask == each for each in self.with_inner(number)))

    def renumbered(self, mask: Mask, ids: Sequence[str]) -> Mask:
        """Turn a mask whose values 1, 2, ... stand for these ids into one of class numbers."""
        return np.array([0, *(self.numbers[key] for key in ids)], np.uint8)[mask]

    def answered_by(self, offered: Ids, answered: Ids) -> frozenset[str]:
        """Return the ids that a label speaks for, given those that its author could draw and those that it names.

        A label that was made while two classes were merged names both. Once they are parted again, it says nothing
        about the one that could not be drawn.
        """
        if (offered, answered) not in self._answered:
            drawable = {self.numbers.get(key) for key in offered}
            self._answered[offered, answered] = frozenset(key for key in answered if self.numbers.get(key) in drawable)
        return self._answered[offered, answered]

    def unknown_to(self, labels: Iterable[tuple[Ids, Ids]]) -> frozenset[int]:
        """Return the numbers of the classes that some labels do not know. Each is given as to `answered_by`."""
        labels = tuple(labels)
        if labels not in self._unknown:
            answered = frozenset[str]().union(*(self.answered_by(*label) for label in labels))
            self._unknown[labels] = frozenset(
                number
                for number, each in enumerate(self.classes, 1)
                if not any(answered.issuperset(group) for group in each.known_by)
            )
        return self._unknown[labels]

    def number_of(self, key: str, name: str | None = None) -> int | None:
        """Look a class up by its id, and then by a name that it has or had."""
        return self.numbers.get(key) or self.legend.find(name or key)

    def get(self, key: str) -> LabelClass:
        """Return the class with this id."""
        if key not in self.numbers:
            raise NotFoundError(f"There is no class {key!r}. The classes are {', '.join(self.names)}.")
        return self.classes[self.numbers[key] - 1]

    def named(self, name: str) -> LabelClass:
        """Return the class that has this name, or had it."""
        return self.classes[number - 1] if (number := self.legend.find(name)) else self.get(name)

    def with_values(self, mask: Mask) -> Mask:
        """Turn a mask of class numbers into one of the classes' values, for a file."""
        table = np.array([0, *self.legend.values], np.uint8)
        return mask if np.array_equal(table, np.arange(len(table))) else table[mask]

    def replaced(self, **changes: object) -> "ClassList":
        """Return a copy with other fields. `model_copy` would keep the cached properties too."""
        return ClassList.model_validate(self.model_dump() | changes)


def free_colour(classes: Sequence[LabelClass]) -> str:
    """Return the first colour that none of these classes has."""
    return next(colour for colour in map(_colour, count()) if colour not in {each.colour for each in classes})


def _colour(place: int) -> str:
    if place < len(FIRST_COLOURS):
        return FIRST_COLOURS[place]
    return "#" + bytes(round(255 * part) for part in colorsys.hsv_to_rgb(place * 0.381966 % 1, 0.65, 1)).hex()
