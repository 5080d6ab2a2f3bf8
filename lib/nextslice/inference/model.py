"""A model as one safetensors file that carries all that is needed to use it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import torch
from pydantic import BaseModel

from nextslice.images.grid import Plane
from nextslice.inference.plan import Plan
from nextslice.networks import weights
from nextslice.networks.base import Network
from nextslice.networks.devices import seeded
from nextslice.networks.resunet import ResNetArchitecture, ResUNet
from nextslice.networks.unet import Architecture, UNet

IN_BUNDLE = Path("models", "model.safetensors")


def checkpoint_in(path: Path) -> Path:
    """A bundle's folder, or any of its model files, stands for its one file that can be read without unpickling."""
    beside = path.with_suffix(IN_BUNDLE.suffix) if path.suffix in (".pt", ".ts") else path / IN_BUNDLE
    return beside if beside.is_file() else path


class ModelCard(BaseModel, frozen=True):
    format: Literal[1] = 1
    architecture: Architecture | ResNetArchitecture
    plan: Plan
    classes: tuple[str, ...]
    blends_slices: bool = False
    """Whether a slice's prediction is averaged with its neighbours'."""
    plane: Plane | None = None
    """The one that it learnt from, in volumes that have no coarsest axis."""

    def misfit(self, *, classes: tuple[str, ...], channels: int | None) -> str | None:
        """Why the model cannot serve a study, if it cannot. An empty study has no channel count."""
        if self.classes != classes:
            return f"it was trained on the classes {', '.join(self.classes)}, and the study's are {', '.join(classes)}"
        if channels not in (None, self.plan.channels):
            return f"it takes {self.plan.channels} channel(s), and the study's images have {channels}"
        return None


@dataclass(frozen=True)
class Model:
    card: ModelCard
    network: Network

    @classmethod
    def new(cls, card: ModelCard, *, seed: int, device: torch.device) -> Self:
        architecture, sizes = card.architecture, {"channels": card.plan.channels, "classes": len(card.classes)}
        with seeded(seed):
            if isinstance(architecture, Architecture):
                network: Network = UNet(architecture, **sizes)
            else:
                network = ResUNet(architecture, **sizes)
        return cls(card, network.to(device))

    @classmethod
    def load(cls, path: Path, device: torch.device) -> Self:
        card, tensors = weights.read(path, ModelCard)
        model = cls.new(card, seed=0, device=device)
        weights.fill(model.network, tensors)
        return model

    def save(self, path: Path) -> None:
        weights.write(path, self.card, self.network)

    def for_inference(self) -> "Model":
        return Model(self.card, self.network.for_inference())
