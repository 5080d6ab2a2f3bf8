"""Which of the pool's slices are on the map, and why the others are not."""

from pydantic import BaseModel

from nextslice.labels.store import Store
from nextslice.rounds.scores import Scores


class MapCounts(BaseModel, frozen=True):
    """Each slice of the pool counts once, in the first field after `total` that fits it."""

    total: int
    drawn: int
    validation: int
    """In the images that are kept for validation."""
    never_asked: int
    """In the images that the study's method leaves out."""
    skipped: int
    not_scored: int
    """Outside the round's sample, or added to the pool since."""


def map_counts(store: Store, scores: Scores) -> MapCounts:
    """Account for every slice of the pool as it is now, which may not be the one that was mapped."""
    split = store.split
    dataset = split.dataset
    groups = {
        "drawn": dataset.marking([*scores.slices, *scores.placed]),
        "validation": dataset.whole(set(split.reserved)),
        "never_asked": dataset.whole(split.unwanted),
        "skipped": dataset.marking(split.label_index.skipped()),
    }
    is_left = ~dataset.marking(())
    counts = {}
    for name, flags in groups.items():
        counts[name] = int((flags & is_left).sum())
        is_left &= ~flags
    return MapCounts(total=dataset.total_slices, not_scored=int(is_left.sum()), **counts)
