"""The commands that start a server."""

import gc
import importlib
import ipaddress
import os
import signal
import socket
import ssl
import sys
import threading
import time
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import Annotated, BinaryIO

import typer

from nextslice.cli.installed import require_monailabel
from nextslice.cli.options import CommandWithConf, Conf, Studies
from nextslice.errors import UserError
from nextslice.pipes import take_stdin

commands = typer.Typer()

# The file is made from the settings' own model, which is slow to import. "\b" keeps a paragraph from being wrapped.
SETTINGS = Path(__file__).with_name("settings.txt").read_text(encoding="utf-8")
SETTINGS_HELP = f"Settings, each as --conf KEY VALUE.\n\n{SETTINGS}".replace("\n\n", "\n\n\b\n")


@commands.command()
def demo(
    rounds: Annotated[int, typer.Option(min=1, max=40, metavar="N", help="Rounds of labelling and training.")] = 4,
    port: Annotated[int, typer.Option(min=1, max=65535, metavar="N", help="If it is taken, a free one.")] = 8000,
    stay: Annotated[bool | None, typer.Option(help="Keep the server up afterwards (default: in a terminal).")] = None,
) -> None:
    """Watch the loop on generated images, with no data or network."""
    require_monailabel()
    from nextslice.cli.demo import run

    run.demo(rounds=rounds, port=port, stay=sys.stdout.isatty() if stay is None else stay)


@commands.command(cls=CommandWithConf, epilog=SETTINGS_HELP)
def serve(
    studies: Studies,
    host: Annotated[
        str,
        typer.Option(metavar="ADDRESS", help="Other machines need --tls or plain_http."),
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, metavar="N", help="The port to listen on.")] = 8000,
    tls: Annotated[
        tuple[Path, Path] | None, typer.Option(metavar="CERTIFICATE KEY", help="Serve HTTPS, with these PEM files.")
    ] = None,
    conf: Conf = None,
    browser: Annotated[
        bool | None, typer.Option(help="Open the page once it is ready (default: in a terminal with a screen).")
    ] = None,
    end_with_stdin: Annotated[
        bool, typer.Option("--end-with-stdin", help="Stop when standard input closes; for scripts.")
    ] = False,
) -> None:
    """Start the server for a folder of images, or a PACS."""
    local = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    address = f"http{'s' if tls else ''}://{f'[{local}]' if ':' in local else local}:{port}/"
    settings = dict(conf or ())
    print("nextslice is starting…", file=sys.stderr, flush=True)
    gc.disable()  # imports make much to look through, and little to free
    try:
        _check_start(studies, settings, host, port, tls)
        from nextslice.server import launch

        importlib.import_module("monailabel.interfaces.app")
    finally:
        gc.freeze()
        gc.enable()
    if end_with_stdin:
        threading.Thread(target=_end_with, args=(take_stdin(),), daemon=True).start()
    has_screen = sys.platform != "linux" or not {"DISPLAY", "WAYLAND_DISPLAY"}.isdisjoint(os.environ)
    if browser is None:
        browser = sys.stdout.isatty() and has_screen
    if browser:
        threading.Thread(target=_open_when_ready, args=(local, port, address), daemon=True).start()
    launch.serve(studies, settings, host=host, port=port, tls=tls, address=address)


def _check_start(studies: str, settings: dict[str, str], host: str, port: int, tls: tuple[Path, Path] | None) -> None:
    """Mistakes are caught first, because importing the server takes seconds."""
    from nextslice.dataset.state.paths import StudyPaths
    from nextslice.methods import parse_settings

    parsed = parse_settings(settings)
    StudyPaths.of(studies, parsed.state_dir)
    if tls:
        _check_certificate(*tls)
    elif not (parsed.plain_http or _is_loopback(host)):
        raise UserError(
            f"--host {host}: without TLS, passwords and images would cross the network in the clear. "
            "Add --tls CERTIFICATE KEY, or allow that with --conf plain_http true. "
            "That is safe in a container whose port is published to 127.0.0.1 only."
        )
    _check_port(host, port)
    require_monailabel()


def _is_loopback(host: str) -> bool:
    """A name is not looked up, since it may stand for another address later."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _open_when_ready(host: str, port: int, address: str) -> None:
    while True:
        with suppress(OSError), socket.create_connection((host, port)):
            break
        time.sleep(0.2)
    webbrowser.open(address)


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


def _end_with(stdin: BinaryIO) -> None:
    while os.read(stdin.fileno(), 4096):
        pass
    signal.raise_signal(signal.SIGTERM)  # on Windows, os.kill would end the process on the spot
