"""The settings that only DEAL's recipes have."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from nextslice.dataset.settings import Settings
from nextslice.deal.baselines import core_gcn, coreset_features, ggs, uncertain_gcn, vaal
from nextslice.deal.strategies import cam_dice, deal
from nextslice.strategies.base import ARRAYS, Strategy

CAM_ARRAYS = frozenset({"model_divergence", "cam_divergence", "campus", "cam_dice"})
OWN_STRATEGIES = {
    "deal": deal,
    "cam-dice": cam_dice,
    "coreset-features": coreset_features,
    "vaal": vaal,
    "core-gcn": core_gcn,
    "uncertain-gcn": uncertain_gcn,
    "ggs": ggs,
}


class DealSettings(Settings, frozen=True):
    """The fields' docstrings go to docs/settings.md, as those of `Settings` do."""

    RECIPES: ClassVar[tuple[str, ...]] = ("deal", "deal-paper")
    MAX_CLASSES: ClassVar[int] = 1

    classes: Path | None = None
    """The [table](deal.md#the-table) of image-level classes, or [`sheets`](deal.md#with-no-table). Default: each
    image's folder."""
    targets: tuple[str, ...] = ()
    """The table's classes that show the finding, with commas between them. Default: the class in `labels`."""
    cams: Literal["tuned", "paper"] | None = None
    """Which recipe's classifier and CAMs. Default: `tuned`; `paper` for `deal-paper`."""
    weak_labels: Literal["always", "fading", "never"] | None = None
    """How CAMs count once there are masks. With `never` there is no classifier, and the strategy is `random`. Default:
    `fading`; `always` for `deal-paper`."""
    pseudo_labels: bool | None = None
    """A second round without masks, in which some CAMs give way to predictions. Default: `false`; `true` for
    `deal-paper`."""
    gate: bool | None = None
    """Predict nothing on a frame in which the classifier [sees no finding](deal.md#the-gate). Default: `true`; `false`
    for `deal-paper`."""
    ablation: Literal["none", "discrepancy", "model-divergence", "cam-divergence"] | None = None
    """Leave out `discrepancy`, `model-divergence` or `cam-divergence`. Default: `none`."""
    classifier_steps: int | None = Field(None, ge=1)
    """The classifier's optimiser steps. Default: 300; 1,000 for the paper's CAMs."""
    stages: int | None = Field(None, ge=1, le=4)
    """Makes the segmenter a ResNet-18, with this many of its four stages. Default: none; 4 for `deal-paper`."""

    @property
    def arrays(self) -> frozenset[str]:
        return ARRAYS - CAM_ARRAYS if self.weak_labels == "never" else ARRAYS

    @classmethod
    def known_strategies(cls) -> dict[str, Strategy]:
        return super().known_strategies() | OWN_STRATEGIES

    @classmethod
    def _default_strategy(cls, values: Mapping[str, object]) -> str:
        return "random" if cls.any_case(values.get("weak_labels")) == "never" else "deal"

    @field_validator("weak_labels", "ablation", "cams", mode="before")
    @classmethod
    def _in_any_case(cls, value: object) -> object:
        return cls.any_case(value)

    @field_validator("targets", mode="before")
    @classmethod
    def _listed(cls, value: object) -> object:
        return [name.strip() for name in value.split(",") if name.strip()] if isinstance(value, str) else value

    @field_validator("classes")
    @classmethod
    def _table_from_home(cls, path: Path | None) -> Path | None:
        return path and path.expanduser()

    @model_validator(mode="after")
    def _scores_every_frame(self) -> Self:
        if self.max_scored:
            raise ValueError("max_scored does not work with the recipe deal, which ranks every frame")
        return self
