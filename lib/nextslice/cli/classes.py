"""The commands that list and change a study's classes, whether or not its server is running."""

import getpass
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nextslice.cli.options import StateDir, Studies
from nextslice.errors import UserError

if TYPE_CHECKING:
    from nextslice.labels.labels import Labels

commands = typer.Typer(help="List and change a study's classes, also while its server runs.")
Name = Annotated[str, typer.Argument(metavar="NAME", help="The class's name.")]
Colour = Annotated[str | None, typer.Option(metavar="#RRGGBB", help="Its colour in the pages and in exports.")]
Value = Annotated[int | None, typer.Option(metavar="N", help="Its value in mask files, from 1 to 255.")]
Code = Annotated[
    str | None, typer.Option(metavar="SCHEME:VALUE[:MEANING]", help="Its code in DICOM exports, such as SCT:10200004.")
]
Inside = Annotated[str | None, typer.Option(metavar="CLASS", help="The class that it is nested in. '' for none.")]


@commands.command("list")
def list_classes(studies: Studies, state_dir: StateDir = None) -> None:
    """Print each class's value, name and colour."""
    _print(_labels(studies, state_dir))


@commands.command()
def add(
    studies: Studies,
    name: Name,
    colour: Colour = None,
    value: Value = None,
    inside: Inside = None,
    code: Code = None,
    state_dir: StateDir = None,
) -> None:
    """Add a class. It is unknown on the slices that are labelled already."""
    labels = _labels(studies, state_dir)
    parent = inside and labels.classes.named(inside).id
    _change(labels, "add", name=name, colour=colour, value=value, parent=parent, code=code)


@commands.command()
def rename(
    studies: Studies, name: Name, new_name: Annotated[str, typer.Argument(metavar="NEW")], state_dir: StateDir = None
) -> None:
    """Give a class another name. Its labels and the model stay as they are."""
    labels = _labels(studies, state_dir)
    _change(labels, "edit", id=_id(labels, name), name=new_name)


@commands.command("set")
def set_class(
    studies: Studies,
    name: Name,
    colour: Colour = None,
    value: Value = None,
    inside: Inside = None,
    code: Code = None,
    state_dir: StateDir = None,
) -> None:
    """Change a class's colour, mask value or code, or nest it in another."""
    labels = _labels(studies, state_dir)
    parent = inside and labels.classes.named(inside).id
    _change(labels, "edit", id=_id(labels, name), colour=colour, value=value, parent=parent, code=code)


@commands.command()
def merge(
    studies: Studies,
    name: Name,
    into: Annotated[str, typer.Argument(metavar="INTO")],
    is_same_structure: Annotated[
        bool | None,
        typer.Option(
            "--same-structure/--different-structures",
            help="Whether the two are names for one structure. It is needed if some label answers for only one.",
        ),
    ] = None,
    state_dir: StateDir = None,
) -> None:
    """Count one class's pixels as another's from now on."""
    labels = _labels(studies, state_dir)
    _change(labels, "merge", id=_id(labels, name), into=_id(labels, into), is_same_structure=is_same_structure)


@commands.command()
def unmerge(studies: Studies, name: Name, state_dir: StateDir = None) -> None:
    """Undo the merge of a class."""
    labels = _labels(studies, state_dir)
    _change(labels, "unmerge", id=_id(labels, name))


def _id(labels: "Labels", name: str) -> str:
    """Return the id of the class that has a name, or had it. The name of a merged class stands for that one alone."""
    from nextslice.images.masks.legend import name_key

    found = labels.classes.named(name)
    merged = [key for key in found.merged if name_key(labels.merged_name(key)) == name_key(name)]
    return merged[-1] if merged and name_key(name) != name_key(found.name) else found.id


def _labels(studies: str, state_dir: Path | None) -> "Labels":
    from nextslice.labels.snapshot import Snapshot

    return Snapshot(studies, state_dir).labels


def _change(labels: "Labels", action: str, **fields: object) -> None:
    from nextslice.dataset.settings import validated
    from nextslice.labels.class_changes import AddClass, EditClass, MergeClass, UnmergeClass

    if not labels.classes.revision:
        raise UserError("Start this study's server once with this release, before you change its classes.")
    kinds: dict[str, type[AddClass | EditClass | MergeClass | UnmergeClass]] = {
        "add": AddClass,
        "edit": EditClass,
        "merge": MergeClass,
        "unmerge": UnmergeClass,
    }
    change = validated(kinds[action], fields, source=None)
    effect = labels.effect_of(change)
    labels.change_classes(change, author=getpass.getuser())
    if effect.slices_unknown or effect.signatures_ended:
        print(
            f"{effect.slices_unknown} labelled slice(s) now say nothing about a class, "
            f"and {effect.signatures_ended} signature(s) have ended.",
            file=sys.stderr,
        )
    _print(labels)


def _print(labels: "Labels") -> None:
    classes = labels.classes
    for each in classes.classes:
        print(
            f"{each.value:>3}  {each.colour}  {each.name}"
            + (f", inside {classes.get(each.parent).name}" if each.parent else "")
            + (f" ({each.code})" if each.code else "")
        )
