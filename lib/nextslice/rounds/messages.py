"""What the server and its worker say to each other, one line of JSON at a time."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, SerializeAsAny

from nextslice.dataset.settings import Settings
from nextslice.labels.classes import ClassList
from nextslice.model.training.recipes import Recipe
from nextslice.rounds.policy import MAP_ARRAYS
from nextslice.rounds.records import Round


class Setup(BaseModel, frozen=True):
    """What holds for as long as the server runs. It is the first line that a worker reads."""

    studies: Path
    state: Path
    settings: SerializeAsAny[Settings]
    device: str
    recipe: Recipe
    recipe_elsewhere: Recipe
    """The same settings' recipe on the other kind of device. A model that was trained there goes on here."""
    samples_large_pools: bool = True


class Job(BaseModel, frozen=True):
    """One piece of work: a round, or scoring the pool again."""

    id: str
    """Its task's. Every report on the job repeats it."""
    round: int
    train: bool
    """Without it, the round's model only scores the pool again."""
    model: Path | None
    """The model in use, if there is one."""
    classes: ClassList
    labels_version: int
    new_slices: int
    needs: frozenset[str]
    draws_map: bool = False
    """Whether to make the dashboard's map too. Unless `needs` has it, that waits until the picks are out."""
    max_scored: int | None = None
    """Of a larger pool, a sample of this many slices is scored."""
    may_sample: bool = False
    """Whether the worker may score fewer still, if its grid is a fine one."""
    steps: int | None = None
    unwanted: frozenset[str] = frozenset()
    facts: Mapping[str, Any] = {}
    """These two are from the pool's `Screening`."""
    previous: Round | None = None
    """The round whose model is in use."""

    @property
    def arrays(self) -> frozenset[str]:
        """All that the job computes, for the strategies and for the dashboard's map."""
        return self.needs | MAP_ARRAYS if self.draws_map else self.needs

    def scores_whole_pool(self, needs: Collection[str]) -> bool:
        return self.needs.issuperset(needs) and not self.max_scored and not self.may_sample


class Order(BaseModel, frozen=True):
    """A line from the server."""

    job: Job | None
    """None stops the job in hand."""


class Report(BaseModel, frozen=True):
    """How a job is coming along, or how it ended. From a worker, it is a line."""

    job: str | None = None
    """The id of the job that it is about."""
    status: Literal["RUNNING", "DONE", "STOPPED", "ERROR"]
    """MONAI Label's words for the states of a task."""
    message: str = ""
    stage: str = "starting"
    done: int = 0
    total: int = 1
    has_results: bool = False
    """Whether the job's model and scores are on disk. That may be so while it still draws the map."""
    record: Round | None = None
