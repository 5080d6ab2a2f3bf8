"""The settings that only DEAL's recipes have."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from nextslice.dataset.settings import Settings
from nextslice.deal.baselines import core_gcn, coreset_features, ggs, uncertain_gcn, vaal
from nextslice.deal.strategies import cam_dice, deal
from nextslice.strategies.base import ARRAYS, CAM_ARRAYS, Strategy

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
    """docs/settings.md describes each key."""

    RECIPES: ClassVar[tuple[str, ...]] = ("deal", "deal-paper")
    MAX_CLASSES: ClassVar[int] = 1

    classes: Path | None = None
    targets: tuple[str, ...] = ()
    weak_labels: Literal["always", "fading", "never"] | None = None
    pseudo_labels: bool | None = None
    gate: bool | None = None
    ablation: Literal["none", "discrepancy", "model-divergence", "cam-divergence"] | None = None
    cams: Literal["tuned", "paper"] | None = None
    classifier_steps: int | None = Field(None, ge=1)
    stages: int | None = Field(None, ge=1, le=4)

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
