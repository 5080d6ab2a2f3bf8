"""Finding the confirmed slices that a model most disagrees with."""

from collections.abc import Mapping

import numpy as np
from pydantic import BaseModel

from nextslice.dataset.cases import SliceId
from nextslice.training.counts import SegmentationCounts

LISTED = 12


class LabelIssue(BaseModel, frozen=True):
    """A confirmed slice that the model disagrees with."""

    key: str
    slice: int
    version: int
    dice: float


def label_issues(counts: SegmentationCounts, versions: Mapping[SliceId, int]) -> list[LabelIssue]:
    """Return the worst slices. `versions` has the label's version for each row of `counts`, in order.

    Errors count against the slice's structures plus typical ones, or every sliver at an organ's end would lead.
    """
    wrong, sizes = counts.wrong.sum(axis=1), (counts.predicted + counts.true).sum(axis=1)
    if not wrong.any():
        return []
    shares, slices = wrong / (sizes + np.median(sizes[sizes > 0])), list(versions)
    return [
        LabelIssue(
            key=slices[row].key,
            slice=slices[row].slice,
            version=versions[slices[row]],
            dice=max(0.0, 1 - float(wrong[row] / sizes[row])),
        )
        for row in np.argsort(-shares, kind="stable")[:LISTED]
        if wrong[row]
    ]
