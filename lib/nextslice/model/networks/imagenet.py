"""Networks with ImageNet weights, through timm."""

from pathlib import Path
from typing import Any

from nextslice.errors import UserError
from nextslice.model.networks.hub import BY_NAME, WEIGHTS


def untrained(name: str, **options: Any) -> Any:
    """Build one of timm's networks with random weights."""
    import timm  # slow to import, and most studies never need it

    return timm.create_model(name, **options)


def pretrained(name: str, weights: Path | None, **options: Any) -> Any:
    """Build one of timm's networks, from a file, from a folder of weights, or else from huggingface.co."""
    try:
        file = _file_of(name, weights)
        if weights:  # timm takes any file for a part of a network, and leaves random what the file lacks
            untrained(name, checkpoint_path=str(file))
        return untrained(name, pretrained=True, pretrained_cfg_overlay={"file": str(file)}, **options)
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise UserError(
            f"The ImageNet weights of timm/{name} could not be loaded{f' from {weights}' if weights else ''} "
            f"({cause}). Fetch them with `nextslice weights`, or name their file with --conf imagenet_weights."
        ) from error


def fill(network: Any, name: str, weights: Path | None, **options: Any) -> None:
    """Give a network that was built with these options its pretrained weights."""
    network.load_state_dict(pretrained(name, weights, **options).state_dict())


def _file_of(name: str, weights: Path | None) -> Path:
    if weights and not weights.is_dir():
        return weights
    if weights and (file := weights / f"{name}.safetensors").exists():
        return file
    return BY_NAME[name].folder(weights) / WEIGHTS
