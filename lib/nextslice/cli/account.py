"""The commands that say who may log in."""

import getpass
import secrets
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from nextslice.cli.options import StateDir, Studies, state_folder
from nextslice.errors import UserError

commands = typer.Typer(help="Say who may log in.")
Role = Literal["annotator", "reviewer", "admin"]
Name = Annotated[str, typer.Argument(metavar="NAME", help="The account's name.")]


@commands.command()
def add(
    studies: Studies,
    name: Name,
    state_dir: StateDir = None,
    role: Annotated[
        Role | None, typer.Option(help="Default: its present role; admin for the first account; else annotator.")
    ] = None,
    ask: Annotated[
        bool, typer.Option("--ask", help="Read the password, rather than make one up and print it.")
    ] = False,
    yes: Annotated[
        bool, typer.Option("--yes", help="Go on even if the name exists, or the folder holds no study.")
    ] = False,
) -> None:
    """Create an account, or give it a new password."""
    from nextslice.dataset.state.accounts import Accounts, valid_name
    from nextslice.dataset.state.paths import is_state_folder

    state = state_folder(studies, state_dir)
    name = valid_name(name)
    accounts = Accounts(state)
    if name in accounts.all() and not yes:
        _confirm(f"{name} has an account already. A new password would replace theirs, and end their logins.")
    if not (yes or accounts.are_required or is_state_folder(state)):
        _announce_new_state(studies, state)
    password = _read_password() if ask else secrets.token_urlsafe(12)
    accounts.set(name, password, role)
    outcome = f"{name} can log in to the study in {state} as {accounts.all()[name].role}"
    print(f"{outcome}." if ask else f"{outcome}, with: {password}")


@commands.command()
def remove(studies: Studies, name: Name, state_dir: StateDir = None) -> None:
    """Remove an account. Its labels stay."""
    from nextslice.dataset.state.accounts import Accounts

    Accounts(state_folder(studies, state_dir)).remove(name)
    print(f"{name} can no longer log in.")


@commands.command("role")
def set_role(studies: Studies, name: Name, role: Role, state_dir: StateDir = None) -> None:
    """Give an account another role. It holds at once, also while the server runs."""
    from nextslice.dataset.state.accounts import Accounts

    Accounts(state_folder(studies, state_dir)).set_role(name, role)
    print(f"{name} has the role {role}.")


@commands.command("list")
def list_names(
    studies: Studies,
    state_dir: StateDir = None,
    roles: Annotated[bool, typer.Option("--roles", help="Print each one's role too.")] = False,
) -> None:
    """Print the accounts' names."""
    from nextslice.dataset.state.accounts import Accounts

    accounts = sorted(Accounts(state_folder(studies, state_dir)).all().items())
    print(
        "\n".join(f"{name}  {account.role}" if roles else name for name, account in accounts)
        or "There are no accounts."
    )


def _announce_new_state(studies: str, state: Path) -> None:
    """Say that no server has run here. A script may go on if there are images, as accounts often come first."""
    from nextslice.images.dicom.pacs import is_address
    from nextslice.images.discover import discover

    notice = f"There is no study in {state} yet. If its server has a state_dir, name that with --state-dir."
    if not is_address(studies) and not discover(Path(studies)).sources:
        _confirm(f"{studies} holds no images. {notice}")
    elif sys.stdin.isatty():
        _confirm(notice)
    else:
        print(notice, file=sys.stderr)


def _confirm(notice: str) -> None:
    """Ask the user at a terminal whether to go on. Anywhere else, stop."""
    if not sys.stdin.isatty():
        raise UserError(f"{notice} Nothing was changed. To go on, add --yes.")
    typer.confirm(f"{notice} Go on?", abort=True, err=True)


def _read_password() -> str:
    return getpass.getpass() if sys.stdin.isatty() else sys.stdin.readline().rstrip("\r\n")
