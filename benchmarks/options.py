"""The command line that the benchmarks on a labelled set share."""

import argparse
from pathlib import Path


def parser_for(description: str | None, data: str = "a folder with images/ and labels/") -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help=data)
    parser.add_argument("classes")
    return parser
