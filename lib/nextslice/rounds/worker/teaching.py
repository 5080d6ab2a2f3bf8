"""The pair teaches the network: on the pool's slices where the two agree, their masks stand in for labels."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from nextslice.dataset.cases import SliceId
from nextslice.errors import ConflictError, UserError
from nextslice.model.inference.forward import run_network
from nextslice.model.inference.model import Model
from nextslice.model.inference.plan import Box, by_window
from nextslice.model.inference.prediction import NEVER
from nextslice.model.networks.base import Network, Output
from nextslice.model.networks.devices import CPU
from nextslice.model.quick.boldness import MAX_LATER_SHIFT, shifted, shifts_to_match
from nextslice.model.quick.head import QuickModel
from nextslice.model.quick.pair import agreement, class_dice, paired, trust_in_quick, winners
from nextslice.model.training.examples import Example, Target, stacked_targets
from nextslice.rounds.quick.fitting import fit_quick_model, learnt_slices
from nextslice.rounds.quick.teachable import lot_of, slices_to_teach, taught_limit
from nextslice.rounds.quick.trust import Lead, Teaching
from nextslice.rounds.worker.context import RoundContext
from nextslice.rounds.worker.design import Start
from nextslice.rounds.worker.labelled import LabelledSlices

logger = logging.getLogger(__name__)

MAX_CHECKS = 24
"""In one round."""
MAX_UNCHECKED = 32
"""Labels. A network with more may be far ahead of the quick model, so it is not taught until checks have told."""
MIN_SLICES = 16
MAX_DISPUTED = 24
MATCHED_SLICES = 96
KEPT_SHARE = 2 / 3
"""Of the slices on which the pair finds something: those on which the two agree best."""
EMPTY_SHARE = 1 / 3
"""The most that empty slices make up of the taught ones. Two models also agree wherever both miss a structure."""
FAINT = 0.25
"""A class with less of the pair's probability is not taught at that pixel."""

WITHOUT_WEIGHTS = (
    "There is no quick model, so the unlabelled slices teach nothing: its pretrained weights could not be loaded. "
    "A later round takes them once they can be, and the log says how to supply them."
)


@dataclass(frozen=True)
class Teacher:
    """A quick model of today's labels, with the slices on which it and the network may teach."""

    context: RoundContext
    quick: QuickModel
    trust: Sequence[float]
    slices: Sequence[SliceId]

    def lessons(self, model: Model) -> tuple[dict[SliceId, Example], list[SliceId]]:
        """Return the pair's masks as examples where it is sure enough of them, and the slices where it is least so."""
        learnt = set(range(1, 1 + len(self.trust)))
        examples = {}
        agreements = {}
        empty = []
        disputed = []
        for at, box, network, quick in _both(self.context, model, self.quick, self.slices):
            pair = paired(network, quick, self.trust)
            if winners(pair).any():
                agreements[at] = agreement(winners(network), winners(quick))
            elif winners(network).any() or winners(quick).any():
                disputed.append(at)
                continue
            elif self._is_marked_present(at):
                continue
            else:
                empty.append(at)
            examples[at] = Example(self.context.slices[at], _target(pair, box, model.card.plan.size, learnt))
        ranked = sorted(agreements, key=agreements.__getitem__, reverse=True)
        best = ranked[: math.ceil(KEPT_SHARE * len(ranked))]
        disputed = [at for at in [*disputed, *reversed(ranked[len(best) :])] if not self._is_marked_present(at)]
        rng = np.random.default_rng(self.context.setup.settings.seed_of(self.context.job.round))
        rows = rng.permutation(len(empty))[: int(len(best) * EMPTY_SHARE / (1 - EMPTY_SHARE))]
        return {at: examples[at] for at in [*best, *(empty[row] for row in rows)]}, disputed[:MAX_DISPUTED]

    def emboldened(self, model: Model, *, is_new: bool) -> Network:
        """Return the model's network, made to find as much of each class as the quick model does on the pool.

        Among frames that is for a new network only, since one false pixel makes a normal frame a false alarm.
        """
        dataset = self.context.split.dataset
        if not is_new and dataset.total_slices == len(dataset.cases):
            return model.network
        sample = sorted(self.slices, key=lot_of)[:MATCHED_SLICES]
        pairs = ((network, quick) for _, _, network, quick in _both(self.context, model, self.quick, sample))
        shifts = shifts_to_match(pairs, self.trust, self.quick.excess)
        return shifted(model.network, shifts if is_new else shifts.clamp(max=MAX_LATER_SHIFT))

    def _is_marked_present(self, at: SliceId) -> bool:
        return at.slice in self.context.labels.index.of(at.key).present


@dataclass(frozen=True)
class TeachingPlan:
    """Whether a round teaches, with what it has found out on the way."""

    record: Teaching | None
    """None only if no round has had a quick model yet."""
    teacher: Teacher | None = None
    why_not: str = ""

    def described(self, model: Model, taught: int) -> Model:
        """Return the round's model, with a sentence in its card on how it was taught or why it was not."""
        words = self.why_not
        if self.teacher:
            shares = zip(self.teacher.trust, model.card.classes, strict=True)
            say = ", ".join(f"{share:.0%} for {each.name}" for share, each in shares)
            words = (
                f"The network was also taught on {taught} unlabelled slices, on which it and the quick model agree. "
                f"By the checks so far, the quick model's say in those masks is {say}."
            )
        if not words:
            return model
        logger.info("%s", words)
        return Model(model.card.model_copy(update={"choices": model.card.choices | {"teaching": words}}), model.network)


