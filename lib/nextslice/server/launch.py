"""`monailabel start_server` from a checkout or an installed package, with a log that a person can read."""

import json
import logging
import os
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from pathlib import Path

from monailabel.main import Main

from nextslice.logs import LOG_CONFIG

APP = "from nextslice.server.monailabel.app import NextSliceApp\nNextSliceApp.address = {!r}\n"


def serve(
    studies: str, conf: Mapping[str, str], *, host: str, port: int, tls: Sequence[Path] | None, address: str
) -> None:
    """Run the server until it is stopped. `address` is what a browser on this machine opens."""
    # MONAI Label writes into an app's folder, so it gets one of its own rather than the package's.
    with (
        tempfile.TemporaryDirectory(prefix="nextslice-app-") as app,
        open(os.devnull, "w", encoding="utf-8") as nowhere,
    ):
        Path(app, "main.py").write_text(APP.format(address), encoding="utf-8")
        Path(app, "logging.json").write_text(json.dumps(LOG_CONFIG), encoding="utf-8")
        main = Main(loglevel=logging.WARNING)
        words = ["start_server", "--app", app, "--studies", studies, "--host", host, "--port", str(port)]
        words += ["--log_config", str(Path(app, "logging.json")), "--log_level", "warning"]
        words += ["--ssl_certfile", str(tls[0]), "--ssl_keyfile", str(tls[1])] if tls else []
        arguments = main.args_parser().parse_args(words)
        arguments.conf = list(conf.items())
        # MONAI Label prints that it allows any origin, which is untrue once our guard is in place.
        with redirect_stdout(nowhere):
            main.action_start_server(arguments)
