"""From the operator's settings to the recipe, device and start model."""

from pathlib import Path

import torch

from nextslice.errors import UserError
from nextslice.inference.model import Model, checkpoint_in
from nextslice.inference.plan import SIZE_STEP
from nextslice.methods.deal.recipe import PAPER_CAMS, TUNED_CAMS, DealRecipe, deal_recipe
from nextslice.settings import M, Settings
from nextslice.training.recipes import Recipe, recipe_for


def load_start_model(settings: Settings, model_folder: Path, device: torch.device) -> tuple[Path, Model] | None:
    """`start_weights` names a file or a bundle in the app's model folder, or any path."""
    if settings.start_weights is None:
        return None
    path = model_folder / settings.start_weights
    path = checkpoint_in(path if path.exists() else settings.start_weights).resolve()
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
    if start and not recipe.can_train(start.card.architecture):
        raise UserError(f"--conf start_weights {settings.start_weights}: it is no model of the {recipe.name} recipe.")
    changes = {
        "architecture": start.card.architecture
        if start
        else _with(recipe.architecture, width=settings.width, stages=settings.stages),
        "max_size": settings.max_size,
        "patch": recipe.patch
        and settings.max_size
        and max(recipe.patch, settings.max_size // 2 // SIZE_STEP * SIZE_STEP),
        "loss": settings.loss,
        "validation": settings.validation,
        "candidates_per_pick": settings.candidates and settings.candidates / settings.batch_size,
    }
    return _with(recipe, **changes)


def choose_deal_recipe(settings: Settings, device: torch.device) -> DealRecipe | None:
    if not settings.is_deal:
        return None
    recipe = deal_recipe(paper=settings.recipe == "deal-paper", gpu=device.type == "cuda")
    cams = {None: recipe.cams, "paper": PAPER_CAMS, "tuned": TUNED_CAMS}[settings.cams]
    return _with(
        recipe,
        cams=_with(cams, steps=settings.classifier_steps),
        weak_labels=settings.weak_labels,
        pseudo_labels=settings.pseudo_labels,
        ablation=settings.ablation,
    )


def _with(model: M, **changes: object) -> M:
    """None changes nothing."""
    return model.model_copy(update={name: value for name, value in changes.items() if value is not None})
