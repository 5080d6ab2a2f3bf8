"""A study's classes, and the ways in which they can change.

Labels and models refer to a class by its id, which never changes. In memory, a mask holds each class's number: its
place in the list, from 1. A class's value is what stands for it in the files that users upload and take away.
"""

import colorsys
import re
from collections.abc import Container, Iterable, Sequence
from functools import cached_property, reduce
from itertools import count
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import AfterValidator, BaseModel, Field

from nextslice.arrays import Array, Mask
from nextslice.errors import NotFoundError, UserError
from nextslice.images.masks.legend import NO_CLASS, Legend, name_key

MAX_CLASSES = 255
DEFAULT_NAMES = ("foreground",)
FIRST_COLOURS = ("#4de479", "#ff6ec7", "#ffd640", "#4ab8ff", "#ff853d", "#b28cff")
"""These stand out on grey and on each other. Further ones go round the colour wheel."""


def _usable(name: str) -> str:
    if not (name := name.strip()) or len(name) > 100 or not name.isprintable() or any(c in name for c in ',;[]{}"'):
        raise ValueError('a name has 1 to 100 characters, and none of , ; [ ] { } "')
    if name_key(name) in NO_CLASS:
        raise ValueError(f"{name} cannot name a class")
    return name


def _coded(code: str) -> str:
    if code and not re.fullmatch(r"[\w.-]{1,16}:[\w.-]{1,16}(:[^\\\x00-\x1f]{1,64})?", code):
        raise ValueError("give SCHEME:VALUE or SCHEME:VALUE:MEANING, such as SCT:10200004:Liver")
    return code


Name = Annotated[str, AfterValidator(_usable)]
Colour = Annotated[str, Field(pattern=r"^#[0-9a-fA-F]{6}$")]
Code = Annotated[str, AfterValidator(_coded)]
Value = Annotated[int, Field(ge=1, le=MAX_CLASSES)]


class AddClass(BaseModel, frozen=True):
    """Add a class. It is unknown on the slices that are labelled already."""

    action: Literal["add"] = "add"
    name: Name
    colour: Colour | None = None
    value: Value | None = None
    parent: str | None = None
    code: Code | None = None


class EditClass(BaseModel, frozen=True):
    """Rename, recolour, renumber or nest a class. None changes nothing, and an empty `parent` ends a nesting."""

    action: Literal["edit"] = "edit"
    id: str
    name: Name | None = None
    colour: Colour | None = None
    value: Value | None = None
    parent: str | None = None
    code: Code | None = None


class MergeClass(BaseModel, frozen=True):
    """Count one class's pixels as another's from now on."""

    action: Literal["merge"] = "merge"
    id: str
    into: str


