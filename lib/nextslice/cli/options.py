"""Arguments and options that several commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer
from typer.core import TyperCommand

from nextslice.errors import UserError


class ConfPair(NamedTuple):
    """One `--conf KEY VALUE`."""

    key: str
    value: str


class CommandWithConf(TyperCommand):
    """A command with a `Conf` option. Typer has no annotation for a repeated option of two words."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        next(param for param in self.params if param.name == "conf").nargs = 2


Studies = Annotated[str, typer.Argument(metavar="STUDIES", help="The folder of images, or a DICOMweb address.")]
StateDir = Annotated[Path | None, typer.Option(metavar="DIR", help="The study's state_dir, if it was given one.")]
EmptyFolder = Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")]
Conf = Annotated[
    list[ConfPair] | None,
    typer.Option(parser=ConfPair._make, metavar="KEY VALUE", help="A server setting, such as: steps 50. Repeatable."),
]


def state_folder(studies: str, state_dir: Path | None) -> Path:
    """Return the folder of a study's state, unless a newer release wrote it."""
    from nextslice.dataset.state.formats import refuse_newer
    from nextslice.dataset.state.paths import StudyPaths

    state = StudyPaths.of(studies, state_dir).state
    refuse_newer(state)
    return state


def fail_on(problems: Sequence[str], heading: str) -> None:
    """End the command with an error that counts and lists the problems, if there are any."""
    if problems:
        raise UserError("\n  ".join([f"{len(problems)} {heading}:", *problems]))
