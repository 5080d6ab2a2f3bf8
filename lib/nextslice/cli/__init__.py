"""The `nextslice` command. Each subcommand imports what it needs, so that `--help` is quick."""

import argparse
import signal
import sys
from collections.abc import Sequence

from nextslice import __version__
from nextslice.cli import comparing, serving, studies
from nextslice.errors import UserError


def main(words: Sequence[str] | None = None) -> None:
    arguments = _parser().parse_args(words)
    # Unwinding, rather than dying on the signal, stops child processes and removes temporary folders.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        arguments.run(arguments)
    except UserError as error:
        sys.exit(f"nextslice: {error}")
    except OSError as error:
        sys.exit(f"nextslice: {error.filename or 'A file'} cannot be used: {error.strerror or error}.")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "nextslice", description="Tells an annotator which slice to label next. For research; not a medical device."
    )
    parser.add_argument("--version", action="version", version=f"nextslice {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    for group in (serving, studies, comparing):
        group.add_commands(commands)
    return parser
