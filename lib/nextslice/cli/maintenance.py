"""The commands that verify, back up and restore a study's state."""

from pathlib import Path
from typing import Annotated

import typer

from nextslice.cli.options import StateDir, Studies, fail_on, state_folder

commands = typer.Typer()


@commands.command()
def check(
    studies: Studies,
    state_dir: StateDir = None,
    rebuild: Annotated[
        bool, typer.Option("--rebuild", help="First make the database anew from the label files.")
    ] = False,
) -> None:
    """Verify every stored file, and the database against the labels."""
    from nextslice.offline.maintenance.check import check as check_state
    from nextslice.offline.maintenance.check import require_study
    from nextslice.offline.maintenance.rebuild import rebuild as rebuild_database

    state = state_folder(studies, state_dir)
    if rebuild:
        kept = rebuild_database(state)
        print("The database is rebuilt." + (f" The old one is in {kept}." if kept else ""))
    require_study(state)
    findings = check_state(state)
    print(f"{len(findings.whole)} label version(s) in {state} are whole.")
    fail_on(findings.problems, "problem(s)")


@commands.command()
def backup(
    studies: Studies,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder, or an earlier backup.")],
    state_dir: StateDir = None,
) -> None:
    """Copy a study's state, also while its server runs."""
    from nextslice.offline.maintenance.backup import back_up

    result = back_up(state_folder(studies, state_dir), out)
    print(f"{out} has every label, with {result.versions} new label version(s).")
    fail_on(result.problems, "damaged file(s), so it may lack the newest model")
    print("It is up to date, and works as a state_dir.")


@commands.command()
def restore(
    studies: Studies,
    source: Annotated[Path, typer.Option("--from", metavar="DIR", help="A folder that `nextslice backup` wrote.")],
    state_dir: StateDir = None,
) -> None:
    """Bring back what a study has lost from a backup. Newer labels stay."""
    from nextslice.offline.maintenance.restore import restore as restore_state

    result = restore_state(source, state_folder(studies, state_dir))
    print(f"Restored {result.versions} label version(s), and kept {result.newer} that the backup lacks.")
    if result.has_older_accounts:
        print("The accounts are the backup's. Make any later change of them again.")
    check(studies, state_dir)
