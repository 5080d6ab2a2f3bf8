"""A model as one safetensors file that carries all that is needed to use it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import torch
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from nextslice.durable import replacing
from nextslice.errors import UserError
from nextslice.models.plan import Plan
from nextslice.models.unet import Architecture, UNet

METADATA_KEY = "nextslice"


class ModelCard(BaseModel, frozen=True):
    format: Literal[1] = 1
    architecture: Architecture
    plan: Plan
    classes: tuple[str, ...]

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
    network: UNet

    @classmethod
    def new(cls, card: ModelCard, *, seed: int, device: torch.device) -> Self:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            network = UNet(card.architecture, channels=card.plan.channels, classes=len(card.classes))
        return cls(card, network.to(device))

    @classmethod
    def load(cls, path: Path, device: torch.device) -> Self:
        try:
            with safe_open(path, framework="pt") as file:
                card = ModelCard.model_validate_json((file.metadata() or {})[METADATA_KEY])
                model = cls.new(card, seed=0, device=device)
                model.network.load_state_dict({name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118
        except (OSError, SafetensorError, RuntimeError) as error:
            raise UserError(f"it cannot be read as a safetensors checkpoint ({error})") from error
        except (KeyError, ValidationError) as error:
            raise UserError("it was not written by nextslice, or by a newer release of it") from error
        return model

    def save(self, path: Path) -> None:
        weights = {name: tensor.cpu().contiguous() for name, tensor in self.network.state_dict().items()}
        with replacing(path) as temporary:
            temporary.write_bytes(save(weights, {METADATA_KEY: self.card.model_dump_json()}))

    def tuned(self) -> "Model":
        return Model(self.card, self.network.tuned())
