"""The `nextslice` command. Each subcommand imports what it needs when it runs, so that `--help` is quick."""

import signal
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from nextslice import __version__
from nextslice.cli import account, benchmark, classes, export, inspect, maintenance, serve, weights
from nextslice.errors import UserError

app = typer.Typer(
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    # Typer's own tracebacks can print local variables, such as a password.
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(serve.commands)
app.add_typer(inspect.commands)
app.add_typer(export.commands)
app.add_typer(maintenance.commands)
app.add_typer(weights.commands)
app.add_typer(benchmark.commands)
app.add_typer(classes.commands, name="classes")
app.add_typer(account.commands, name="account")


def main(words: Sequence[str] | None = None) -> None:
    """Run one command. It returns on success, and raises `SystemExit` with the cause otherwise.

    Args:
        words: The command line after `nextslice`. By default, this process's own.
    """
    # Unwinding, rather than dying on the signal, stops child processes and removes temporary folders.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        app(words, prog_name="nextslice")
    except SystemExit as stop:
        if stop.code:
            raise
    except UserError as error:
        sys.exit(f"nextslice: {error}")
    except OSError as error:
        sys.exit(f"nextslice: {error.filename or 'A file'} cannot be used: {error.strerror or error}.")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"nextslice {__version__}")
        raise typer.Exit


@app.callback()
def _nextslice(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Tells an annotator which slice to label next. For research; not a medical device."""
