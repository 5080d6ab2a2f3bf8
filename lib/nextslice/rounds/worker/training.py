"""Training a round's model from its start."""

import math
from collections.abc import Sequence

from nextslice.model.inference.model import Model
from nextslice.model.networks.base import Network
from nextslice.model.training.examples import Example
from nextslice.model.training.new_classes import completed, late_classes, with_new_classes
from nextslice.model.training.trainer import train
from nextslice.rounds.worker.context import RoundContext
from nextslice.rounds.worker.design import Start
from nextslice.rounds.worker.examples import TrainingSet


def trained(context: RoundContext, start: Start, training_set: TrainingSet) -> tuple[Model, float]:
    """Return the new model, and its loss at the end. The start's own network stays as it is."""
    card = start.model.card
    network = start.model.network
    unseen = card.without_example
    first_shown = unseen & training_set.shown_classes
    knows_others = not start.is_new and len(unseen) < len(card.classes)
    if first_shown and knows_others:
        network = with_new_classes(network, training_set.examples, first_shown)

    def fitted(examples: Sequence[Example], steps: int | None) -> tuple[Network, float]:
        return train(
            network,
            examples,
            start.recipe.model_copy(update={"steps": steps}),
            seed=(context.setup.settings.seed, context.job.round),
            first=start.is_new,
            unseen=unseen - first_shown,
            progress=context.progress_of("training"),
        )

    examples = training_set.examples
    steps = _steps(context, start, training_set)
    if late := late_classes(examples):
        knowing = [example for example in examples if late & example.target.known_classes]
        older = [example for example in examples if not late & example.target.known_classes]
        teacher, _ = fitted(knowing, steps and math.ceil(steps / 2))
        examples = completed(knowing, late, teacher) * max(1, len(older) // len(knowing))
        examples += completed(older, late, teacher) if older else []
    network, loss = fitted(examples, steps)
    classes = tuple(
        each.model_copy(update={"has_example": each.has_example or number in first_shown})
        for number, each in enumerate(card.classes, 1)
    )
    return Model(card.model_copy(update={"classes": classes}), network), loss


def fixed_steps(context: RoundContext) -> int | None:
    """Return the steps that the job or the settings ask for, if either does."""
    return context.job.steps or context.setup.settings.steps


def _steps(context: RoundContext, start: Start, training_set: TrainingSet) -> int | None:
    learns_all_anew = start.is_new or start.has_new_grid
    new_slices = training_set.masks if learns_all_anew else context.job.new_slices
    return fixed_steps(context) or start.recipe.steps_for(new_slices, first=start.is_new)
