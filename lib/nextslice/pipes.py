"""Listening to the standard input in a thread."""

import os
from typing import BinaryIO


def take_stdin() -> BinaryIO:
    """Return the standard input, and leave an empty one in its place.

    On Windows, a library that is being loaded looks at the standard input, and waits for as long as a thread reads it.
    """
    taken = os.fdopen(os.dup(0), "rb")
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    return taken
