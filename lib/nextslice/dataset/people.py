"""The names that work is stored under."""

import unicodedata
from typing import Annotated

from pydantic import AfterValidator, Field

CONTROL_CATEGORIES = ("Cc", "Cs", "Zl", "Zp")
"""Control characters, halves of a character, and Unicode's own line breaks. Joiners stay, as Persian needs them."""
DIRECTION_CONTROLS = ("LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI")
"""These would also turn round the text that follows the name."""


def has_control_character(text: str) -> bool:
    """Return whether a text could break out of its line in a table or a log."""
    return any(
        unicodedata.category(character) in CONTROL_CATEGORIES
        or unicodedata.bidirectional(character) in DIRECTION_CONTROLS
        for character in text
    )


def _on_one_line(name: str) -> str:
    if has_control_character(name):
        raise ValueError("A name cannot hold a line break, a tab or another control character.")
    return name


PersonName = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(_on_one_line)]
"""A name as it comes in. Names that are already stored are not checked again."""
