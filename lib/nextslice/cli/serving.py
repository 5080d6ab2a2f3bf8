"""The commands that start a server."""

import argparse
import os
import signal
import socket
import ssl
import sys
import threading
from pathlib import Path

from nextslice.cli.options import STUDIES_HELP, Commands, between
from nextslice.errors import UserError


def add_commands(commands: Commands) -> None:
    demo = commands.add_parser("demo", help="watch the loop on generated images; needs no data and no network")
    demo.add_argument("--rounds", type=between(1, 40), default=4, help="default: %(default)s")
    demo.add_argument("--port", type=between(1, 65535), default=8000, help="default: %(default)s, else a free one")
    demo.add_argument(
        "--stay",
        action=argparse.BooleanOptionalAction,
        default=sys.stdout.isatty(),
        help="keep the server up afterwards (default: in a terminal)",
    )
    demo.set_defaults(run=_demo)

    serve = commands.add_parser("serve", help="start the server for a folder of images, or a PACS")
    serve.add_argument("studies", metavar="STUDIES", help=STUDIES_HELP)
    serve.add_argument("--host", default="127.0.0.1", help="default: %(default)s. Other machines need an account")
    serve.add_argument("--tls", nargs=2, type=Path, metavar=("CERTIFICATE", "KEY"), help="serve HTTPS; PEM files")
    serve.add_argument("--port", type=between(1, 65535), default=8000, help="default: %(default)s")
    serve.add_argument(
        "--conf", nargs=2, action="append", default=[], metavar=("KEY", "VALUE"), help="such as: labels liver,tumour"
    )
    serve.add_argument("--end-with-stdin", action="store_true", help="stop when standard input closes; for scripts")
    serve.set_defaults(run=_serve)


def _demo(arguments: argparse.Namespace) -> None:
    from nextslice.demo.run import demo

    demo(rounds=arguments.rounds, port=arguments.port, stay=arguments.stay)


def _serve(arguments: argparse.Namespace) -> None:
    from nextslice.settings import Settings
    from nextslice.storage.paths import StudyPaths

    conf = dict(arguments.conf)
    StudyPaths.of(arguments.studies, Settings.parse(conf).state_dir)
    if arguments.tls:
        try:
            ssl.create_default_context(ssl.Purpose.CLIENT_AUTH).load_cert_chain(*arguments.tls)
        except OSError as error:
            raise UserError(f"--tls {arguments.tls[0]} {arguments.tls[1]}: {error.strerror}.") from None
    family = socket.AF_INET6 if ":" in arguments.host else socket.AF_INET
    try:
        socket.create_server((arguments.host, arguments.port), family=family).close()
    except OSError as error:
        raise UserError(f"Port {arguments.port} of {arguments.host} cannot be used: {error.strerror}.") from None
    if arguments.end_with_stdin:
        threading.Thread(target=_end_with_stdin, daemon=True).start()

    from nextslice.server.launch import serve

    serve(arguments.studies, conf, host=arguments.host, port=arguments.port, tls=arguments.tls)


def _end_with_stdin() -> None:
    while os.read(sys.stdin.fileno(), 4096):
        pass
    os.kill(os.getpid(), signal.SIGTERM)
