"""The `--conf KEY VALUE` settings."""

import difflib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar, Literal, Self, TypeVar

from numpy.random import SeedSequence
from pydantic import BaseModel, Field, ValidationError, field_validator, model_validator

from nextslice.dataset.validation import as_clause, in_words
from nextslice.errors import UserError
from nextslice.images.grid import Plane
from nextslice.images.masks.legend import BACKGROUND, name_key
from nextslice.strategies.base import ARRAYS, METHOD_ARRAYS, Strategy
from nextslice.strategies.registry import DEFAULT_STRATEGY, STRATEGIES

M = TypeVar("M", bound=BaseModel)


def validated(model: type[M], values: Mapping[str, object], *, source: str | None = None) -> M:
    """Build a model from what a user typed, or name the first key at fault.

    Args:
        source: Where keys were typed with their values, such as `--conf`. The message then quotes both.
    """
    for key in sorted(values.keys() - model.model_fields.keys()):
        close = difflib.get_close_matches(key.lower(), model.model_fields, n=1)
        hint = f" Did you mean {close[0]}?" if close else ""
        where = f"{source} {key}" if source else key
        raise UserError(f"{where}: no such key.{hint} The keys are {', '.join(model.model_fields)}.")
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        if not source:
            raise UserError(in_words(problem)) from None
        if not problem["loc"]:
            raise UserError(f"{source}: {as_clause(problem)}.") from None
        key = str(problem["loc"][0])
        quoted = f"{source} {key} {values.get(key, '')}".rstrip()
        raise UserError(f"{quoted}: {as_clause(problem)}.") from None


def _share_in(text: str) -> float | None:
    """Read `20%`, `0.2` or `0,2`. Any other text may name cases."""
    if percent := re.fullmatch(r"(-?\d+(?:[.,]\d+)?) ?%", text.strip()):
        return float(percent[1].replace(",", ".")) / 100
    return float(text.replace(",", ".")) if re.fullmatch(r"0?\.\d+|0,\d+", text.strip()) else None


