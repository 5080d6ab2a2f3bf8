"""What several commands' options have in common."""

import argparse
from collections.abc import Callable
from typing import Any, TypeAlias

Commands: TypeAlias = Any
"""What `add_subparsers` returns, whose class is private."""
STUDIES_HELP = "the folder of images, or a DICOMweb address"


def between(low: int, high: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not low <= int(text) <= high:
            raise argparse.ArgumentTypeError(f"must be from {low} to {high}")
        return int(text)

    return number
