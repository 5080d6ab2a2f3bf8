"""The command that shows what a study would make of a folder."""

import math
from pathlib import Path
from typing import Annotated

import typer

from nextslice.cli.options import CommandWithConf, Conf
from nextslice.errors import UserError

commands = typer.Typer()
READING_SECONDS = 2


@commands.command(cls=CommandWithConf)
def inspect(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder of images.")],
    conf: Conf = None,
    sheet: Annotated[Path, typer.Option(metavar="FILE", help="The contact sheet to write.")] = Path(
        "contact-sheet.png"
    ),
    read_all: Annotated[bool, typer.Option("--all", help="Read and list every image, however long it takes.")] = False,
) -> None:
    """Show which cases and masks would be read, and what is left out."""
    from nextslice.cli.inspection.report import report
    from nextslice.cli.inspection.sheet import write_sheet
    from nextslice.cli.inspection.survey import survey
    from nextslice.dataset.settings import Settings
    from nextslice.dataset.state.mounts import keep_copies_off_plain_disks

    keep_copies_off_plain_disks(folder)
    found = survey(folder, Settings.parse(dict(conf or ())), seconds=math.inf if read_all else READING_SECONDS)
    print(report(found, lists_all=read_all))
    if not found.found:
        raise UserError(f"{folder} holds no image that can be used.")
    # A picture among the images would be handed out to be labelled, unless it is hidden.
    sheet = sheet.with_name(f".{sheet.name}") if sheet.resolve().is_relative_to(folder.resolve()) else sheet
    write_sheet(found, sheet)
    print(f"\nThe contact sheet is {sheet}.")
