"""DEAL's recipes: its segmenter, how CAMs are made, and how long its side networks train."""

from typing import Literal

from pydantic import BaseModel

from nextslice.deal.gate import ClassifierArchitecture
from nextslice.deal.settings import DealSettings
from nextslice.model.networks import convnext
from nextslice.model.networks.resunet import ResUNetArchitecture
from nextslice.model.training.augment import Augmentation
from nextslice.model.training.recipes import Recipe, recipe_for
from nextslice.rounds.setup import overridden


class CamRecipe(ClassifierArchitecture, frozen=True):
    """How the classifier is built and trained, and how its maps become masks."""

    scaling: Literal["min-max", "probability", "features"]
    """How the classifier's map gets to 0..1; or that the map is made from frozen features instead."""
    refinements: int
    """Steps that spread the map along regions of one colour."""
    thresholds: tuple[float, float, float]
    """For the coarse, standard and fine masks."""
    learning_rate: float
    head_rate: float | None = None
    steps: int


class DealRecipe(BaseModel, frozen=True):
    """What DEAL needs beyond the segmenter's recipe."""

    cams: CamRecipe
    weak_labels: Literal["always", "fading", "never"]
    pseudo_labels: bool
    gate: bool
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
    network=convnext.ENCODER,
    stages=2,
    side=128,
    pooled_share=0.1,
    scaling="features",
    refinements=15,
    thresholds=(0.3, 0.4, 0.5),
    learning_rate=2e-4,
    head_rate=5e-3,
    steps=300,
)


def deal_recipe(settings: DealSettings, *, gpu: bool) -> DealRecipe:
    """Return the recipe's own choices, with those that the settings change."""
    paper = settings.recipe == "deal-paper"
    cams = PAPER_CAMS if (settings.cams or ("paper" if paper else "tuned")) == "paper" else TUNED_CAMS
    recipe = DealRecipe(
        cams=overridden(cams, steps=settings.classifier_steps),
        weak_labels="always" if paper else "fading",
        pseudo_labels=paper,
        gate=not paper,
        discrepancy_steps=300 if paper else 48 if gpu else 24,
        baseline_steps=2000 if paper or gpu else 120,
    )
    return overridden(recipe, **settings.model_dump(include={"weak_labels", "pseudo_labels", "gate", "ablation"}))


def segmenter_recipe(settings: DealSettings, *, gpu: bool) -> Recipe:
    """Return how the segmenter is built and trained: as by default, unless the settings ask for a ResNet."""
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
    small = Recipe(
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
    if settings.stages:
        return small
    default = recipe_for("default", gpu=gpu).pretrained
    assert default
    own = {key: getattr(small, key) for key in ("name", "loss", "cold_start", "validation")}
    on_frames = {"first_steps": None, "follows_labels": False, "blends_slices": False, "freezes_early_layers": False}
    return small.model_copy(update={"pretrained": default.model_copy(update=own | on_frames)})
