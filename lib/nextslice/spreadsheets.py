"""Users' text in a CSV file, which a spreadsheet must not take for a formula."""

FORMULA_STARTS = ("=", "+", "-", "@")


def as_text(cell: str) -> str:
    """Put a quote in front of text that a spreadsheet would run."""
    return f"'{cell}" if cell.startswith(("\t", "\r")) or cell.lstrip().startswith(FORMULA_STARTS) else cell


def from_text(cell: str) -> str:
    """Undo `as_text`."""
    return cell[1:] if as_text(cell[1:]) == cell else cell
