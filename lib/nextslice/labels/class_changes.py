"""The ways in which a study's classes can change. Each gives a new list."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from itertools import count, product
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field

from nextslice.errors import ConflictError, UserError
from nextslice.images.masks.legend import NO_CLASS, name_key
from nextslice.labels.classes import MAX_CLASSES, ClassList, Ids, LabelClass, free_colour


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


def _hexadecimal(colour: str) -> str:
    if not re.fullmatch(r"#[0-9a-fA-F]{6}", colour):
        raise ValueError(f"The colour {colour} cannot be used. Give one as #RRGGBB, such as #ff8800.")
    return colour


Name = Annotated[str, AfterValidator(_usable)]
Colour = Annotated[str, AfterValidator(_hexadecimal)]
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
    is_same_structure: bool | None = None
    """Whether they are two names for one structure, so that a label for either knows both. It may be left out
    where no label depends on it."""


class UnmergeClass(BaseModel, frozen=True):
    """Undo the merge of the class with this id."""

    action: Literal["unmerge"] = "unmerge"
    id: str


ClassChange = Annotated[AddClass | EditClass | MergeClass | UnmergeClass, Field(discriminator="action")]


def added(old: ClassList, change: AddClass) -> ClassList:
    new = _new_class(change.name, old.classes)
    return checked(old, [*old.classes, _edited(old, new, change)])


def edited(old: ClassList, change: EditClass) -> ClassList:
    chosen = _present(old, change.id)
    return checked(old, [_edited(old, each, change) if each is chosen else each for each in old.classes])


def merged(old: ClassList, change: MergeClass, drawn: Container[str]) -> ClassList:
    """Merge two classes. `drawn` holds the ids that some label has a pixel of."""
    chosen = _present(old, change.id)
    into = _present(old, change.into)
    if into is chosen:
        raise UserError(f"{chosen.name} cannot be merged into itself.")
    is_inside = old.numbers[chosen.id] in old.outer_classes(old.numbers[into.id])
    union = _with(
        into,
        parent=chosen.parent if is_inside else into.parent,
        former_names=(*into.former_names, chosen.name, *chosen.former_names),
        merged=into.merged + chosen.ids,
        known_by=into.known_by + chosen.known_by if change.is_same_structure else _joined(into, chosen, drawn),
    )
    kept = [union if each is into else each for each in old.classes if each is not chosen]
    kept = [_with(each, parent=into.id) if each.parent == chosen.id else each for each in kept]
    return checked(old, kept, merges=old.merges + 1)


def unmerged(old: ClassList, change: UnmergeClass, before: ClassList) -> ClassList:
    """Part a merged class from the one that holds it. `before` is the list just before that merge."""
    was = before.get(change.id)
    holder = old.get(change.id)
    if holder.id not in before.ids or holder.merged != before.get(holder.id).merged + was.ids:
        raise ConflictError(f"{was.name} has been part of a later merge. Undo that one first.")
    names = (was.name, *was.former_names)
    parted = _with(
        holder,
        former_names=tuple(name for name in holder.former_names if name not in names),
        merged=before.get(holder.id).merged,
        known_by=before.get(holder.id).known_by,
    )
    kept = [parted if each is holder else each for each in old.classes]
    value = was.value if was.value not in old.legend.values else _free_value(kept)
    parent = old.get(was.parent).id if was.parent in old.numbers else None
    inner = {each.id for each in before.classes if each.parent == was.id}
    if holder.id in inner and holder.parent == parent:
        kept = [_with(each, parent=was.id) if each is parted else each for each in kept]
    kept = [_with(each, parent=was.id) if each.id in inner and each.parent == holder.id else each for each in kept]
    kept.insert(before.numbers[was.id] - 1, _with(was, value=value, parent=parent))
    return checked(old, kept, merges=old.merges + 1)


def configured(old: ClassList, names: Ids | None, values: tuple[int, ...], labelled: Container[str]) -> ClassList:
    """Apply the `labels` setting. None, or the same setting as last time, keeps the classes as they now are.

    Args:
        values: The mask value that the setting gives each name, if it gives any.
        labelled: The ids that some label answers for.
    """
    if names is None:
        return checked(old, old.classes)
    if names == old.configured and old.configured_values in (None, values):
        return checked(old, old.classes, configured_values=values)
    new = old if names == old.configured else _as_named(old, names, labelled)
    chosen = {new.named(name).id: value for name, value in reversed(list(zip(names, values, strict=False)))}
    classes = [_with(each, value=chosen.get(each.id, each.value)) for each in new.classes]
    return checked(new, classes, configured=names, configured_values=values)


def checked(old: ClassList, classes: Sequence[LabelClass], **changes: object) -> ClassList:
    """Return the list with these classes, or raise if they are too many, or two share a name or a value."""
    if len(classes) > old.max_classes:
        raise UserError(f"This study's recipe segments at most {old.max_classes} class(es), not {len(classes)}.")
    if twice := _repeated(name_key(each.name) for each in classes):
        raise UserError(f"There is a class called {twice} already. To join two classes, merge them.")
    if twice := _repeated(str(each.value) for each in classes):
        raise UserError(f"Another class has the value {twice} already.")
    is_new_edition = {each.id for each in classes} != set(old.ids)
    edition = old.edition + 1 if is_new_edition else old.edition
    return old.replaced(classes=tuple(classes), edition=edition, **changes)


def _as_named(old: ClassList, names: Ids, labelled: Container[str]) -> ClassList:
    """A list of names may add and reorder classes, and drop those that no label answers for."""
    kept: dict[str, LabelClass] = {}
    for name in names:
        number = old.legend.find(name)
        found = old.classes[number - 1] if number else _new_class(name, [*old.classes, *kept.values()])
        is_respelt = name_key(name) == name_key(found.name)
        kept.setdefault(found.id, _with(found, name=name) if is_respelt else found)
    lost = [each.name for each in old.classes if each.id not in kept and any(key in labelled for key in each.ids)]
    if lost:
        raise UserError(
            f"The stored labels include {', '.join(sorted(lost))}, which --conf labels leaves out. "
            f"Start with --conf labels {','.join(old.names)} (you may add to it), or choose another state_dir. "
            "`nextslice classes` renames and merges classes."
        )
    has_own_values = old.legend.values != tuple(range(1, len(old.classes) + 1))
    classes = [
        _with(each, parent=each.parent if each.parent in kept else None, value=each.value if has_own_values else n)
        for n, each in enumerate(kept.values(), 1)
    ]
    return checked(old, classes)


def _present(classes: ClassList, key: str) -> LabelClass:
    """Return a class that is to be changed. The id of one that was merged away must not stand for its holder."""
    found = classes.get(key)
    if found.id != key:
        raise ConflictError(f"That class has been merged into {found.name}. Nothing was changed.")
    return found


def _joined(into: LabelClass, chosen: LabelClass, drawn: Container[str]) -> tuple[Ids, ...]:
    """A label knows two joined structures where it knows both. One that nobody has drawn adds nothing to know."""
    sides = [each.known_by for each in (into, chosen) if any(key in drawn for key in each.ids)]
    return tuple(sum(groups, ()) for groups in product(*sides)) if sides else into.known_by


def _new_class(name: str, others: Sequence[LabelClass]) -> LabelClass:
    taken = {key for each in others for key in each.ids}
    candidates = (name_key(name) if n == 1 else f"{name_key(name)}-{n}" for n in count(1))
    key = next(key for key in candidates if key not in taken)
    return LabelClass(id=key, name=name, colour=free_colour(others), value=_free_value(others), known_by=((key,),))


def _free_value(others: Sequence[LabelClass]) -> int:
    taken = {each.value for each in others}
    return next(value for value in count(1) if value not in taken)


def _edited(classes: ClassList, old: LabelClass, change: AddClass | EditClass) -> LabelClass:
    parent = old.parent
    if change.parent is not None:
        parent = _present(classes, change.parent).id if change.parent else None
    if parent:
        around = [parent, *(classes.ids[number - 1] for number in classes.outer_classes(classes.numbers[parent]))]
        if old.id in around:
            outer = classes.get(parent).name
            raise UserError(f"{old.name} cannot lie inside {outer}, as it would then lie inside itself.")
    name = change.name or old.name
    return _with(
        old,
        name=name,
        colour=(change.colour or old.colour).lower(),
        value=change.value or old.value,
        parent=parent,
        former_names=old.former_names if name_key(name) == name_key(old.name) else (*old.former_names, old.name),
        code=old.code if change.code is None else change.code,
    )


def _with(old: LabelClass, **changes: object) -> LabelClass:
    return old.model_copy(update=changes)


def _repeated(words: Iterable[str]) -> str | None:
    return next((word for word, times in Counter(words).items() if times > 1), None)