ClassChange = Annotated[AddClass | EditClass | MergeClass, Field(discriminator="action")]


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
    required: tuple[str, ...]
    """The ids that a label must answer for to know this class: its own, and those of merged classes that had pixels."""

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
    max_classes: int = MAX_CLASSES

    @classmethod
    def of(cls, names: Sequence[str], ids: Sequence[str] | None = None) -> Self:
        """Make a first list, with the values 1, 2, ..."""
        pairs = enumerate(zip(ids or map(name_key, names), names, strict=True))
        return cls(
            classes=tuple(
                LabelClass(id=key, name=name, colour=_colour(n), value=n + 1, required=(key,))
                for n, (key, name) in pairs
            )
        )

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.classes)

    @property
    def ids(self) -> tuple[str, ...]:
        return tuple(each.id for each in self.classes)

    @property
    def merges(self) -> int:
        return sum(len(each.merged) for each in self.classes)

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

    def checked(self) -> "ClassList":
        """Return the same list, or raise if it is past its limit."""
        return self._with(self.classes)

    def changed(self, change: ClassChange, drawn: Container[str]) -> "ClassList":
        """Apply one change. `drawn` holds the ids that some label has a pixel of."""
        if isinstance(change, AddClass):
            new = self._new_class(change.name, self.classes)
            return self._with([*self.classes, self._edited(new, change)])
        chosen = self.get(change.id)
        if isinstance(change, EditClass):
            return self._with([self._edited(each, change) if each is chosen else each for each in self.classes])
        if (into := self.get(change.into)) is chosen:
            raise UserError(f"{chosen.name} cannot be merged into itself.")
        is_inside = self.numbers[chosen.id] in self.outer_classes(self.numbers[into.id])
        union = _with(
            into,
            parent=chosen.parent if is_inside else into.parent,
            former_names=(*into.former_names, chosen.name, *chosen.former_names),
            merged=into.merged + chosen.ids,
            required=tuple(key for key in into.required + chosen.required if key in drawn) or into.required,
        )
        kept = [union if each is into else each for each in self.classes if each is not chosen]
        return self._with([_with(each, parent=into.id) if each.parent == chosen.id else each for each in kept])

    def as_configured(self, names: Sequence[str], labelled: Container[str]) -> "ClassList":
        """Apply the `labels` setting, which may add and reorder classes, and drop those that no label answers for."""
        kept: list[LabelClass] = []
        for name in names:
            number = self.legend.find(name)
            found = self.classes[number - 1] if number else self._new_class(name, [*self.classes, *kept])
            if found.id not in [each.id for each in kept]:
                kept.append(_with(found, name=name) if name_key(name) == name_key(found.name) else found)
        ids = [each.id for each in kept]
        if lost := [e.name for e in self.classes if e.id not in ids and any(key in labelled for key in e.ids)]:
            raise UserError(
                f"The stored labels include {', '.join(sorted(lost))}, which --conf labels leaves out. "
                f"Start with --conf labels {','.join(self.names)} (you may add to it), or choose another state_dir. "
                "`nextslice classes` renames and merges classes."
            )
        has_own_values = self.legend.values != tuple(range(1, len(self.classes) + 1))
        kept = [
            _with(each, parent=each.parent if each.parent in ids else None, value=each.value if has_own_values else n)
            for n, each in enumerate(kept, 1)
        ]
        return self._with(kept, configured=tuple(names))

    def with_configured_values(self, names: Sequence[str], values: Sequence[int]) -> "ClassList":
        """Apply the values of the `labels` setting."""
        chosen = {self.named(name).id: value for name, value in zip(names, values, strict=True)}
        return self._with([_with(each, value=chosen.get(each.id, each.value)) for each in self.classes])

    def _new_class(self, name: str, others: Sequence[LabelClass]) -> LabelClass:
        taken = {key for each in others for key in each.ids}
        key = next(k for n in count(1) if (k := name_key(name) + (f"-{n}" if n > 1 else "")) not in taken)
        value = next(n for n in count(1) if n not in {each.value for each in others})
        return LabelClass(id=key, name=name, colour=free_colour(others), value=value, required=(key,))

    def _edited(self, old: LabelClass, change: AddClass | EditClass) -> LabelClass:
        parent = old.parent if change.parent is None else self.get(change.parent).id if change.parent else None
        if parent and old.id in (parent, *(self.ids[n - 1] for n in self.outer_classes(self.numbers[parent]))):
            raise UserError(
                f"{old.name} cannot lie inside {self.get(parent).name}, as it would then lie inside itself."
            )
        name = change.name or old.name
        former = old.former_names if name_key(name) == name_key(old.name) else (*old.former_names, old.name)
        colour, value = (change.colour or old.colour).lower(), change.value or old.value
        code = old.code if change.code is None else change.code
        return _with(old, name=name, colour=colour, value=value, parent=parent, former_names=former, code=code)

    def _with(self, classes: Sequence[LabelClass], **changes: object) -> "ClassList":
        if len(classes) > self.max_classes:
            raise UserError(f"This study's recipe segments at most {self.max_classes} class(es), not {len(classes)}.")
        if twice := _repeated(name_key(each.name) for each in classes):
            raise UserError(f"There is a class called {twice} already. To join two classes, merge them.")
        if twice := _repeated(str(each.value) for each in classes):
            raise UserError(f"Another class has the value {twice} already.")
        is_new_edition = {each.id for each in classes} != set(self.ids)
        return self.replaced(classes=tuple(classes), edition=self.edition + is_new_edition, **changes)


def free_colour(classes: Sequence[LabelClass]) -> str:
    """Return the first colour that none of these classes has."""
    return next(colour for colour in map(_colour, count()) if colour not in {each.colour for each in classes})


def _with(old: LabelClass, **changes: object) -> LabelClass:
    return old.model_copy(update=changes)


def _repeated(words: Iterable[str]) -> str | None:
    seen = set()
    for word in words:
        if word in seen:
            return word
        seen.add(word)
    return None


def _colour(place: int) -> str:
    if place < len(FIRST_COLOURS):
        return FIRST_COLOURS[place]
    return "#" + bytes(round(255 * part) for part in colorsys.hsv_to_rgb(place * 0.381966 % 1, 0.65, 1)).hex()
