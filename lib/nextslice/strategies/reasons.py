"""Wording that several strategies use to tell an annotator why a slice was chosen."""


def least_sure(count: int) -> str:
    """Begin a sentence about a slice that is among the `count` most uncertain."""
    return f"{'The slice' if count == 1 else f'One of the {count:,} slices'} that the model is least sure of"


def typical(group_size: int) -> str:
    """Return the reason for a slice that represents a cluster."""
    if group_size == 1:
        return "It looks unlike the other slices."
    return f"A typical one of {group_size:,} slices that look alike."
