"""From the operator's settings to the recipe, device and start model."""

from pathlib import Path

import torch

from nextslice.errors import UserError
from nextslice.models.checkpoint import Model
from nextslice.models.recipes import Recipe, recipe_for
from nextslice.settings import Settings


def load_start_model(settings: Settings, model_folder: Path, device: torch.device) -> tuple[Path, Model] | None:
    """`start_weights` names a file in the app's model folder, or any path."""
    if settings.start_weights is None:
        return None
    path = model_folder / settings.start_weights
    path = (path if path.exists() else settings.start_weights).resolve()
    if not path.is_file():
        raise UserError(
            f"--conf start_weights {settings.start_weights}: there is no such file, also not in {model_folder}."
        )
    try:
        return path, Model.load(path, device)
    except UserError as error:
        raise UserError(f"--conf start_weights {path}: {error}.") from error


def choose_recipe(settings: Settings, device: torch.device, start: Model | None) -> Recipe:
    recipe = recipe_for(settings.recipe, gpu=device.type == "cuda")
    width = settings.width or recipe.architecture.width
    changes = {
        "architecture": start.card.architecture if start else recipe.architecture.model_copy(update={"width": width}),
        "max_size": settings.max_size,
        "loss": settings.loss,
        "validation": settings.validation,
        "candidates_per_pick": settings.candidates and settings.candidates / settings.batch_size,
    }
    return recipe.model_copy(update={name: value for name, value in changes.items() if value is not None})
