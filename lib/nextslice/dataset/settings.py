"""The `--conf KEY VALUE` settings."""

import difflib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar, Literal, Self, TypeVar

from numpy.random import SeedSequence
from pydantic import BaseModel, Field, ValidationError, field_validator, model_validator

from nextslice.errors import UserError
from nextslice.images.grid import Plane
from nextslice.images.masks.legend import BACKGROUND, name_key
from nextslice.strategies.base import ARRAYS, WEAK_LABEL_ARRAYS, Strategy
from nextslice.strategies.registry import DEFAULT_STRATEGY, STRATEGIES

M = TypeVar("M", bound=BaseModel)


def validated(model: type[M], values: Mapping[str, object], *, source: str) -> M:
    """Build a model from what a user typed, or name the first key at fault. `source` begins the message."""
    for key in sorted(values.keys() - model.model_fields.keys()):
        close = difflib.get_close_matches(key.lower(), model.model_fields, n=1)
        hint = f" Did you mean {close[0]}?" if close else ""
        raise UserError(f"{source} {key}: no such key.{hint} The keys are {', '.join(model.model_fields)}.")
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        where = f" {problem['loc'][0]} {values.get(str(problem['loc'][0]), '')}".rstrip() if problem["loc"] else ""
        raise UserError(f"{source}{where}: {problem['msg'].removeprefix('Value error, ')}.") from None


