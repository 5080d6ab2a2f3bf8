"""`monailabel start_server` from a checkout or an installed package."""

import logging
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from monailabel.main import Main


def serve(studies: str, conf: Mapping[str, str], *, host: str, port: int, tls: Sequence[Path] | None) -> None:
    """Run the server until it is stopped."""
    # MONAI Label writes into an app's folder, so it gets one of its own rather than the package's.
    with tempfile.TemporaryDirectory(prefix="nextslice-app-") as app:
        Path(app, "main.py").write_text("from nextslice.server.monailabel.app import NextSliceApp\n")
        main = Main(loglevel=logging.WARNING)
        words = ["start_server", "--app", app, "--studies", studies, "--host", host, "--port", str(port)]
        words += ["--ssl_certfile", str(tls[0]), "--ssl_keyfile", str(tls[1])] if tls else []
        arguments = main.args_parser().parse_args(words)
        arguments.conf = list(conf.items())
        main.action_start_server(arguments)
