"""What a run gives back."""

import math
from dataclasses import dataclass, field

from nextslice.arrays import Array

Row = dict[str, str | int | float | bool]


@dataclass
class Outcome:
    """Rows for each of the result tables, and arrays for the report's figures."""

    tables: dict[str, list[Row]] = field(default_factory=dict)
    figures: dict[str, Array] = field(default_factory=dict)
    state: bytes = b""
    """A start's state folder, zipped, for its runs to go on from."""

    def add(self, table: str, about: Row, *rows: Row) -> None:
        """Append `rows` to a table, each with the columns in `about` first."""
        self.tables.setdefault(table, []).extend(about | row for row in rows)


def dice_in_words(row: Row) -> str:
    return f"Dice {row['dice']:.3f} with {row['labelled_slices']} slices"


def columns_of(source: object, *names: str) -> Row:
    """Return these attributes as the columns of a row. What was not measured is NaN."""
    values = {name: getattr(source, name) for name in names}
    return {name: math.nan if value is None else value for name, value in values.items()}
