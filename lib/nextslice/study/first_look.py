"""What the first page shows of a new study: what was found, before anyone has named a class."""

from collections import Counter

from pydantic import BaseModel

from nextslice.images.slicing import plane_of_axis
from nextslice.labels.labels import Labels
from nextslice.study.cards import Card
from nextslice.study.images import StudyImages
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
    has_proposals: bool
    channels: tuple[str, ...]
    """The names of the scans that each case is joined from."""
    undecided: list[SkippedFile]
    """What a setting should decide before anyone labels."""
    is_asking: bool
    """Whether the import waits to be told what its masks show."""


def first_look(images: StudyImages, labels: Labels, *, has_proposals: bool) -> FirstLook:
    """Describe what was found."""
    cases = images.dataset.cases
    skipped = [each for each in images.skipped if not each.needs_choice]
    undecided = [each for each in images.dataset.skipped if each.needs_choice]
    volumes = [case.volume for case in cases if case.volume.slices > 1]
    return FirstLook(
        has_classes=labels.has_classes,
        classes=labels.classes.names,
        frames=len(cases) - len(volumes),
        volumes=Counter(plane_of_axis(each.layout.grid, each.axis) for each in volumes),
        slices=images.dataset.total_slices,
        unread_images=images.unread,
        examples=[Card.of(case, case.volume.slices // 2) for case in cases[:: max(1, len(cases) // SHOWN)][:SHOWN]],
        skipped=len(skipped),
        first_skipped=[SkippedFile(file=each.file, reason=each.reason) for each in skipped[:SHOWN]],
        has_proposals=has_proposals,
        like_masks=[] if images.imports.is_configured else images.files_like_masks[:SHOWN],
        channels=cases[0].source.channel_names if cases else (),
        undecided=[SkippedFile(file=each.file, reason=each.reason) for each in undecided],
        is_asking=images.imports.is_asking,
    )
