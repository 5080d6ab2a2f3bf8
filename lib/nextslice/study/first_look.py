"""What the first page shows of a new study: what was found, before anyone has named a class."""

from collections import Counter

from pydantic import BaseModel

from nextslice.images.slicing import plane_of_axis
from nextslice.study.overview import Card
from nextslice.study.parts import Parts
from nextslice.study.status import SkippedFile

SHOWN = 6


class FirstLook(BaseModel, frozen=True):
    """The pool in a few figures, and a few of its slices."""

    has_classes: bool
    classes: tuple[str, ...]
    frames: int
    volumes: dict[str, int]
    """By the plane in which they are sliced."""
    slices: int
    unread_images: int
    examples: list[Card]
    skipped: int
    first_skipped: list[SkippedFile]
    like_masks: list[str]


def has_classes(parts: Parts) -> bool:
    """Return whether anyone has named a class, or has labelled with the one that stands in."""
    labels = parts.store.labels
    return bool(labels.classes.configured or labels.classes.revision > 1 or labels.index.volumes)


def first_look(parts: Parts) -> FirstLook:
    """Describe what was found."""
    cases, skipped = parts.store.dataset.cases, parts.skipped
    volumes = [case.volume for case in cases if case.volume.slices > 1]
    return FirstLook(
        has_classes=has_classes(parts),
        classes=parts.store.labels.classes.names,
        frames=len(cases) - len(volumes),
        volumes=Counter(plane_of_axis(each.layout.grid, each.axis) for each in volumes),
        slices=parts.store.dataset.total_slices,
        unread_images=parts.store.catalog.unread,
        examples=[Card.of(case, case.volume.slices // 2) for case in cases[:: max(1, len(cases) // SHOWN)][:SHOWN]],
        skipped=len(skipped),
        first_skipped=[SkippedFile(file=each.file, reason=each.reason) for each in skipped[:SHOWN]],
        like_masks=parts.store.catalog.masks[:SHOWN],
    )
