"""`monailabel start_server` on loopback, from a checkout or an installed package."""

import logging
import tempfile
from collections.abc import Mapping
from pathlib import Path

from monailabel.main import Main


def serve(studies: str, conf: Mapping[str, str], *, port: int) -> None:
    # MONAI Label writes into an app's folder, so it gets one of its own rather than the package's.
    with tempfile.TemporaryDirectory(prefix="nextslice-app-") as app:
        Path(app, "main.py").write_text("from nextslice.server.app import NextSliceApp\n")
        main = Main(loglevel=logging.WARNING)
        words = ["start_server", "--app", app, "--studies", studies, "--host", "127.0.0.1", "--port", str(port)]
        arguments = main.args_parser().parse_args(words)
        arguments.conf = list(conf.items())
        main.action_start_server(arguments)
