"""Decide for a whole folder what the values of its unnamed masks mean. The first of `RULES` that knows decides."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from nextslice.errors import command_line
from nextslice.images.masks.contents import Contents
from nextslice.images.masks.legend import BACKGROUND, VOID_NAME, Legend
from nextslice.images.masks.values import CLASS_NUMBERS, COLOURS, name_of_value

MAX_ASKED = 128
"""More values than this are the greys of a soft edge, or no mask at all."""
MAX_STRAYS = 0.25
MIN_COUNTS = 3
BRATS = {1: r"necro|ncr|\bnet\b|core|non.?enh", 2: r"dema|\bed\b|snfh", 4: r"^(gd.?)?enh|\bet\b"}
Meanings = dict[int, str]


@dataclass(frozen=True)
class Folder:
    """What the rules go by."""

    masks: Sequence[Contents]
    legend: Legend
    said: Mapping[int, str]
    """The user's answer, if they have been asked."""

    @property
    def found(self) -> set[int]:
        return {value for mask in self.masks for value in mask.values}

    @property
    def class_values(self) -> Meanings:
        return dict(zip(self.legend.values, self.legend.names, strict=True))

    @property
    def is_called_otherwise(self) -> bool:
        """Whether a table names several structures, and none as the study does."""
        return len({name for mask in self.masks for _, name in mask.called}) > 1


@dataclass(frozen=True)
class Interpretation:
    """How to read a folder's masks.

    Args:
        legend: The study's classes, with what each value means. For a guess, it holds that.
        note: What a user should be told about it.
        is_guess: Whether nothing may be imported by it until the user has agreed.
    """

    legend: Legend
    note: str | None = None
    is_guess: bool = False


Decision = tuple[Meanings, str | None]


def interpret(masks: Sequence[Contents], legend: Legend, said: Mapping[int, str] | None = None) -> Interpretation:
    """Say what the values mean, or guess."""
    folder = Folder(masks, legend, said or {})
    voids = {mask.void: VOID_NAME for mask in masks if mask.void}
    if voids:  # a mask that has nothing but void values could not tell so by itself
        folder = replace(folder, masks=[replace(mask, values=mask.values.difference(voids)) for mask in masks])
    for rule in RULES:
        if decision := rule(folder):
            meanings, note = decision
            return Interpretation(replace(legend, meanings=voids | meanings), note)
    return Interpretation(replace(legend, meanings=voids | _guess(folder)), is_guess=True)


def chosen_in_the_settings(folder: Folder) -> Decision | None:
    """`--conf labels liver=5`. The other values are passed over."""
    if not folder.legend.has_chosen_values or (folder.found and folder.found.isdisjoint(folder.legend.values)):
        return None
    return {value: name_of_value(value) for value in folder.found} | folder.class_values, None


def said_by_the_user(folder: Folder) -> Decision | None:
    """The answer on the first page."""
    return (dict(folder.said), None) if folder.said and folder.found <= folder.said.keys() else None


def the_classes_own_values(folder: Folder) -> Decision | None:
    """1, 2, ... for the classes in their order; unless a table says that they are something else."""
    if folder.found <= set(folder.legend.values) and not (folder.found and folder.is_called_otherwise):
        return folder.class_values, None
    return None


def as_in_brats(folder: Folder) -> Decision | None:
    """BraTS's 1, 2 and 4, for its four sequences and classes that are named as its parts."""
    if not (all(mask.is_brats for mask in folder.masks) and folder.found <= BRATS.keys()):
        return None
    names = {value: [n for n in folder.legend.names if re.search(sign, n, re.I)] for value, sign in BRATS.items()}
    meanings = {value: fitting[0] for value, fitting in names.items() if len(fitting) == 1}
    if len(set(meanings.values())) < len(BRATS):
        return None
    return meanings, f"its masks' values are read as BraTS defines them: {in_words(meanings)}"


def one_value_for_one_class(folder: Folder) -> Decision | None:
    """Any value, if it is the only one; or 1 in some masks and 255 in others."""
    if len(folder.legend.names) > 1 or folder.is_called_otherwise or any(len(m.values) > 1 for m in folder.masks):
        return None
    if len(folder.found) > 1 and not folder.found <= {1, 255}:
        return None
    return folder.class_values | dict.fromkeys(folder.found, folder.legend.names[0]), None


def numbered_objects(folder: Folder) -> Decision | None:
    """A value for each cell or lesion. Classes have the same numbers in every mask; objects count up from 1."""
    several = [mask for mask in folder.masks if len(mask.values) > 1]
    if len(folder.legend.names) > 1 or folder.is_called_otherwise or not several:
        return None
    count_up = all(mask.is_in_pieces and max(mask.values) == len(mask.values) for mask in several)
    counts_vary = count_up and len({len(mask.values) for mask in several}) >= MIN_COUNTS
    if not counts_vary and 2 * sum(mask.is_numbered for mask in several) < len(several):
        return None
    [name] = folder.legend.names
    note = f"its masks number their objects, and all are read as {name}; --conf labels {name}=N takes only the value N"
    return folder.class_values | dict.fromkeys(folder.found, name), note


def a_few_stray_masks(folder: Folder) -> Decision | None:
    """Nearly all masks have the classes' values, or the others make no sense. Those are refused one by one."""
    strays = sum(not mask.values <= set(folder.legend.values) for mask in folder.masks)
    are_few = strays <= MAX_STRAYS * len(folder.masks) and folder.found >= set(folder.legend.values)
    if (are_few and not folder.is_called_otherwise) or len(folder.found) > MAX_ASKED:
        return folder.class_values, None
    return None


RULES: tuple[Callable[[Folder], Decision | None], ...] = (
    chosen_in_the_settings,
    said_by_the_user,
    the_classes_own_values,
    as_in_brats,
    one_value_for_one_class,
    numbered_objects,
    a_few_stray_masks,
)


def _guess(folder: Folder) -> Meanings:
    """The classes in the order of the values, unless they have values of their own among more."""
    found = sorted(folder.found)
    is_in_order = len(found) <= len(folder.legend.names) or folder.found.isdisjoint(folder.legend.values)
    guess = dict(zip(found, folder.legend.names, strict=False)) if is_in_order else folder.class_values
    return {value: folder.said.get(value, guess.get(value, BACKGROUND)) for value in found}


def in_words(meanings: Mapping[int, str]) -> str:
    """Return the values that mean a class, as in `liver=5,spleen=1`."""
    return ",".join(f"{name}={value}" for value, name in meanings.items() if name not in (BACKGROUND, VOID_NAME))


def question_in_words(guess: Mapping[int, str]) -> str:
    """Say that a guess waits for an answer, and how to give one."""
    values = [value for value, name in guess.items() if name != VOID_NAME]
    if max(values) >= CLASS_NUMBERS:
        other_way = "or put the names in a classes.txt beside the files, one a line"
    elif max(values) >= COLOURS:
        other_way = "or put a labelmap.txt beside the masks, with lines such as liver:255,0,0::"
    else:
        other_way = f"or start with {command_line('--conf', 'labels', in_words(guess))} if that guess is right"
    listed = ", ".join(map(name_of_value, values[:5])) + (" and more" if len(values) > 5 else "")
    return (
        f"its masks are not imported yet, as nothing says which class is meant by {listed}. "
        f"Say so on the first page, {other_way}"
    )
