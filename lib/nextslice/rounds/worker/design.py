"""The model that a round trains: its network, its grid and its augmentation, each with the reason."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import torch

from nextslice.errors import UserError
from nextslice.labels.classes import ClassList
from nextslice.model.inference.model import Model, ModelCard, ModelClass
from nextslice.model.inference.plan import Plan
from nextslice.model.networks.registry import Architecture
from nextslice.model.training import planning
from nextslice.model.training.ct_window import window_in_words
from nextslice.model.training.planning import Evidence
from nextslice.model.training.recipes import Recipe
from nextslice.rounds.messages import Setup

logger = logging.getLogger(__name__)

WITHOUT_WEIGHTS = "since the pretrained weights could not be loaded"
"""Stored models are recognised by these words in their cards, so they must not change."""


@dataclass(frozen=True)
class Start:
    """The model that a round begins from, fitted to today's classes, and how it is to be trained."""

    model: Model
    recipe: Recipe
    is_new: bool
    has_new_grid: bool = False
    """Whether it has to learn all its labels again, at another resolution."""
    rival: "Callable[[], Start] | None" = None
    """Makes an untrained plain U-Net on the same grid, until the pretrained network has been tried against one."""


class Designer:
    """Chooses each round's start. Another method overrides `plan` and `start`."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._settings = setup.settings

    def start(self, previous: Model | None, evidence: Evidence, classes: ClassList) -> Start:
        """Go on from the previous model if its network is one of the recipe's, and else make a new one."""
        if previous and self._recipes_of(previous.card.architecture):
            if _only_lacked_weights(previous.card) and (pretrained := self._pretrained(evidence, classes)):
                return pretrained
            return self._continued(previous, evidence, classes)
        recipe = self._setup.recipe
        if not recipe.pretrained:
            return self._new(recipe, evidence, classes, "as the settings say")
        if not planning.suits_pretrained(evidence):
            why = "since the images are too small to gain from a pretrained one"
            return self._new(recipe, evidence, classes, why)
        why = f"{WITHOUT_WEIGHTS}; a later round takes them once they can be, and the log says how to supply them"
        return self._pretrained(evidence, classes) or self._new(recipe, evidence, classes, why)

    def plan(self, evidence: Evidence, recipe: Recipe) -> Plan:
        """Choose the size, spacing and normalisation of the network's input."""
        return planning.plan_for(evidence, recipe)

    def _pretrained(self, evidence: Evidence, classes: ClassList) -> Start | None:
        """Return a new model with a pretrained encoder, if the recipe has one and its weights can be had."""
        if not (recipe := self._setup.recipe.pretrained):
            return None
        try:
            return self._new(recipe, evidence, classes, "since the images are large enough to gain from that")
        except UserError as error:
            logger.warning("%s", error)
            return None

    def _new(self, recipe: Recipe, evidence: Evidence, classes: ClassList, why: str) -> Start:
        card = ModelCard(architecture=recipe.architecture, plan=self.plan(evidence, recipe), classes=_unlearnt(classes))
        model = Model.new(card, seed=self._settings.seed, device=torch.device(self._setup.device))
        is_pretrained = model.network.load_imagenet(self._settings.imagenet_weights)
        origin = (
            "The network's encoder began from ImageNet weights"
            if is_pretrained
            else "The network is trained from scratch"
        )
        return self._described(model, recipe, evidence, f"{origin}, {why}.", is_new=True)

    def _continued(self, previous: Model, evidence: Evidence, classes: ClassList) -> Start:
        """The weights fit any grid, so they carry over even when new images or labels call for another one."""
        old = previous.card
        own = _unlearnt(classes)
        plans = [self.plan(evidence, recipe) for recipe in self._recipes_of(old.architecture)]
        sources = [_source_of(each.id, old, classes) for each in own]
        card = ModelCard(
            architecture=old.architecture,
            has_had_trial=old.has_had_trial,
            plan=old.plan if any(map(old.plan.resembles, plans)) else plans[0],
            classes=tuple(
                each.model_copy(update={"has_example": row is not None and old.classes[row].has_example})
                for each, row in zip(own, sources, strict=True)
            ),
        )
        recipe = self._setup.recipe.for_network(old.architecture.network)
        assert recipe
        why = old.choices.get("network", "The network goes on from the study's earlier model.")
        start = self._described(previous.with_card(card, sources), recipe, evidence, why, is_new=False)
        is_on_trial = recipe is self._setup.recipe.pretrained and not old.has_had_trial and card.plan == old.plan
        rival = partial(self._rival, card, evidence) if is_on_trial else None
        return replace(start, has_new_grid=card.plan != old.plan, rival=rival)

    def _rival(self, card: ModelCard, evidence: Evidence) -> Start:
        recipe = self._setup.recipe
        card = card.model_copy(update={"architecture": recipe.architecture})
        model = Model.new(card, seed=self._settings.seed, device=torch.device(self._setup.device))
        return self._described(model, recipe, evidence, "A plain U-Net is being tried.", is_new=False)

    def _recipes_of(self, architecture: Architecture) -> list[Recipe]:
        """This device's recipe for a network, and the other kind of device's."""
        found = [each.for_network(architecture.network) for each in (self._setup.recipe, self._setup.recipe_elsewhere)]
        return [recipe for recipe in found if recipe and recipe.architecture == architecture]

    def _described(self, model: Model, recipe: Recipe, evidence: Evidence, network: str, *, is_new: bool) -> Start:
        choices = {"network": network, "resolution": planning.resolution_in_words(evidence, model.card.plan)}
        if recipe.follows_labels and any(evidence.tissues) and model.card.plan.intensity:
            choices["window"] = window_in_words(model.card.plan.intensity[0])
        if evidence.planes:
            choices["plane"] = planning.planes_in_words(evidence.planes)
        recipe = planning.with_freezing(planning.with_mirroring(recipe, evidence), model.card.plan)
        if not self._settings.patch_size:
            recipe = planning.with_context(recipe, model.card.plan, evidence)
        if recipe.augmentation and recipe.mirrors_by_evidence:
            choices["mirroring"] = planning.mirroring_in_words(evidence, recipe.augmentation.mirrored)
        logger.info("%s", " ".join(choices.values()))
        about = {"blends_slices": recipe.blends_slices, "plane": self._settings.plane, "choices": choices}
        return Start(Model(model.card.model_copy(update=about), model.network), recipe, is_new)


def _only_lacked_weights(card: ModelCard) -> bool:
    """Whether a model is a plain U-Net for no other reason than that the pretrained weights were out of reach."""
    return WITHOUT_WEIGHTS in card.choices.get("network", "")


def _unlearnt(classes: ClassList) -> tuple[ModelClass, ...]:
    return tuple(ModelClass(id=c.id, name=c.name, value=c.value, has_example=False) for c in classes.classes)


def _source_of(key: str, old: ModelCard, classes: ClassList) -> int | None:
    """Which of an older model's outputs a class goes on from. Of merged ones, it is one that had examples."""
    rows = [
        row for row, each in enumerate(old.classes) if classes.number_of(each.id, each.name) == classes.numbers[key]
    ]
    return max(rows, key=lambda row: (old.classes[row].has_example, old.classes[row].id == key), default=None)
