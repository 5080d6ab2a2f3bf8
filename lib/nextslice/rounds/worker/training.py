"""Training a round's model from its start: on the labels, and then on what the pair teaches too."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from nextslice.dataset.cases import SliceId
from nextslice.model.inference.model import Model
from nextslice.model.networks.base import Network
from nextslice.model.training.examples import Example
from nextslice.model.training.new_classes import completed, late_classes, with_new_classes
from nextslice.model.training.trainer import train
from nextslice.rounds.worker.context import RoundContext
from nextslice.rounds.worker.design import Start
from nextslice.rounds.worker.examples import TrainingSet
from nextslice.rounds.worker.teaching import TeachingPlan

LATE_SHARE = 1.0
"""Of a round's steps: how many more it takes while many labels lack a class."""
UNTAUGHT_SHARE = 0.3
"""Of a round's steps: those in which the network catches up with the new labels, before it helps to teach."""
FIRST_TAUGHT_SHARE = 1.2
"""A new network has more to take in from the pool. The quick model gives the outlines meanwhile."""


@dataclass(frozen=True)
class Trained:
    """A round's new model, with its loss at the end."""

    model: Model
    loss: float
    taught: Collection[SliceId] = ()
    disputed: Sequence[SliceId] = ()


class _Phases:
    """Runs a round's spells of training, each a whole cycle of the learning rate, behind one progress bar."""

    def __init__(self, context: RoundContext, start: Start, unseen: Collection[int], steps: Sequence[int]) -> None:
        self._context = context
        self._start = start
        self._unseen = unseen
        self._steps = steps
        self._done = 0

    def next(self, network: Network, examples: Sequence[Example]) -> tuple[Network, float]:
        """Return a trained copy of a network, and its loss. A phase of 0 steps has the recipe's epochs."""
        context = self._context
        phase = self._done
        before = sum(self._steps[:phase])
        after = sum(self._steps[phase + 1 :])
        self._done += 1
        return train(
            network,
            examples,
            self._start.recipe.model_copy(update={"steps": self._steps[phase] or None}),
            seed=(context.setup.settings.seed, context.job.round, phase),
            first=self._start.is_new,
            unseen=self._unseen,
            progress=lambda done, own: context.report_progress("training", before + done, before + own + after),
        )


def trained(
    context: RoundContext,
    start: Start,
    training_set: TrainingSet,
    plan: TeachingPlan,
    signed: Mapping[SliceId, Example],
) -> Trained:
    """Train a round's model. The start's own network stays as it is.

    Args:
        signed: Slices that only a signature has confirmed. With the pair's, they fill half of the steps at most.
    """
    teacher = plan.teacher
    card = start.model.card
    network = start.model.network
    examples = list(training_set.examples)
    unseen = card.without_example
    first_shown = unseen & training_set.shown_classes
    if first_shown and not start.is_new:
        network = with_new_classes(network, examples, first_shown)
    classes = tuple(
        each.model_copy(update={"has_example": each.has_example or number in first_shown})
        for number, each in enumerate(card.classes, 1)
    )
    card = card.model_copy(update={"classes": classes})

    late = late_classes(examples)
    steps = _steps(context, start, training_set, has_pair=bool(plan.record and plan.record.trust))
    shares = [LATE_SHARE] if late else []
    if teacher:
        shares += [UNTAUGHT_SHARE, FIRST_TAUGHT_SHARE if start.is_new else 1 - UNTAUGHT_SHARE]
    else:
        shares += [1]
    phases = _Phases(context, start, card.without_example, [math.ceil(share * steps) for share in shares])

    if late:
        knowing = [example for example in examples if late & example.target.known_classes]
        older = [example for example in examples if not late & example.target.known_classes]
        network, _ = phases.next(network, knowing)
        examples = _half_and_half(completed(knowing, late, network), completed(older, late, network))
    lessons: dict[SliceId, Example] = {}
    disputed: list[SliceId] = []
    if teacher:
        network, _ = phases.next(network, examples)
        lessons, disputed = teacher.lessons(Model(card, network))
    network, loss = phases.next(network, _half_and_half(examples, [*lessons.values(), *signed.values()]))
    if teacher:
        network = teacher.emboldened(Model(card, network), is_new=start.is_new)
    return Trained(Model(card, network), loss, lessons.keys(), disputed)


def fixed_steps(context: RoundContext) -> int | None:
    """Return the steps that the job or the settings ask for, if either does."""
    return context.job.steps or context.setup.settings.steps


def _half_and_half(few: list[Example], many: list[Example]) -> list[Example]:
    """Return both, with the first repeated until they are about as many as the second."""
    return few * max(1, round(len(many) / len(few))) + many


def _steps(context: RoundContext, start: Start, training_set: TrainingSet, *, has_pair: bool) -> int:
    """0 leaves it to the recipe's epochs."""
    learns_all_anew = start.is_new or start.has_new_grid
    new_slices = training_set.masks if learns_all_anew else context.job.new_slices
    return fixed_steps(context) or start.recipe.steps_for(new_slices, first=start.is_new and not has_pair) or 0