class Settings(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """The settings that every study has. A method's own are in a subclass, which `methods.registry` chooses.

    docs/settings.md describes each key. None leaves the choice to the recipe, the data or the machine.
    """

    RECIPES: ClassVar[tuple[str, ...]] = ("default", "paper")
    MAX_CLASSES: ClassVar[int] = 255

    labels: tuple[str, ...] | None = None
    label_values: tuple[int, ...] | None = None
    """From `labels liver=1,tumour=4`."""
    state_dir: Path | None = None
    import_labels: Path | None = None
    import_as: Literal["auto", "complete", "partial"] = "auto"
    plane: Plane = "axial"
    reslice: bool = False

    strategy: str = DEFAULT_STRATEGY
    batch_size: int = Field(8, ge=1, le=1000)
    candidates: int | None = Field(None, ge=1)
    max_scored: int | None = Field(None, ge=1)
    draw_map: bool | None = None
    request_size: int = Field(1, ge=1, le=1000)
    request_parts: bool = True
    sam: bool = True
    lease_minutes: float = Field(60, gt=0)
    second_reading: float = Field(0, ge=0, le=1)
    second_reading_of: Literal["slices", "cases"] = "slices"
    seed: int = Field(0, ge=0, lt=2**31)
    audit_every: int | None = Field(None, ge=0)
    target_dice: float | None = Field(None, gt=0, lt=1)

    recipe: str = "default"
    auto_train: bool = True
    predict_ahead: bool = True
    keep_models: int = Field(5, ge=1)
    start_weights: Path | None = None
    weights: Path | None = None
    imagenet_weights: Path | None = None
    validation: bool | None = None
    steps: int | None = Field(None, ge=1)
    loss: Literal["dice-ce", "dice-bce", "focal-dice", "frame-dice-ce"] | None = None
    network: Literal["auto", "unet", "convnext"] = "auto"
    width: int | None = Field(None, ge=1, le=256)
    max_size: int | None = Field(None, ge=32, le=2048)
    patch_size: int | None = Field(None, ge=32, le=2048, multiple_of=16)

    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    threads: int | None = Field(None, ge=1)

    @classmethod
    def parse(cls, conf: Mapping[str, object]) -> Self:
        return validated(cls, conf, source="--conf")

    @property
    def draws_map(self) -> bool:
        return self.strategy == DEFAULT_STRATEGY if self.draw_map is None else self.draw_map

    @property
    def arrays(self) -> frozenset[str]:
        """The arrays that a round of this recipe can give."""
        return ARRAYS - WEAK_LABEL_ARRAYS

    @classmethod
    def known_strategies(cls) -> dict[str, Strategy]:
        """Return every strategy that a recipe of this method could use."""
        return STRATEGIES

    @property
    def strategies(self) -> dict[str, Strategy]:
        """The strategies that fit the recipe."""
        return {name: strategy for name, strategy in self.known_strategies().items() if strategy.needs <= self.arrays}

    def seed_of(self, round_number: int) -> int:
        """Return a round's seed, for libraries that take a single number."""
        return int(SeedSequence([self.seed, round_number]).generate_state(1)[0])

    @field_validator("labels", mode="before")
    @classmethod
    def class_names(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        if any(mark in value for mark in ';[]{}"'):
            raise ValueError("give plain names with commas between them, such as liver,tumour")
        names = [name.strip() for name in value.strip().rstrip(",").split(",")]
        if name_key(names[0]) == BACKGROUND:
            del names[0]
        keys = [name_key(name) for name in names]
        if not keys or "" in keys:
            raise ValueError("a class has no name")
        if BACKGROUND in keys:
            raise ValueError("background is always the value 0, so leave it out")
        if len(set(keys)) < len(keys):
            raise ValueError("a class is named twice")
        if len(keys) > Settings.MAX_CLASSES:
            raise ValueError(f"there are more than {Settings.MAX_CLASSES} classes")
        return names

    @field_validator("plane", "strategy", "recipe", "network", "loss", "device", "import_as", mode="before")
    @classmethod
    def any_case(cls, value: object) -> object:
        return value.strip().lower() if isinstance(value, str) else value

    @field_validator("state_dir", "import_labels", "start_weights", "weights", "imagenet_weights")
    @classmethod
    def _from_home(cls, path: Path | None) -> Path | None:
        return path and path.expanduser()

    @field_validator("strategy")
    @classmethod
    def _known_strategy(cls, name: str) -> str:
        if name not in cls.known_strategies():
            raise ValueError(f"no such strategy; choose from {', '.join(cls.known_strategies())}")
        return name

    @model_validator(mode="before")
    @classmethod
    def _with_label_values(cls, values: dict[str, object]) -> dict[str, object]:
        """Take the values out of `liver=1,tumour=4`."""
        if not isinstance(text := values.get("labels"), str) or not re.search(r"= *\d+ *(,|$)", text):
            return values
        pairs = [item.rpartition("=") for item in text.strip().rstrip(",").split(",")]
        pairs = [pair for pair in pairs if name_key(pair[0] or pair[2]) != BACKGROUND]
        numbers = [int(value) if sign and value.strip().isdecimal() else 0 for _, sign, value in pairs]
        if len(set(numbers)) < len(numbers) or not all(1 <= number <= Settings.MAX_CLASSES for number in numbers):
            raise ValueError("give every class in labels its own value from 1 to 255, as in core=1,enhancing=4")
        return values | {"labels": ",".join(name for name, _, _ in pairs), "label_values": numbers}

    @model_validator(mode="before")
    @classmethod
    def _with_dependent_defaults(cls, values: dict[str, object]) -> dict[str, object]:
        return {"strategy": cls._default_strategy(values), "imagenet_weights": values.get("weights")} | values

    @classmethod
    def _default_strategy(cls, values: Mapping[str, object]) -> str:
        return "entropy-umap" if cls.any_case(values.get("recipe")) == "paper" else DEFAULT_STRATEGY

    @model_validator(mode="after")
    def _strategy_fits(self) -> Self:
        if self.strategy not in self.strategies:
            raise ValueError(f"the strategy {self.strategy} needs arrays that these settings do not give")
        return self

    @model_validator(mode="after")
    def _enough_candidates(self) -> Self:
        if self.candidates is not None and self.candidates < self.batch_size:
            raise ValueError(f"candidates ({self.candidates}) must be at least batch_size ({self.batch_size})")
        if self.max_scored is not None and self.max_scored < self.batch_size:
            raise ValueError(f"max_scored ({self.max_scored}) must be at least batch_size ({self.batch_size})")
        return self
