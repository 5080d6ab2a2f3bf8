"""Recipes: how a model is built and trained."""

from pydantic import BaseModel

from nextslice.networks.registry import Architecture
from nextslice.networks.unet import UNetArchitecture
from nextslice.training.augment import Augmentation
from nextslice.training.losses import LossName

PASSES_OVER_NEW = 16
MAX_STRETCH = 10


class Recipe(BaseModel, frozen=True):
    """A network, and how each round trains it."""

    name: str
    architecture: Architecture
    max_size: int
    loss: LossName
    slices_per_step: int
    learning_rate: float
    muon_rate: float = 0
    """If set, Muon trains the hidden convolutions at this rate, and Adam only the rest."""
    weight_decay: float = 0
    one_cycle: bool = False
    pretrained_rate: float = 0
    """Adam's rate for a pretrained encoder."""
    augmentation: Augmentation | None = None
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

    def steps_for(self, new_slices: int) -> int | None:
        """Return a round's steps: more than usual when far more than a batch is new, as after an import."""
        if self.steps is None:
            return None
        return min(max(self.steps, PASSES_OVER_NEW * new_slices // self.slices_per_step), MAX_STRETCH * self.steps)


def recipe_for(name: str, *, gpu: bool) -> Recipe:
    """Return the recipe `default` or `paper`. On a CPU its grid is coarser and its network narrower."""
    if name == "paper":
        return Recipe(
            name=name,
            architecture=UNetArchitecture(width=64 if gpu else 16, levels=4, convolutions=1),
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
        architecture=UNetArchitecture(width=32 if gpu else 16, levels=4, convolutions=2, additive=True),
        max_size=256 if gpu else 128,
        loss="dice-ce",
        slices_per_step=16 if gpu else 6,
        learning_rate=3e-3,
        muon_rate=0.015,
        weight_decay=0.01,
        one_cycle=True,
        augmentation=Augmentation(),
        patch=128 if gpu else 64,
        blends_slices=True,
        steps=600 if gpu else 200,
        cold_start="typiclust",
        candidates_per_pick=4,
        validation=True,
        estimates_dice=True,
    )
