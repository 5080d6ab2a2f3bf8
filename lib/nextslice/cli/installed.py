"""MONAI Label is installed apart from a wheel of nextslice. pyproject.toml says why."""

import importlib.util
import sys

from nextslice.errors import UserError, command_line

MONAI_LABEL = "monailabel==0.8.5"


def require_monailabel() -> None:
    """Raise unless a server can be started, with the command that makes it so."""
    if importlib.util.find_spec("monailabel") is None:
        if importlib.util.find_spec("pip"):
            command = command_line(sys.executable, "-m", "pip", "install", "--no-deps", MONAI_LABEL)
        else:  # uv makes environments without pip
            command = command_line("uv", "pip", "install", "--python", sys.executable, "--no-deps", MONAI_LABEL)
        raise UserError(f"The server needs MONAI Label. Add it, without its outdated requirements:\n\n  {command}\n")
