"""The `Method` interface, and the method that learns from confirmed masks alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NoReturn

from nextslice.arrays import Floats, Mask
from nextslice.dataset.cases import Dataset, Screening
from nextslice.dataset.settings import Settings
from nextslice.errors import NotFoundError
from nextslice.images.image import Image
from nextslice.labels.labels import LabelView
from nextslice.labels.store import Store
from nextslice.model.inference.model import Model
from nextslice.model.training.recipes import Recipe, recipe_for
from nextslice.rounds.messages import Setup
from nextslice.rounds.records import Round
from nextslice.rounds.serving import Serving
from nextslice.rounds.state import RoundState
from nextslice.rounds.worker.runner import RoundRunner


@dataclass(frozen=True)
class Stage:
    """A stage of a round: its words, and the part of the progress bar that it fills, in percent."""

    words: str
    start: int
    end: int


@dataclass(frozen=True)
class Scoring:
    """A scoring method of the HTTP API, and the arrays that it has the worker compute."""

    description: str
    needs: frozenset[str]


class Method:
    """How a study learns: its settings, the images that it may ask for, its rounds, and what it can show of them.

    This class learns from confirmed masks alone. Another method overrides what differs, and is listed in the registry.
    """

    SETTINGS: ClassVar[type[Settings]] = Settings
    STAGES: ClassVar[dict[str, Stage]] = {
        "starting": Stage("Starting", 0, 0),
        "preparing": Stage("Preparing", 0, 5),
        "training": Stage("Training", 5, 80),
        "scoring": Stage("Scoring", 80, 99),
        "mapping": Stage("Drawing the map", 99, 99),
    }
    SCORINGS: ClassVar[dict[str, Scoring]] = {
        "entropy": Scoring("Each slice's Shannon entropy, summed over its pixels", frozenset({"entropy"})),
        "umap": Scoring("Each slice's place and cluster on a UMAP of the model's features", frozenset({"umap"})),
        "entropy-umap": Scoring(
            "Each slice's entropy, and its place and cluster on the UMAP", frozenset({"entropy", "umap"})
        ),
    }
    RECORDED_SCORES: ClassVar[tuple[str, ...]] = ("entropy", "umap")
    """The arrays that a round's record shows."""
    ALWAYS_LISTED: ClassVar[tuple[str, ...]] = ()
    """The arrays that go with every list of scores."""
    EXTRAS: ClassVar[tuple[str, ...]] = ()
    """The names of the further weights that its checkpoints may hold."""
    NEEDS_WHOLE_POOL: ClassVar[bool] = False
    """Whether every image must be read before the first request, and scored in every round."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def recipe(self, *, gpu: bool) -> Recipe:
        """Return the recipe, before the settings that all methods share are applied to it."""
        return recipe_for(self.settings.recipe, gpu=gpu)

    def screen(self, dataset: Dataset, labels: LabelView) -> Screening:
        """Return what it knows of whole images, and so which of them may be asked for."""
        return Screening()

    def serving(self, model: Model, values: Sequence[int], store: Store) -> Serving:
        """Return how a running study applies a model."""
        return Serving(model, values)

    @classmethod
    def stored_serving(cls, model: Model, values: Sequence[int] | None, round_folder: Path | None) -> Serving:
        """Return how a model is applied with no study running. It has a round's folder if it comes from a study."""
        return Serving(model, values)

    def in_words(self, record: Round) -> str:
        """Return a sentence about what a round learnt from besides its labels, if there was anything."""
        return ""

    def runner(self, setup: Setup) -> RoundRunner:
        """Return what trains and scores, in the worker process."""
        return RoundRunner(setup)

    @property
    def other_models(self) -> dict[str, str]:
        """The description of each model that viewers can run besides the segmenter, by name."""
        return {}

    def other_mask(self, name: str, store: Store, state: RoundState, image: Image) -> Mask:
        """Run one of `other_models`."""
        self._has_no(name)

    def overlays(self, state: RoundState) -> dict[str, str]:
        """Return the title of each map that can be shown over a slice now, by kind."""
        return {}

    def overlay(self, kind: str, store: Store, state: RoundState, image: Image) -> Floats:
        """Return one of those maps, from 0 to 1 on the image's grid."""
        self._has_no(kind)

    def pseudo_labelled(self, store: Store, state: RoundState) -> list[str]:
        """Return the keys of the images that train on a model's own mask."""
        return []

    def _has_no(self, name: str) -> NoReturn:
        raise NotFoundError(f"The recipe {self.settings.recipe} has no {name!r}.")
