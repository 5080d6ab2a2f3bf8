"""DEAL's recipes: its segmenter, how CAMs are made, and how long its side networks train."""

from typing import Literal

from pydantic import BaseModel

from nextslice.methods.deal.settings import DealSettings
from nextslice.networks.resunet import ResUNetArchitecture
from nextslice.rounds.setup import overridden
from nextslice.training.augment import Augmentation
from nextslice.training.recipes import Recipe


class CamRecipe(BaseModel, frozen=True):
    """How the classifier is built and trained, and how its maps become masks."""

    network: str
    stages: int
    """How many of the ResNet's four stages the classifier keeps."""
    side: int
    pooled_share: float
    """A frame's score is the mean of this share of its highest positions. 1 is global average pooling."""
    scaling: Literal["min-max", "probability"]
    """How the class map gets to 0..1. Either way its highest value becomes 1."""
    refinements: int
    """Steps that spread the map along regions of one colour."""
    thresholds: tuple[float, float, float]
    """For the coarse, standard and fine masks."""
    learning_rate: float
    steps: int


class DealRecipe(BaseModel, frozen=True):
    """What DEAL needs beyond the segmenter's recipe."""

    cams: CamRecipe
    weak_labels: Literal["always", "fading", "never"]
    pseudo_labels: bool
    ablation: Literal["none", "discrepancy", "model-divergence", "cam-divergence"] = "none"
    discrepancy_steps: int
    baseline_steps: int
    """For the VAE and GCN of the baseline strategies."""

    @property
    def pseudo_stage(self) -> str:
        return "pseudo" if self.ablation == "none" else f"pseudo-without-{self.ablation}"


PAPER_CAMS = CamRecipe(
    network="resnet50.a1_in1k",
    stages=4,
    side=320,
    pooled_share=1,
    scaling="min-max",
    refinements=0,
    thresholds=(0.75, 0.8, 0.85),
    learning_rate=3e-4,
    steps=1000,
)
TUNED_CAMS = CamRecipe(
    network="resnet18.a1_in1k",
    stages=1,
    side=64,
    pooled_share=0.1,
    scaling="probability",
    refinements=10,
    thresholds=(0.3, 0.4, 0.5),
    learning_rate=3e-3,
    steps=700,
)


def deal_recipe(settings: DealSettings, *, gpu: bool) -> DealRecipe:
    """Return the recipe's own choices, with those that the settings change."""
    paper = settings.recipe == "deal-paper"
    cams = PAPER_CAMS if (settings.cams or ("paper" if paper else "tuned")) == "paper" else TUNED_CAMS
    recipe = DealRecipe(
        cams=overridden(cams, steps=settings.classifier_steps),
        weak_labels="always" if paper else "fading",
        pseudo_labels=paper,
        discrepancy_steps=300 if paper or gpu else 24,
        baseline_steps=2000 if paper or gpu else 120,
    )
    return overridden(
        recipe, weak_labels=settings.weak_labels, pseudo_labels=settings.pseudo_labels, ablation=settings.ablation
    )


def segmenter_recipe(settings: DealSettings, *, gpu: bool) -> Recipe:
    """Return how the segmenter is built and trained."""
    if settings.recipe == "deal-paper":
        return Recipe(
            name=settings.recipe,
            architecture=ResUNetArchitecture(stages=settings.stages or 4, width=64),
            max_size=320,
            loss="dice-ce",
            slices_per_step=16,
            learning_rate=3e-3,
            epochs=50,
            cold_start="random",
            candidates_per_pick=1.5,
            validation=False,
        )
    return Recipe(
        name=settings.recipe,
        architecture=ResUNetArchitecture(stages=settings.stages or (2 if gpu else 1), width=32 if gpu else 16),
        max_size=128 if gpu else 64,
        loss="frame-dice-ce",
        slices_per_step=16,
        learning_rate=3e-3,
        weight_decay=0.01,
        one_cycle=True,
        augmentation=Augmentation(mirrored=(True, True)),
        steps=1000 if gpu else 120,
        cold_start="random",
        candidates_per_pick=4,
        validation=False,
    )
