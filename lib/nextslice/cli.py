"""The `nextslice` command. Each subcommand imports what it needs, so that `--help` is quick."""

import argparse
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from nextslice import __version__
from nextslice.errors import UserError


def main(words: Sequence[str] | None = None) -> None:
    arguments = _parser().parse_args(words)
    # Unwinding, rather than dying on the signal, stops child processes and removes temporary folders.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        arguments.run(arguments)
    except UserError as error:
        sys.exit(f"nextslice: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "nextslice", description="Tells an annotator which slice to label next. For research; not a medical device."
    )
    parser.add_argument("--version", action="version", version=f"nextslice {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    demo = commands.add_parser("demo", help="watch the loop on generated images; needs no data and no network")
    demo.add_argument("--rounds", type=_between(1, 40), default=4, help="default: %(default)s")
    demo.add_argument("--port", type=_between(1, 65535), default=8000, help="default: %(default)s, else a free one")
    demo.add_argument(
        "--stay",
        action=argparse.BooleanOptionalAction,
        default=sys.stdout.isatty(),
        help="keep the server up afterwards (default: in a terminal)",
    )
    demo.set_defaults(run=_demo)

    serve = commands.add_parser("serve", help="start the server on 127.0.0.1 for a folder of images")
    serve.add_argument("studies", type=Path, metavar="DIR", help="the folder of images")
    serve.add_argument("--port", type=_between(1, 65535), default=8000, help="default: %(default)s")
    serve.add_argument(
        "--conf", nargs=2, action="append", default=[], metavar=("KEY", "VALUE"), help="such as: labels liver,tumour"
    )
    serve.add_argument("--end-with-stdin", action="store_true", help="stop when standard input closes; for scripts")
    serve.set_defaults(run=_serve)
    return parser


def _between(low: int, high: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not low <= int(text) <= high:
            raise argparse.ArgumentTypeError(f"must be from {low} to {high}")
        return int(text)

    return number


def _demo(arguments: argparse.Namespace) -> None:
    from nextslice.demo.run import demo

    demo(rounds=arguments.rounds, port=arguments.port, stay=arguments.stay)


def _serve(arguments: argparse.Namespace) -> None:
    from nextslice.settings import Settings

    conf = dict(arguments.conf)
    Settings.parse(conf)
    if not arguments.studies.is_dir():
        raise UserError(f"{arguments.studies} is not a folder.")
    try:
        socket.create_server(("127.0.0.1", arguments.port)).close()
    except OSError as error:
        raise UserError(f"Port {arguments.port} cannot be used: {os.strerror(error.errno or 0)}. Try --port.") from None
    if arguments.end_with_stdin:
        threading.Thread(target=_end_with_stdin, daemon=True).start()

    from nextslice.server.launch import serve

    serve(arguments.studies, conf, port=arguments.port)


def _end_with_stdin() -> None:
    while os.read(sys.stdin.fileno(), 4096):
        pass
    os.kill(os.getpid(), signal.SIGTERM)
