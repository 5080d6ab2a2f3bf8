"""A benchmark's settings, from a study file and the command line."""

import re
import tomllib
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar, Literal, Self

from pydantic import BaseModel, Field, field_validator, model_validator

from nextslice.benchmark.cases import Case
from nextslice.benchmark.results import OPTIONAL
from nextslice.dataset.settings import Settings, validated
from nextslice.errors import UserError
from nextslice.methods import parse_settings

FOREGROUND_RANDOM = "foreground-random"


def read_study_file(file: Path) -> dict[str, object]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UserError(f"{file} cannot be read: {error.strerror}.") from None
    except ValueError as error:
        raise UserError(f"{file} is not a TOML file in UTF-8: {error}.") from None


class Protocol(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """The settings that every kind of benchmark has. docs/benchmark.md describes each key.

    A subclass names its recipes, and may add keys and rules of its own.
    """

    recipes: ClassVar[tuple[str, ...]]
    path_keys: ClassVar[tuple[str, ...]] = ("images", "labels")
    """Keys that name files. They are relative to the study file, and are not recorded with the results."""
    reserved_conf: ClassVar[tuple[str, ...]] = (
        *("labels", "state_dir", "import_labels", "strategy", "batch_size", "request_size", "lease_minutes"),
        *("seed", "recipe", "auto_train", "predict_ahead", "validation", "questions"),
    )
    """Server settings that the benchmark makes itself."""

    images: Path
    labels: Path
    classes: tuple[str, ...] | None = None
    merge_classes: bool = False

    strategies: tuple[str, ...] = Field(min_length=1)
    seeds: int = Field(4, ge=1, le=1000)
    recipe: str = "default"
    start_size: int | None = Field(None, ge=1)
    rounds: int = Field(4, ge=1)
    random_rounds: int | None = Field(None, ge=1)
    minutes: float | None = Field(None, gt=0, le=10_000)
    batch_size: int = Field(8, ge=1, le=1000)
    evaluate_every: int = Field(1, ge=1)
    ceiling: bool = True
    tools: Literal["brush", "clicks", "boxes", "all"] = "brush"
    distances: bool = True

    split: Literal["patient", "slice"] = "patient"
    folds: int = Field(1, ge=1)
    test_share: float = Field(0.2, gt=0, lt=1)
    patient_pattern: str | None = None

    conf: dict[str, str | int | float | bool] = {}

    @classmethod
    def of(cls, stored: Mapping[str, object], overrides: Mapping[str, object], file: Path | None) -> Self:
        """Check the settings, and the server's among them.

        Args:
            stored: The settings in the study file.
            overrides: Those from the command line, which overrule them.
            file: The study file, if there is one.
        """
        values = dict(stored)
        if file:
            for key in values.keys() & cls.path_keys:
                values[key] = file.parent / Path(str(values[key])).expanduser()
        old_conf, new_conf = values.get("conf"), overrides.get("conf")
        values |= overrides
        if isinstance(old_conf, dict) and isinstance(new_conf, dict):
            values["conf"] = old_conf | new_conf
        for key in ("images", "labels"):
            if key not in values:
                raise UserError(f"Name the folder of {key} with --{key}, or in the study file.")
        defaults = cls.defaults(str(Settings.any_case(values.get("recipe", "default"))))
        protocol = validated(cls, defaults | values, source=f"{file}:" if file else "The setting")
        protocol.server_settings(source=f"{file}: [conf]" if file else "--conf")
        return protocol

    @classmethod
    @abstractmethod
    def defaults(cls, recipe: str) -> dict[str, object]:
        """Return the defaults that depend on the recipe, `strategies` among them."""

    @abstractmethod
    def known_strategies(self) -> list[str]:
        """Return the names that `strategies` may hold."""

    @abstractmethod
    def start_slices(self, pool_size: int) -> int:
        """Return how many slices are labelled before the first round."""

    def image_classes(self, cases: Sequence[Case]) -> dict[str, str]:
        """Return each image's class by its name, if the recipe learns from such classes."""
        return {}

    def pool_size(self, pool: Sequence[Case], image_classes: Mapping[str, str]) -> int:
        """Return how many of a pool's slices a strategy may ask for."""
        return sum(len(case.slices) for case in pool)

    def for_pool(self, pool_size: int) -> Self:
        """Fill in the defaults that depend on the pool's size."""
        return self

    def recorded(self) -> dict[str, object]:
        """Return the settings as `study.json` keeps them, for a resumed benchmark to compare with."""
        conf = {key: str(value) for key, value in sorted(self.conf.items())}
        unrecorded = set(self.path_keys)
        for key in OPTIONAL:  # earlier releases' records lack them
            if getattr(self, key) == type(self).model_fields[key].default:
                unrecorded.add(key)
        return self.model_dump(mode="json", exclude=unrecorded) | {"conf": conf}

    def server_settings(self, *, source: str = "--conf") -> Settings:
        """Parse the settings that all of this benchmark's servers share."""
        return self.parse_server_settings({**self.conf, "batch_size": self.batch_size, "recipe": self.recipe}, source)

    @staticmethod
    def parse_server_settings(conf: Mapping[str, object], source: str = "--conf") -> Settings:
        return parse_settings(conf, source)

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

    @field_validator("recipe", "split", "tools", mode="before")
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

    @model_validator(mode="after")
    def _strategies_are_known(self) -> Self:
        known = self.known_strategies()
        if unknown := [name for name in self.strategies if name not in known]:
            raise ValueError(f"there is no strategy {unknown[0]} for this recipe; choose from {', '.join(known)}")
        return self

    @model_validator(mode="after")
    def _rough_answers_fit(self) -> Self:
        if self.minutes or self.tools in ("boxes", "all"):
            what = "minutes" if self.minutes else f"tools {self.tools}"
            if self.recipe != "default":
                raise ValueError(f"{what} is only for the recipe default")
            if FOREGROUND_RANDOM in self.strategies or (self.minutes and self.random_rounds):
                raise ValueError(f"{what} cannot go with {FOREGROUND_RANDOM} or random_rounds")
        return self

    @model_validator(mode="after")
    def _conf_is_not_reserved(self) -> Self:
        if taken := sorted(self.conf.keys() & self.reserved_conf):
            raise ValueError(f"conf cannot hold {taken[0]}, which the benchmark sets itself")
        return self
