"""What the server and its worker say to each other, one line of JSON at a time."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from nextslice.methods.deal.recipe import DealRecipe
from nextslice.rounds.records import Round
from nextslice.settings import Settings
from nextslice.training.recipes import Recipe

Stage = Literal["starting", "preparing", "classifier", "cams", "pseudo labels", "training", "decoders", "scoring"]


class Setup(BaseModel, frozen=True):
    """The first line that a worker reads."""

    studies: Path
    state: Path
    settings: Settings
    classes: tuple[str, ...]
    recipe: Recipe
    deal: DealRecipe | None
    device: str


class Job(BaseModel, frozen=True):
    round: int
    train: bool
    """Without it, the round's model only scores the pool again."""
    model: Path | None
    """The model in use, if there is one."""
    labels_version: int
    new_slices: int
    needs: frozenset[str]
    max_scored: int | None = None
    """Of a larger pool, a sample of this many slices is scored."""
    steps: int | None = None
    frame_classes: dict[str, str] = {}
    unwanted: frozenset[str] = frozenset()
    previous: Round | None = None
    """The round whose model is in use."""


class Order(BaseModel, frozen=True):
    job: Job | None
    """None stops the job in hand."""


class Report(BaseModel, frozen=True):
    status: Literal["RUNNING", "DONE", "STOPPED", "ERROR"]
    """MONAI Label's words for the states of a task."""
    message: str = ""
    stage: Stage = "starting"
    done: int = 0
    total: int = 1
    record: Round | None = None
