"""Recipes: how a model is built and trained."""

from pydantic import BaseModel

from nextslice.model.networks.convnext import ConvNeXtArchitecture
from nextslice.model.networks.registry import Architecture
from nextslice.model.networks.unet import UNetArchitecture
from nextslice.model.training.augment import Augmentation
from nextslice.model.training.losses import LossName

PASSES_OVER_NEW = 16
MAX_STRETCH = 10
FEW_LABELS = 8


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
    freezes_early_layers: bool = False
    """Their gradients take a quarter of a step on a CPU."""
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

    follows_labels: bool = False
    """Whether the grid is made finer than `max_size` where the labels are thin."""
    mirrors_by_evidence: bool = False
    first_steps: int | None = None
    """Training steps in a first round on few labels, if no quick model gives outlines meanwhile. It then ends soon."""
    has_quick_model: bool = False
    """Whether a quick model suggests outlines between rounds, and helps to teach the network."""
    pretrained: "Recipe | None" = None
    """What takes this recipe's place in a study that gains from a pretrained encoder."""

    def for_network(self, network: str) -> "Recipe | None":
        """Return this recipe or its pretrained one, whichever is for that kind of network."""
        return next((each for each in (self, self.pretrained) if each and each.architecture.network == network), None)

    def steps_for(self, new_slices: int, *, first: bool) -> int | None:
        """Return a round's steps: more than usual when far more than a batch is new, as after an import."""
        if self.steps is None:
            return None
        if first and self.first_steps and new_slices <= FEW_LABELS:
            return self.first_steps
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
    scratch = Recipe(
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
        follows_labels=True,
        mirrors_by_evidence=True,
    )
    pretrained = {
        "architecture": ConvNeXtArchitecture(width=16),
        "max_size": 256 if gpu else 192,
        "slices_per_step": 16 if gpu else 8,
        "patch": 192 if gpu else 128,
        "pretrained_rate": 4e-4,
        "freezes_early_layers": not gpu,
        "steps": 400 if gpu else 200,
        "first_steps": None if gpu else 40,
        "has_quick_model": True,
    }
    return scratch.model_copy(update={"pretrained": scratch.model_copy(update=pretrained)})
