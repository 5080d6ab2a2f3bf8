"""The command line that the benchmarks on a labelled set share."""

import argparse
from pathlib import Path

from nextslice.benchmark.cases import Case, pair
from nextslice.benchmark.splits import hold_out


def parser_for(description: str | None, data: str = "a folder with images/ and labels/") -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help=data)
    parser.add_argument("classes")
    return parser


def pool_cases(data: Path, classes: str) -> list[Case]:
    """Return a labelled set's cases, without the test patients of `nextslice benchmark`."""
    return hold_out(pair(data / "images", data / "labels", classes.split(",")))[0]
