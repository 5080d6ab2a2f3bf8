"""The ways to build and train a model: each paper's, and ours."""

from typing import Literal

from pydantic import BaseModel

from nextslice.networks.resunet import ResNetArchitecture
from nextslice.networks.unet import Architecture
from nextslice.training.losses import LossName

RecipeName = Literal["default", "paper", "deal", "deal-paper"]

PASSES_OVER_NEW = 16
MAX_STRETCH = 10


class Recipe(BaseModel, frozen=True):
    name: RecipeName
    architecture: Architecture | ResNetArchitecture
    max_size: int
    loss: LossName
    slices_per_step: int
    learning_rate: float
    muon_rate: float = 0
    """If set, Muon trains the hidden convolutions at this rate, and Adam only the rest."""
    weight_decay: float = 0
    one_cycle: bool = False
    augment: bool = False
    patch: int | None = None
    """Augmentation cuts larger slices down to this side, mostly around their structures."""
    blends_slices: bool = False
    steps: int | None = None
    """Of a round. Without it a round is `epochs` passes over the labels."""
    epochs: int = 10
    start_dice: float | None = None
    """The first round ends when the training Dice reaches this."""
    cold_start: str
    candidates_per_pick: float
    validation: bool
    estimates_dice: bool = False

    @property
    def is_deal(self) -> bool:
        return isinstance(self.architecture, ResNetArchitecture)

    def can_train(self, architecture: Architecture | ResNetArchitecture) -> bool:
        return type(architecture) is type(self.architecture)

    def steps_for(self, new_slices: int) -> int | None:
        """A round is longer when far more than a batch is new to the model, as after an import."""
        if self.steps is None:
            return None
        return min(max(self.steps, PASSES_OVER_NEW * new_slices // self.slices_per_step), MAX_STRETCH * self.steps)


def recipe_for(name: RecipeName, *, gpu: bool) -> Recipe:
    """On a CPU the grid is coarser and the network narrower, so that a round stays short."""
    if name == "deal-paper":
        return Recipe(
            name=name,
            architecture=ResNetArchitecture(stages=4, width=64),
            max_size=320,
            loss="dice-ce",
            slices_per_step=16,
            learning_rate=3e-3,
            epochs=50,
            cold_start="random",
            candidates_per_pick=1.5,
            validation=False,
        )
    if name == "deal":
        return Recipe(
            name=name,
            architecture=ResNetArchitecture(stages=2, width=32) if gpu else ResNetArchitecture(stages=1, width=16),
            max_size=128 if gpu else 64,
            loss="frame-dice-ce",
            slices_per_step=16,
            learning_rate=3e-3,
            weight_decay=0.01,
            one_cycle=True,
            augment=True,
            steps=1000 if gpu else 120,
            cold_start="random",
            candidates_per_pick=4,
            validation=False,
        )
    if name == "paper":
        return Recipe(
            name=name,
            architecture=Architecture(width=64 if gpu else 16, levels=4, convolutions=1),
            max_size=320 if gpu else 128,
            loss="dice-bce",
            slices_per_step=4,
            learning_rate=1e-4,
            start_dice=0.1,
            cold_start="random",
            candidates_per_pick=1.5,
            validation=False,
        )
    return Recipe(
        name=name,
        architecture=Architecture(width=32 if gpu else 16, levels=4, convolutions=2, additive=True),
        max_size=256 if gpu else 128,
        loss="dice-ce",
        slices_per_step=16 if gpu else 6,
        learning_rate=3e-3,
        muon_rate=0.015,
        weight_decay=0.01,
        one_cycle=True,
        augment=True,
        patch=128 if gpu else 64,
        blends_slices=True,
        steps=600 if gpu else 200,
        cold_start="typiclust",
        candidates_per_pick=4,
        validation=True,
        estimates_dice=True,
    )
