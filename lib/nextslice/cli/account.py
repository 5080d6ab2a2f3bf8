"""The commands that say who may log in."""

import getpass
import secrets
import sys
from typing import Annotated

import typer

from nextslice.cli.options import StateDir, Studies, state_folder

commands = typer.Typer(help="Say who may log in.")
Name = Annotated[str, typer.Argument(metavar="NAME", help="The account's name.")]


@commands.command()
def add(
    studies: Studies,
    name: Name,
    state_dir: StateDir = None,
    ask: Annotated[
        bool, typer.Option("--ask", help="Read the password, rather than make one up and print it.")
    ] = False,
) -> None:
    """Create an account, or give it a new password."""
    from nextslice.storage.accounts import Accounts

    state = state_folder(studies, state_dir)
    password = _read_password() if ask else secrets.token_urlsafe(12)
    Accounts(state).set(name, password)
    print(f"{name} can log in to the study in {state}" + ("." if ask else f", with: {password}"))


@commands.command()
def remove(studies: Studies, name: Name, state_dir: StateDir = None) -> None:
    """Remove an account. Its labels stay."""
    from nextslice.storage.accounts import Accounts

    Accounts(state_folder(studies, state_dir)).remove(name)
    print(f"{name} can no longer log in.")


@commands.command("list")
def list_names(studies: Studies, state_dir: StateDir = None) -> None:
    """Print the accounts' names."""
    from nextslice.storage.accounts import Accounts

    print("\n".join(sorted(Accounts(state_folder(studies, state_dir)).all())) or "There are no accounts.")


def _read_password() -> str:
    return getpass.getpass() if sys.stdin.isatty() else sys.stdin.readline().rstrip("\r\n")