class Settings(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True):
    """The settings that every study has. A method's own are in a subclass, which `methods` chooses.

    None leaves the choice to the recipe, the data or the machine. The fields' docstrings are what users read:
    `python -m tests.settings_pages` writes them to docs/settings.md and to the help of `nextslice serve`.
    """

    RECIPES: ClassVar[tuple[str, ...]] = ("default", "paper")
    MAX_CLASSES: ClassVar[int] = 255

    labels: tuple[str, ...] | None = None
    """The [classes](classes.md), with commas between their names; at most 255. `core=1,enhancing=4` also gives their
    [mask values](classes.md#mask-values). Default: the stored classes; without any, the first page asks."""
    state_dir: Path | None = None
    """Where labels, models and the database are kept. Default: [beside the images](state.md#where-it-lives)."""
    import_labels: Path | None = None
    """A folder of masks or outlines to [import](importing.md), or `pacs` for a DICOMweb study's SEGs."""
    import_as: Literal["auto", "complete", "partial"] = "auto"
    """`auto`, `complete` or `partial`: how much of each imported mask counts as
    [labelled](importing.md#how-much-counts-as-labelled)."""
    import_again: bool = False
    """Let an imported mask [move](importing.md#correcting-an-import) to the image that its file now names."""
    proposals: Path | None = None
    """A folder of masks from another model, which are [shown to be checked](proposals.md) in place of predictions."""
    channels: tuple[str, ...] | None = None
    """The [scans that make a case](images.md#several-scans-of-a-patient), such as `t2,adc`; `none` keeps them apart.
    Default: those that the study has, or else those that most patients have."""
    plane: Plane = "axial"
    """`axial`, `coronal` or `sagittal`: the plane sliced unless a volume has [thick slices](images.md#slices)."""
    reslice: bool = False
    """At start-up, [move](images.md#slices) the volumes that have no label to the plane that a new volume would get."""

    test_cases: str | None = None
    """The [test set](publishing.md#the-test-set): a share of the patients, such as `20%`, or the names of cases, with
    commas between them. Default: only the cases that are marked in their list."""
    test_blind: bool = True
    """Hide the model's prediction on test cases."""

    strategy: str = DEFAULT_STRATEGY
    """What `default` stands for; see [strategies](strategies.md). Default: `entropy-cover`; `entropy-umap` for `paper`;
    `deal` for those recipes."""
    batch_size: int = Field(8, ge=1, le=1000)
    """Slices chosen together. That many new answers start a round."""
    candidates: int | None = Field(None, ge=1)
    """How many slices a hybrid strategy's first step keeps. Default: 4 × `batch_size`; 1.5 × for `paper`."""
    max_scored: int | None = Field(None, ge=1)
    """The most open slices that a round [scores](strategies.md#large-pools). Not for DEAL. Default: 10,000 while
    `entropy-cover` is the only strategy in use that needs a model; else all."""
    draw_map: bool | None = None
    """Make the [dashboard](dashboard.md)'s map in each round, even if the strategy needs none. It is drawn after the
    round's picks are out. Default: `true` for `entropy-cover`."""
    request_size: int = Field(1, ge=1, le=1000)
    """The most slices in one request, all from one volume."""
    request_parts: bool = True
    """Ask for only a box of a [crowded slice](clicks.md#crowded-slices)."""
    questions: Literal["auto", "exact"] = "auto"
    """With `auto`, the `default` recipe's pages ask for [boxes and sheets](rough-labels.md) where those pay. With
    `exact`, they only ask for outlines."""
    audit_every: int | None = Field(None, ge=0)
    """One request in so many is an [audit](dashboard.md#the-estimate). 0 means none. Default: 8; 0 for the strategy
    `random` and the recipes `paper` and `deal-paper`. [Rough answers](rough-labels.md#audits) have their own pace."""
    target_dice: float | None = Field(None, gt=0, lt=1)
    """The Dice that every class should reach before the [advice](dashboard.md#when-to-stop) is to stop."""
    lease_minutes: float = Field(60, gt=0)
    """How long a request keeps its slices from other annotators."""
    second_reading: float = Field(0, ge=0, le=1)
    """The share, from 0 to 1, that a second person [reads blind](cases.md#second-reading)."""
    second_reading_of: Literal["slices", "cases"] = "slices"
    """Whether that is a share of the labelled `slices`, or of the signed `cases`."""
    seed: int = Field(0, ge=0, lt=2**31)
    """With the same labels and thread count, a CPU gives the same models and picks."""

    recipe: str = "default"
    """`default` or `paper`, see [models](models.md); `deal` or `deal-paper`, see [DEAL](deal.md)."""
    auto_train: bool = True
    """With `false`, only `POST /train` starts a round."""
    start_weights: Path | None = None
    """A nextslice checkpoint or [bundle](export.md#a-monai-bundle) to begin from: a file in the app's `model/` folder,
    or a path."""
    keep_models: int = Field(5, ge=1)
    """How many of the newest rounds keep their model. Models that 0.2.0 or earlier wrote are never deleted."""
    validation: bool | None = None
    """Keep some volumes for [validation](models.md#validation). Default: `true` for `default`, else `false`."""
    steps: int | None = Field(None, ge=1)
    """Optimiser steps a round. Default: the recipe's."""
    loss: Literal["dice-ce", "dice-bce", "focal-dice", "frame-dice-ce"] | None = None
    """`dice-ce`, `dice-bce`, `focal-dice` or `frame-dice-ce`. Default: the recipe's."""
    network: Literal["auto", "unet", "convnext"] = "auto"
    """`unet` from scratch, or the pretrained `convnext`. `auto` [chooses](models.md#what-is-chosen-for-a-study) for a
    new study, and keeps an existing one's."""
    encoder: Literal["atto", "tiny"] | None = None
    """The size of the `convnext` network's encoder: `atto`, or the [larger](gpu.md#a-larger-encoder) `tiny`. A change
    trains a new model; `start_weights` overrules it. Default: `atto`."""
    quick_model: bool = True
    """Let a [quick model](models.md#the-quick-model) suggest outlines between rounds, and help to teach the network."""
    width: int | None = Field(None, ge=1, le=256)
    """Channels of the U-Net's first level, or of another network's decoder. Without `network`, it also chooses `unet`.
    A change trains a new model; `start_weights` overrules it. Default: the recipe's."""
    max_size: int | None = Field(None, ge=32, le=2048)
    """The longest side of the network's input, in pixels. Default: from the labels; else the recipe's."""
    patch_size: int | None = Field(None, ge=32, le=2048, multiple_of=16)
    """The side of the `default` recipe's training patches, a multiple of 16. A step costs what its patches do. Default:
    from the grid."""
    imagenet_weights: Path | None = None
    """One timm network's `model.safetensors`, or a folder of files named like `resnet18.a1_in1k.safetensors`. Default:
    `weights`."""

    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    """`cpu`, `cuda` or `cuda:N`; `auto` takes a [GPU](gpu.md) if one works."""
    weights: Path | None = None
    """The folder of pretrained weights that [`nextslice weights`](install.md#a-machine-with-no-network) wrote. Default:
    fetched on first use."""
    sam: bool = True
    """Use SAM for [clicks](clicks.md)."""
    threads: int | None = Field(None, ge=1)
    """CPU threads of the worker. Inference gets half as many. Default: PyTorch's choice."""
    predict_ahead: bool = True
    """Predict the next requests before they are opened. The quick model's outlines need this."""
    plain_http: bool = False
    """Let other machines log in [without TLS](access.md#tls), so that passwords and images travel in the clear."""

    label_values: tuple[int, ...] | None = None
    """From `labels liver=1,tumour=4`. It is no key of its own."""

    @classmethod
    def parse(cls, conf: Mapping[str, object]) -> Self:
        return validated(cls, conf, source="--conf")

    @property
    def draws_map(self) -> bool:
        return self.strategy == DEFAULT_STRATEGY if self.draw_map is None else self.draw_map

    @property
    def asks_rough(self) -> bool:
        return self.questions == "auto" and self.recipe == "default"

    @property
    def test_share(self) -> float | None:
        """The share of the patients that `test_cases` asks for, if it does not list cases."""
        return _share_in(self.test_cases or "")

    @property
    def test_names(self) -> tuple[str, ...]:
        """The cases that `test_cases` lists. A file's lines do as well as commas."""
        if self.test_share is not None:
            return ()
        names = (name.strip().strip('"') for name in re.split(r"[,\n]", (self.test_cases or "").lstrip("\ufeff")))
        return tuple(filter(None, names))

    @property
    def arrays(self) -> frozenset[str]:
        """The arrays that a round of this recipe can give."""
        return ARRAYS - METHOD_ARRAYS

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

    @field_validator("test_cases", mode="before")
    @classmethod
    def _share_or_names(cls, value: object) -> object:
        text = str(value) if isinstance(value, float) else value
        if isinstance(text, str) and not 0 <= (_share_in(text) or 0) < 1:
            raise ValueError("a share must be at least 0 and below 100%")
        return text

    @field_validator("channels", mode="before")
    @classmethod
    def _channel_names(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        names = [" ".join(name.lower().split()) for name in re.split(r"[,;+]", value.strip().rstrip(","))]
        if not all(re.search(r"[^\W_]", name) for name in names) or len(set(names)) < len(names):
            raise ValueError("give each channel's name once, with commas between them, such as t2,adc")
        return names

    @field_validator(
        "plane", "strategy", "recipe", "network", "loss", "device", "import_as", "questions", mode="before"
    )
    @classmethod
    def any_case(cls, value: object) -> object:
        return value.strip().lower() if isinstance(value, str) else value

    @field_validator("state_dir", "import_labels", "proposals", "start_weights", "weights", "imagenet_weights")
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
