"""Users' text in a CSV file, where a spreadsheet must take it for neither a formula nor a new row."""

import csv
import io
import re
from collections.abc import Iterable

PICTURES = {code: 0x2400 + code for code in range(0x20)}
"""Unicode's visible sign for each control character, such as ␍ for a carriage return."""
OTHER_LINE_ENDS = dict.fromkeys((0x85, 0x2028, 0x2029), 0x2424)
FORMULA = r"""(?=[\s"]*[=+@\-\uff1d\uff0b\uff20\uff0d])"""
CELL_START = "(^|;)"
"""Where the decimal sign is a comma, a spreadsheet begins a new cell at each semicolon."""


def as_text(cell: str) -> str:
    """Make control characters visible, and put a quote in front of what a spreadsheet would run."""
    return re.sub(CELL_START + FORMULA, r"\1'", cell.translate(PICTURES | OTHER_LINE_ENDS))


def as_table(rows: Iterable[Iterable[object]]) -> str:
    """Return rows as the text of a CSV file. Users' text in them must have been through `as_text`."""
    table = io.StringIO()
    csv.writer(table, lineterminator="\n").writerows(rows)
    return table.getvalue()


def from_text(cell: str) -> str:
    """Undo `as_text`."""
    return re.sub(f"{CELL_START}'{FORMULA}", r"\1", cell).translate({sign: code for code, sign in PICTURES.items()})
