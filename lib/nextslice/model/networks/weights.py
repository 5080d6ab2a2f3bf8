"""A network's weights as a safetensors file, with a card that says what they are. Nothing is ever unpickled."""

from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from nextslice.durable import storing
from nextslice.errors import UserError

METADATA_KEY = "nextslice"
Card = TypeVar("Card", bound=BaseModel)


def write(path: Path, card: BaseModel, state: Mapping[str, Tensor]) -> None:
    """Save a network's weights and their card, whole or not at all."""
    tensors = {name: tensor.cpu().contiguous() for name, tensor in state.items()}
    with storing(path) as temporary:
        temporary.write_bytes(save(tensors, {METADATA_KEY: card.model_dump_json()}))


def read(path: Path, kind: type[Card]) -> tuple[Card, dict[str, Tensor]]:
    """Return a file's card and tensors."""
    try:
        with safe_open(path, framework="pt") as file:
            card = kind.model_validate_json((file.metadata() or {})[METADATA_KEY])
            return card, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, SafetensorError) as error:
        raise UserError(f"it cannot be read as a safetensors checkpoint ({error})") from error
    except (KeyError, ValidationError) as error:
        raise UserError("it was not written by nextslice, or by a newer release of it") from error


def fill(network: nn.Module, tensors: dict[str, Tensor]) -> None:
    """Load tensors into a network, unless they are not its own or not finite."""
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise UserError("some of its weights are NaN or infinite")
    try:
        network.load_state_dict(tensors)
    except RuntimeError as error:
        raise UserError(f"its weights are not those of the network that it describes ({error})") from error
