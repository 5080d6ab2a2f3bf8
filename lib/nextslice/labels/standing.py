"""How far a case has come, and the size of its structures."""

from collections.abc import Iterator
from datetime import datetime
from typing import Literal, NamedTuple

import numpy as np

from nextslice.arrays import Mask
from nextslice.images.image import Layout
from nextslice.images.masks.counting import value_counts
from nextslice.labels.classes import ClassList
from nextslice.labels.events import SplitMark
from nextslice.labels.index import VolumeLabels

State = Literal["untouched", "in progress", "needs a second look", "signed"]


class Standing(NamedTuple):
    """A case's state, with who brought it there and when."""

    state: State = "untouched"
    who: str | None = None
    when: datetime | None = None
    note: str | None = None
    """Why it needs a second look."""


def standing(known: VolumeLabels, classes: ClassList) -> Standing:
    """Say how a case stands. A signed one is named after its signer, any other after whoever worked on it last."""
    last = next((event for event in reversed(known.events) if not isinstance(event, SplitMark)), None)
    if last is None:
        return Standing()
    signature = known.signed(classes)
    last = signature or last
    if note := " ".join(_reasons_to_look_again(known, classes)):
        return Standing("needs a second look", last.author, last.time, note)
    return Standing("signed" if signature else "in progress", last.author, last.time)


def voxel_counts(mask: Mask, classes: ClassList) -> list[int]:
    """Count each class's voxels, with those of the classes that lie inside it."""
    counts = value_counts(mask, len(classes.classes))
    return [int(counts[classes.with_inner(number)].sum()) for number in range(1, len(counts))]


def voxel_ml(layout: Layout) -> float | None:
    """Return a voxel's volume, or None for frames and loops, which have no depth."""
    return abs(float(np.linalg.det(layout.grid.matrix[:3, :3]))) / 1000 if layout.has_depth else None


def _reasons_to_look_again(known: VolumeLabels, classes: ClassList) -> Iterator[str]:
    if known.conflicts:
        yield f"Slice {min(known.conflicts)} has two answers."
    if known.readings and (differences := known.differences):
        yield f"A second reading of slice {min(differences)} differs."
    if known.signature and not known.signed(classes):
        yield "The classes have changed since it was signed."
    if known.reopened and known.reopened.comment:
        yield f"{known.reopened.author} reopened it: {known.reopened.comment}"