def plan_teaching(context: RoundContext, labelled: LabelledSlices, start: Start) -> TeachingPlan:
    """Check the quick model against the previous network on the new labels, and trust it accordingly."""
    job = context.job
    previous = None if start.is_new else start.model
    earlier = job.previous.teaching if job.previous else None
    leads = dict(earlier.leads) if earlier and previous else {}
    untaught = earlier and Teaching(leads=leads)
    if not start.recipe.has_quick_model:
        return TeachingPlan(untaught)
    try:
        context.features.load_encoder()
    except UserError as error:
        logger.warning("%s", error)
        return TeachingPlan(untaught, why_not=WITHOUT_WEIGHTS)

    _encode(context, learnt_slices(context.labels, context.split))
    quick = fit_quick_model(context.features, context.labels, context.split, seed=context.setup.settings.seed)
    if quick is None:
        return TeachingPlan(untaught)
    ids = job.classes.ids
    checked = _new_leads(context, labelled, previous) if previous else [[] for _ in ids]
    leads = {key: leads.get(key, Lead()).after(own) for key, own in zip(ids, checked, strict=True)}
    trust = [trust_in_quick(leads[key].mean, fit) for key, fit in zip(ids, quick.fit, strict=True)]
    if len(labelled.training) > MAX_UNCHECKED and not any(lead.weight for lead in leads.values()):
        return TeachingPlan(Teaching(), why_not="The unlabelled slices teach nothing until new labels have come.")

    record = Teaching(leads=leads, trust=dict(zip(ids, trust, strict=True)))
    # The pair's masks would teach that a class which it misses is nowhere, and the network would then never learn it.
    if weak := [each.name for each, share in zip(job.classes.classes, trust, strict=True) if not share]:
        why = f"The unlabelled slices teach nothing, since the quick model is still poor at {', '.join(weak)}."
        return TeachingPlan(record, why_not=why)
    limit = taught_limit(context.slices.plan.size)
    slices = [at for at in slices_to_teach(context.split, limit) if at.key in context.slices]
    if len(slices) < MIN_SLICES:
        return TeachingPlan(record, why_not="Too few slices are unlabelled to teach the network on.")
    _encode(context, slices)
    return TeachingPlan(record, Teacher(context, quick, trust, slices))


def _encode(context: RoundContext, slices: Sequence[SliceId]) -> None:
    by_key = context.split.dataset.by_key
    missing = sorted(at for at in slices if not context.features.has(by_key[at.key], at.slice))
    for done, at in enumerate(missing):
        context.report_progress("preparing", done, len(missing))
        with suppress(ConflictError):  # its file has just changed
            context.features.of(by_key[at.key], at.slice)


def _new_leads(context: RoundContext, labelled: LabelledSlices, previous: Model) -> list[list[float]]:
    """For each class, the quick model's Dice less the network's on each new label that neither has learnt.

    A rough label will do, as it errs alike for both.
    """
    classes = previous.card.classes
    leads: list[list[float]] = [[] for _ in classes]
    new = labelled.unseen[:MAX_CHECKS]
    seed = context.setup.settings.seed
    quick = (
        fit_quick_model(context.features, context.labels, context.split, seed=seed, without=labelled.unseen)
        if new
        else None
    )
    if quick is None:
        return leads
    for at, box, *pair in _both(context, previous, quick, new):
        [coverage], [known] = stacked_targets([labelled.training[at].target], len(classes), CPU)
        known = box.crop(known.expand_as(coverage[1:]))
        of_network, of_quick = (class_dice(each, box.crop(coverage), known) for each in pair)
        for row, each in enumerate(classes):
            dice = np.array([of_network[row], of_quick[row]])
            if each.has_example and not np.isnan(dice).all():
                dice = np.nan_to_num(dice, nan=1)  # rightly finding nothing beats a false alarm
                leads[row].append(float(dice[1] - dice[0]))
    return leads


def _both(
    context: RoundContext, model: Model, quick: QuickModel, slices: Sequence[SliceId]
) -> Iterator[tuple[SliceId, Box, Tensor, Tensor]]:
    """Yield each slice with its box on the grid, and the network's and the quick model's probabilities inside that."""
    network = model.network.for_inference()
    images, boxes = context.slices.with_boxes(slices)

    def probabilities(output: Output, rows: slice) -> Tensor:
        logits = output.logits.float()
        logits[:, sorted(model.card.without_example)] = NEVER
        return logits.softmax(dim=1).cpu()

    for window, rows in by_window(boxes, model.card.plan.size).items():
        inputs = [window.crop(images[row]) for row in rows]
        batches = run_network(network, inputs, (window.height, window.width), probabilities, mixed=True)
        for row, own in zip(rows, chain.from_iterable(batches), strict=True):
            at = slices[row]
            box = boxes[row]
            case = context.split.dataset.by_key[at.key]
            try:
                encoded = context.features.of(case, at.slice)
            except ConflictError:  # its file has just changed
                continue
            other = quick.probabilities(encoded, case.volume.slicing.shape, (box.height, box.width))
            yield at, box, box.within(window).crop(own), other


def _target(pair: Tensor, box: Box, size: Sequence[int], answered: set[int]) -> Target:
    """The probabilities are sharpened but stay soft, so that the network learns little where the two differ."""
    sharp = (pair * (pair >= pair.amax(dim=0).clamp(max=FAINT))).square()
    sharp = sharp / sharp.sum(dim=0)
    values = sharp.flatten(1).any(dim=1).nonzero().flatten().tolist()
    coverage = np.zeros((len(values), *size), np.uint8)
    box.crop(coverage)[:] = torch.round(255 * sharp[values]).numpy()
    return Target(values, coverage, answered)
