"""The command that fetches pretrained weights ahead of time."""

from pathlib import Path
from typing import Annotated

import typer

from nextslice.errors import UserError

commands = typer.Typer()


@commands.command()
def weights(folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to put them.")]) -> None:
    """Fetch all pretrained weights, for a machine with no network.

    They come from huggingface.co. Copy DIR to that machine, and serve with: --conf weights DIR
    """
    from nextslice.model.networks.hub import EVERY

    for each in EVERY:
        print(f"{each.repository}, for {each.purpose}", flush=True)
        try:
            each.copy_to(folder)
        except Exception as error:  # the hub's client raises errors of many kinds
            cause = str(error).strip().partition("\n")[0]
            raise UserError(f"{each.repository} could not be put into {folder}: {cause}") from error
    print(f"Done. Serve with: --conf weights {folder.resolve()}")
