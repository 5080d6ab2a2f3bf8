"""What DEAL needs beyond the segmenter's recipe: how CAMs are made, and how long its side networks train."""

from typing import Literal

from pydantic import BaseModel


class CamRecipe(BaseModel, frozen=True):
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


def deal_recipe(*, paper: bool, gpu: bool) -> DealRecipe:
    return DealRecipe(
        cams=PAPER_CAMS if paper else TUNED_CAMS,
        weak_labels="always" if paper else "fading",
        pseudo_labels=paper,
        discrepancy_steps=300 if paper or gpu else 24,
        baseline_steps=2000 if paper or gpu else 120,
    )
