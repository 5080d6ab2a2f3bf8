"""Errors whose message is written for the user, and is shown to them as it is."""

import shlex
import subprocess
import sys


class UserError(Exception):
    """Input that cannot be used. The message names the cause."""


class NotFoundError(UserError):
    """A name or id that the study does not know."""


class ConflictError(UserError):
    """A well-formed request that the study's present state rules out."""


class TooLargeError(UserError):
    """Input past a stated limit."""


class UnavailableError(UserError):
    """The images or the state are out of reach for now. The same request can succeed once they are back."""


def command_line(*words: str) -> str:
    """Write a command for a message, quoted so that it can be pasted into this system's shell."""
    return subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)
