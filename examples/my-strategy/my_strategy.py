import numpy as np

from nextslice.strategies import Choice, Pool, Strategy


@Strategy.needing("entropy")
def middling(pool: Pool, *, count: int, rng: np.random.Generator) -> list[Choice]:
    """The slices whose uncertainty is nearest the median."""
    gaps = np.abs(pool["entropy"] - np.median(pool["entropy"]))
    return [Choice(row, "Neither easy nor hopeless.") for row in np.argsort(gaps)[:count]]
