"""What a benchmark is to do, from a study file and the command line."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, Field, field_validator, model_validator

from nextslice.benchmark.deal.methods import MASKS_ONLY, METHODS, SERVED
from nextslice.errors import UserError
from nextslice.settings import RecipeName, Settings, is_deal, validated
from nextslice.strategies.registry import DEFAULT_STRATEGY

FOREGROUND_RANDOM = "foreground-random"
OWN_KEYS = (
    *("labels", "state_dir", "import_labels", "strategy", "batch_size", "request_size", "lease_minutes"),
    *("seed", "recipe", "auto_train", "predict_ahead", "validation"),
    *("classes", "weak_labels", "pseudo_labels", "ablation"),
)
"""Server settings that the benchmark makes itself."""
PAPER_START_SHARE = 0.1


class Protocol(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """docs/benchmark.md describes each key."""

    images: Path
    labels: Path
    classes: tuple[str, ...] | None = None
    merge_classes: bool = False
    class_table: Path | None = None
    tuning_masks: int = Field(0, ge=0)

    strategies: tuple[str, ...] = Field(("random", DEFAULT_STRATEGY), min_length=1)
    seeds: int = Field(4, ge=1, le=1000)
    recipe: RecipeName = "default"
    start_size: int | None = Field(None, ge=1)
    rounds: int = Field(4, ge=1)
    random_rounds: int | None = Field(None, ge=1)
    batch_size: int = Field(8, ge=1, le=1000)
    evaluate_every: int = Field(1, ge=1)
    ceiling: bool = True

    split: Literal["patient", "slice"] = "patient"
    folds: int = Field(1, ge=1)
    test_share: float = Field(0.2, gt=0, lt=1)
    patient_pattern: str | None = None

    conf: dict[str, str | int | float | bool] = {}

    @classmethod
    def read(cls, file: Path | None, overrides: Mapping[str, object]) -> Self:
        """Paths in a study file are relative to it. The command line overrules the file."""
        values: dict[str, object] = {}
        if file:
            try:
                values = tomllib.loads(file.read_text(encoding="utf-8-sig"))
            except OSError as error:
                raise UserError(f"{file} cannot be read: {error.strerror}.") from None
            except ValueError as error:
                raise UserError(f"{file} is not a TOML file in UTF-8: {error}.") from None
            for key in values.keys() & {"images", "labels", "class_table"}:
                values[key] = file.parent / Path(str(values[key])).expanduser()
        old, new = values.get("conf"), overrides.get("conf")
        both = {"conf": old | new} if isinstance(old, dict) and isinstance(new, dict) else {}
        for key in {"images", "labels"} - values.keys() - overrides.keys():
            raise UserError(f"Name the folder of {key} with --{key}, or in the study file.")
        protocol = validated(cls, values | dict(overrides) | both, source=f"{file}:" if file else "The setting")
        validated(Settings, protocol.server_settings, source=f"{file}: [conf]" if file else "--conf")
        return protocol

    @property
    def is_deal(self) -> bool:
        return is_deal(self.recipe)

    @property
    def server_settings(self) -> dict[str, object]:
        return {**self.conf, "batch_size": self.batch_size, "recipe": self.recipe}

    @property
    def start_strategy(self) -> str:
        return "random" if self.recipe == "paper" else "typiclust"

    def start_slices(self, pool_slices: int) -> int:
        paper = max(1, round(PAPER_START_SHARE * pool_slices))
        return self.start_size or (paper if self.recipe == "paper" else self.batch_size)

    def rounds_of(self, strategy: str) -> int:
        return self.random_rounds if self.random_rounds and strategy == "random" else self.rounds

    def is_evaluated(self, round_number: int) -> bool:
        return round_number % self.evaluate_every == 0 or round_number in (self.rounds, self.random_rounds)

    @field_validator("classes", mode="before")
    @classmethod
    def _class_names(cls, names: object) -> object:
        text = ",".join(map(str, names)) if isinstance(names, list | tuple) else names
        return Settings.class_names(text)

    @field_validator("strategies", mode="before")
    @classmethod
    def _listed(cls, given: object) -> object:
        parts = given.split(",") if isinstance(given, str) else given
        if not isinstance(parts, list | tuple):
            return given
        return list(dict.fromkeys(filter(None, (str(part).strip().lower() for part in parts))))

    @field_validator("recipe", "split", mode="before")
    @classmethod
    def _any_case(cls, value: object) -> object:
        return Settings.any_case(value)

    @field_validator("patient_pattern")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise ValueError(f"it is not a regular expression ({error})") from None
        return pattern

    @model_validator(mode="before")
    @classmethod
    def _recipes_own_defaults(cls, values: dict[str, object]) -> dict[str, object]:
        if is_deal(values.get("recipe")):
            return {"strategies": "random,deal", "rounds": 3} | values
        return (
            {"strategies": "random,entropy-umap"} | values
            if Settings.any_case(values.get("recipe")) == "paper"
            else values
        )

    @model_validator(mode="after")
    def _fits_the_recipe(self) -> Self:
        known = list(METHODS) if self.is_deal else [*Settings.parse({}).strategies, FOREGROUND_RANDOM]
        if unknown := [name for name in self.strategies if name not in known]:
            raise ValueError(f"there is no strategy {unknown[0]} for this recipe; choose from {', '.join(known)}")
        if self.is_deal and len(self.classes or ()) != 1:
            raise ValueError("the recipe deal needs the name of its one class in classes")
        if self.random_rounds and (self.is_deal or self.random_rounds < self.rounds):
            raise ValueError("random_rounds must be at least rounds, and does not work with the recipe deal")
        if MASKS_ONLY in self.strategies and SERVED not in self.strategies:
            raise ValueError(f"{MASKS_ONLY} is given the masks that {SERVED} asks for, so it needs that too")
        return self

    @model_validator(mode="after")
    def _leaves_own_keys_alone(self) -> Self:
        if taken := sorted(self.conf.keys() & OWN_KEYS):
            raise ValueError(f"conf cannot hold {taken[0]}, which the benchmark sets itself")
        return self
