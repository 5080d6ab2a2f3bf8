"""The commands that start a server."""

import os
import signal
import socket
import ssl
import sys
import threading
from pathlib import Path
from typing import Annotated

import typer

from nextslice.cli.options import CommandWithConf, Conf, Studies
from nextslice.errors import UserError

commands = typer.Typer()


@commands.command()
def demo(
    rounds: Annotated[int, typer.Option(min=1, max=40, metavar="N", help="Rounds of labelling and training.")] = 4,
    port: Annotated[int, typer.Option(min=1, max=65535, metavar="N", help="If it is taken, a free one.")] = 8000,
    stay: Annotated[bool | None, typer.Option(help="Keep the server up afterwards (default: in a terminal).")] = None,
) -> None:
    """Watch the loop on generated images, with no data or network."""
    from nextslice.demo import run

    run.demo(rounds=rounds, port=port, stay=sys.stdout.isatty() if stay is None else stay)


@commands.command(cls=CommandWithConf)
def serve(
    studies: Studies,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Other machines need an account.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, metavar="N", help="The port to listen on.")] = 8000,
    tls: Annotated[
        tuple[Path, Path] | None, typer.Option(metavar="CERTIFICATE KEY", help="Serve HTTPS, with these PEM files.")
    ] = None,
    conf: Conf = None,
    end_with_stdin: Annotated[
        bool, typer.Option("--end-with-stdin", help="Stop when standard input closes; for scripts.")
    ] = False,
) -> None:
    """Start the server for a folder of images, or a PACS."""
    from nextslice.methods.registry import parse_settings
    from nextslice.storage.paths import StudyPaths

    # Mistakes are caught first, because importing the server takes seconds.
    settings = dict(conf or ())
    StudyPaths.of(studies, parse_settings(settings).state_dir)
    if tls:
        _check_certificate(*tls)
    _check_port(host, port)
    if end_with_stdin:
        threading.Thread(target=_end_with_stdin, daemon=True).start()

    from nextslice.server import launch

    launch.serve(studies, settings, host=host, port=port, tls=tls)


def _check_certificate(certificate: Path, key: Path) -> None:
    try:
        ssl.create_default_context(ssl.Purpose.CLIENT_AUTH).load_cert_chain(certificate, key)
    except OSError as error:
        raise UserError(f"--tls {certificate} {key}: {error.strerror}.") from None


def _check_port(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        raise UserError(f"Port {port} of {host} cannot be used: {error.strerror}.") from None


def _end_with_stdin() -> None:
    while os.read(sys.stdin.fileno(), 4096):
        pass
    os.kill(os.getpid(), signal.SIGTERM)
