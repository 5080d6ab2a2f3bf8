"""Whether a study gains from its pretrained encoder: one trial against a plain U-Net, on labels new to both."""

import logging
from dataclasses import replace

import numpy as np

from nextslice.arrays import Floats
from nextslice.model.inference.model import Model
from nextslice.model.networks.devices import Progress
from nextslice.model.training.counts import segmentation_counts
from nextslice.model.training.trainer import train
from nextslice.rounds.worker.design import Start
from nextslice.rounds.worker.labelled import LabelledSlices
from nextslice.strategies.steps import evenly

logger = logging.getLogger(__name__)

MIN_LEARNT_FROM = 24
MIN_JUDGED, MAX_JUDGED = 5, 64
ROUNDS_OF_STEPS = 2
CLEAR_LEAD = 0.05
"""In Dice. The pretrained model chose most of the judged slices for being hard for it, which favours its rival."""
STANDARD_ERRORS = 2


def after_trial(start: Start, labelled: LabelledSlices, *, seed: int, progress: Progress) -> Start:
    """Return what the round goes on from: `start`, or its rival if a trial is due and clearly won by that."""
    if not start.rival:
        return start
    unseen = set(labelled.unseen)
    learnt = [example for at, example in labelled.training.items() if at not in unseen]
    judged = [
        labelled.training[at] for at in labelled.for_testing(labelled.unseen) if labelled.training[at].has_foreground
    ]
    if len(learnt) < MIN_LEARNT_FROM or len(judged) < MIN_JUDGED:
        return start
    rival, rng = start.rival(), np.random.default_rng(seed)
    judged = [judged[row] for row in evenly(len(judged), MAX_JUDGED, rng)]
    network, _ = train(
        rival.model.network,
        learnt,
        rival.recipe.model_copy(update={"steps": ROUNDS_OF_STEPS * (rival.recipe.steps or 0)}),
        seed=[seed],
        first=True,
        unseen=start.model.card.without_example,
        progress=progress,
    )
    own, other = (segmentation_counts(each, judged).by_slice for each in (start.model.network, network))
    trial = f"On {len(judged)} new labels, Dice was {own.mean():.2f} with it and {other.mean():.2f} from scratch."
    if is_clearly_better(other, own):
        start, verdict = replace(rival, model=Model(rival.model.card, network)), "no longer has a pretrained encoder"
    else:
        verdict = "keeps its encoder, which began from ImageNet weights"
    choices = start.model.card.choices | {"network": f"The network {verdict}. {trial}"}
    logger.info("%s", choices["network"])
    card = start.model.card.model_copy(update={"choices": choices, "has_had_trial": True})
    return replace(start, model=Model(card, start.model.network))


def is_clearly_better(dice: Floats, than: Floats) -> bool:
    """Return whether a lead on the same slices is both large and unlikely to be chance."""
    leads = dice - than
    return bool(leads.mean() > max(CLEAR_LEAD, STANDARD_ERRORS * leads.std(ddof=1) / np.sqrt(len(leads))))
