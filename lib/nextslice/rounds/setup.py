"""From the operator's settings to the recipe, and to the model that a study goes on from."""

from pathlib import Path

import torch

from nextslice.dataset.settings import M, Settings
from nextslice.errors import UserError
from nextslice.labels.store import Store
from nextslice.model.inference.model import Model, checkpoint_in
from nextslice.model.inference.plan import SIZE_STEP
from nextslice.model.networks.convnext import ConvNeXtArchitecture
from nextslice.model.training.recipes import Recipe
from nextslice.rounds.messages import Setup


def load_start_model(settings: Settings, model_folder: Path, device: torch.device) -> tuple[Path, Model] | None:
    """Load `start_weights`, which names a file or a bundle in the app's model folder, or any path."""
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


def load_fitting_model(path: Path, setup: Setup, store: Store, *, is_start: bool) -> Model:
    """Load a model that the study can go on from, or raise a `UserError` that says why it cannot.

    Start weights must fit all of their classes. The study's own model may have some that were dropped since.
    """
    model = Model.load(path, torch.device(setup.device))
    card = model.card
    classes = store.labels.classes
    found = [classes.number_of(each.id, each.name) for each in card.classes]
    if not (all(found) if is_start else any(found)):
        own = ", ".join(each.name for each in card.classes)
        raise UserError(f"it was trained on the classes {own}, and the study's are {', '.join(classes.names)}")
    if (channels := store.dataset.channels) not in (None, card.plan.channels):
        raise UserError(f"it takes {card.plan.channels} channel(s), and the study's images have {channels}")
    if not setup.recipe.for_network(card.architecture.network):
        raise UserError(f"it is not a model of the {setup.recipe.name} recipe")
    return model


def configured_recipe(recipe: Recipe, settings: Settings, start: Model | None) -> Recipe:
    """Apply the settings, and the start model's network, to a method's recipe."""
    network: str | None = settings.network if settings.network != "auto" else None
    if start:
        network = start.card.architecture.network
    elif settings.width and not network:
        network = recipe.architecture.network
    if network is None:
        pretrained = recipe.pretrained and _with_settings(recipe.pretrained, settings, None)
        return overridden(_with_settings(recipe, settings, None), pretrained=pretrained)
    if (chosen := recipe.for_network(network)) is None:
        cause = (
            f"start_weights {settings.start_weights}: it is no model"
            if start
            else f"network {network}: it is no network"
        )
        raise UserError(f"--conf {cause} of the {recipe.name} recipe.")
    return _with_settings(chosen, settings, start).model_copy(update={"pretrained": None})


def _with_settings(recipe: Recipe, settings: Settings, start: Model | None) -> Recipe:
    size = settings.max_size
    architecture = overridden(recipe.architecture, width=settings.width)
    if isinstance(architecture, ConvNeXtArchitecture):
        architecture = overridden(architecture, encoder=settings.encoder)
    return overridden(
        recipe,
        architecture=start.card.architecture if start else architecture,
        max_size=size,
        follows_labels=False if size else None,
        patch=settings.patch_size
        or (max(recipe.patch, size // 2 // SIZE_STEP * SIZE_STEP) if recipe.patch and size else None),
        loss=settings.loss,
        has_quick_model=recipe.has_quick_model and settings.quick_model,
        validation=settings.validation,
        candidates_per_pick=settings.candidates / settings.batch_size if settings.candidates else None,
    )


def overridden(model: M, **changes: object) -> M:
    """Return a copy with those changes that are not None."""
    return model.model_copy(update={name: value for name, value in changes.items() if value is not None})
