"""A model as one safetensors file that carries all that is needed to use it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

import torch
from pydantic import BaseModel, model_validator
from torch import Tensor

from nextslice.dataset.state import migrations
from nextslice.errors import UserError
from nextslice.images.image import Image, fits_channels
from nextslice.images.slicing import Plane, Slicing
from nextslice.model.inference.limits import Experience
from nextslice.model.inference.plan import Plan
from nextslice.model.inference.prediction import Scan, Segmenter
from nextslice.model.networks import weights
from nextslice.model.networks.base import Network
from nextslice.model.networks.devices import seeded
from nextslice.model.networks.registry import Architecture, build_network

IN_BUNDLE = Path("models", "model.safetensors")


def checkpoint_in(path: Path) -> Path:
    """Return the safetensors file that a bundle's folder, or any of its model files, stands for."""
    beside = path.with_suffix(IN_BUNDLE.suffix) if path.suffix in (".pt", ".pt2", ".ts") else path / IN_BUNDLE
    return beside if beside.is_file() else path


def scan_for(plan: Plan, image: Image, axis: int) -> Scan:
    """Slice an image for a model with this plan, or say why it does not fit."""
    if not fits_channels(image.layout, len(image.voxels), wanted=plan.channels):
        raise UserError(f"it has {len(image.voxels)} channel(s), and the model takes {plan.channels}")
    return Scan(image.voxels, Slicing.of(image.layout.grid, axis))


class ModelClass(BaseModel, frozen=True):
    """The class that one of a network's outputs stands for."""

    id: str
    name: str
    value: int
    """In the masks that the model writes."""
    has_example: bool = True
    """A class that no label has shown yet is never predicted."""


class ModelCard(BaseModel, frozen=True):
    """What a checkpoint's weights are: the network, its input, and its classes."""

    format: Literal[2] = 2
    architecture: Architecture
    plan: Plan
    classes: tuple[ModelClass, ...]
    blends_slices: bool = False
    """Whether a slice's prediction is averaged with its neighbours'."""
    plane: Plane | None = None
    """The one that it learnt from, in volumes that have no coarsest axis. None if that is not known."""
    has_had_trial: bool = False
    """Whether the study's labels have decided between its two networks."""
    choices: dict[str, str] = {}
    """What was chosen for it and why, in sentences, by topic."""
    experience: Experience | None = None
    """A model of an earlier release has none."""

    @property
    def without_example(self) -> set[int]:
        """The numbers of the classes that no label has shown yet."""
        return {number for number, each in enumerate(self.classes, 1) if not each.has_example}

    @model_validator(mode="before")
    @classmethod
    def _migrated(cls, stored: Any) -> Any:
        return migrations.model_card(stored)


class _StoredCard(ModelCard, frozen=True, extra="allow"):
    """What a checkpoint's file says: the card, and that of each extra under its name."""


@dataclass(frozen=True)
class Extra:
    """Further weights that a method keeps in a checkpoint. Only that method knows what they are."""

    card: Mapping[str, Any]
    tensors: Mapping[str, Tensor]


@dataclass(frozen=True)
class Model:
    """A network with its card. One that has extras is applied through its method's `Serving`."""

    card: ModelCard
    network: Network
    extras: Mapping[str, Extra] = field(default_factory=dict)

    @classmethod
    def new(cls, card: ModelCard, *, seed: int, device: torch.device) -> Self:
        with seeded(seed):
            network = build_network(card.architecture, channels=card.plan.channels, classes=len(card.classes))
        return cls(card, network.to(device))

    @classmethod
    def load(cls, path: Path, device: torch.device) -> Self:
        stored, tensors = weights.read(path, _StoredCard)
        card = ModelCard.model_validate(stored.model_dump(include=set(ModelCard.model_fields)))
        extras = {}
        for name, about in (stored.model_extra or {}).items():
            own = [key for key in tensors if key.startswith(f"{name}.")]
            if own:
                extras[name] = Extra(about, {key.removeprefix(f"{name}."): tensors.pop(key) for key in own})
        network = cls.new(card, seed=0, device=device).network
        weights.fill(network, tensors)
        return cls(card, network, extras)

    def save(self, path: Path) -> None:
        card = _StoredCard.model_validate(dict(self.card) | {name: extra.card for name, extra in self.extras.items()})
        tensors = dict(self.network.state_dict())
        for name, extra in self.extras.items():
            tensors |= {f"{name}.{key}": tensor for key, tensor in extra.tensors.items()}
        weights.write(path, card, tensors)

    def segmenter(self, values: Sequence[int] | None = None) -> Segmenter:
        """Make a copy of the network for inference. `values` replaces the classes' own values in its masks."""
        classes = self.card.classes
        values = [each.value for each in classes] if values is None else values
        shown = [value if each.has_example else 0 for each, value in zip(classes, values, strict=True)]
        return Segmenter(self.network.for_inference(), self.card.plan, shown, self.card.blends_slices)

    def with_card(self, card: ModelCard, sources: Sequence[int | None]) -> "Model":
        """Return the same network for other classes, without extras.

        Args:
            sources: For each class of `card`, which of this model's it goes on from, counted from 0.
                A class with None is new, and begins as unlikely everywhere.
        """
        if list(sources) == list(range(len(self.card.classes))):
            return Model(card, self.network)
        model = Model.new(card, seed=0, device=self.network.device)
        tensors = self.network.state_dict()
        fresh = model.network.state_dict()
        fresh[f"{self.network.HEAD}.weight"].zero_()
        for name in (f"{self.network.HEAD}.weight", f"{self.network.HEAD}.bias"):
            tensors[name] = torch.stack([fresh[name][0] if row is None else tensors[name][row] for row in sources])
        model.network.load_state_dict(tensors)
        return model
