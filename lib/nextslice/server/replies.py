"""The replies of MONAI Label's routes that the study has no view of its own for."""

from typing import Any

from pydantic import BaseModel

from nextslice.study.progress import TaskStatus, TrainStats
from nextslice.study.scores import ScoredSlice

Json = dict[str, Any]
"""What MONAI Label's own interfaces take and give."""


class NextSample(BaseModel, frozen=True):
    """A request; or `all_handed_out` with the time to wait; or nothing, once everything is labelled."""

    id: str | None = None
    volume: str | None = None
    axis: int | None = None
    slices: tuple[int, ...] | None = None
    round: int | None = None
    strategy_used: str | None = None
    reason: str | None = None
    expires: str | None = None
    path: str | None = None
    name: str | None = None
    PatientID: str | None = None
    all_handed_out: bool | None = None
    retry_after_seconds: int | None = None


class Inferred(BaseModel, frozen=True):
    """What goes with an inferred mask."""

    round: int | None
    axis: int
    version: int
    """The labels that it shows. A submit gives this as `base`."""
    label_names: dict[str, int]
    entropy: list[float] | None = None
    embedding: list[list[float]] | None = None


class ImageInfo(BaseModel, frozen=True):
    """A volume's shape and counts."""

    name: str
    shape: tuple[int, int, int]
    channels: int
    axis: int
    total_slices: int
    confirmed_slices: int


class Counts(BaseModel, frozen=True):
    """Counted in slices, which the viewers' progress bars then show."""

    total: int
    completed: int
    label_tags: dict[str, int]


class StoredFile(BaseModel, frozen=True):
    """An image or a label in the listing."""

    ext: str
    info: ImageInfo | dict[str, str]


class StoredImage(BaseModel, frozen=True):
    """An image in the listing, with its label if it has one."""

    image: StoredFile
    labels: dict[str, StoredFile]


class Listing(BaseModel, frozen=True):
    """Every volume of the study."""

    name: str
    description: str
    objects: dict[str, StoredImage]


class Labelled(BaseModel, frozen=True):
    """Ids rather than paths: a label means nothing without its list of confirmed slices."""

    image: str
    label: str
    slices: list[int]


class Trained(TaskStatus, TrainStats, frozen=True):
    """A training task, with the newest round's figures once it has been waited for."""


class Scored(TaskStatus, frozen=True):
    """A scoring task, with its scores once it has been waited for."""

    method: str | None = None
    scores: list[ScoredSlice] | None = None
