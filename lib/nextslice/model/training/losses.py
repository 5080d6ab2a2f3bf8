"""Losses that ignore padding, and whatever a label says nothing about."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor

from nextslice.model.inference.prediction import NEVER
from nextslice.model.training.examples import Batch, known_only

LossName = Literal["dice-ce", "dice-bce", "focal-dice", "frame-dice-ce"]
LEAST_FOUND = 0.04
"""A little less than a new network gives every class."""
OVERLOOKED_WEIGHT = 0.5


def dice_ce(logits: Tensor, batch: Batch) -> Tensor:
    """Cross-entropy plus Dice over the whole batch, which blank slices cannot upset."""
    log_p, coverage = _known_part(logits, batch)
    overlap, total = _overlap(log_p, coverage)
    missed = 1 - _dice(overlap.sum(0), total.sum(0)).mean()
    return _cross_entropy(log_p, coverage) + missed + _overlooked(overlap.sum(0), coverage[:, 1:].sum((0, 2, 3)))


def dice_bce(logits: Tensor, batch: Batch) -> Tensor:
    """The paper's loss for the heart: 1 − Dice + ½ BCE, slice by slice."""
    log_p, coverage = _known_part(logits, batch)
    return 1 - _dice(*_overlap(log_p, coverage)).mean() + _cross_entropy(log_p, coverage) / 2


def focal_dice(logits: Tensor, batch: Batch) -> Tensor:
    """The paper's loss for the prostate: 1 − Dice³, slice by slice."""
    return 1 - _dice(*_overlap(*_known_part(logits, batch))).pow(3).mean()


def frame_dice_ce(logits: Tensor, batch: Batch) -> Tensor:
    """Cross-entropy plus the Dice of each frame that has foreground, so that a small finding counts as a large one."""
    log_p, coverage = _known_part(logits, batch)
    return _cross_entropy(log_p, coverage) + _missed_where_present(log_p, coverage)


def balanced_dice_ce(logits: Tensor, batch: Batch) -> Tensor:
    """Like `frame_dice_ce`, with more weight on the pixels of rare classes. A short fit would never find those."""
    log_p, coverage = _known_part(logits, batch)
    weights = coverage.sum((0, 2, 3), keepdim=True).clamp(min=1).rsqrt()
    return _cross_entropy(log_p, coverage * weights / weights.min()) + _missed_where_present(log_p, coverage)


LOSSES: dict[LossName, Callable[[Tensor, Batch], Tensor]] = {
    "dice-ce": dice_ce,
    "dice-bce": dice_bce,
    "focal-dice": focal_dice,
    "frame-dice-ce": frame_dice_ce,
}


def _known_part(logits: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
    """The log-probabilities of what the labels can say, and their coverage.

    Where a class is unknown, it could be anywhere: in the background, or inside a labelled class. So its probability
    counts for whatever the label has there.
    """
    if batch.is_complete:
        return logits.log_softmax(dim=1), batch.coverage
    known, coverage = known_only(logits, batch.coverage, batch.known)
    unknown = logits.masked_fill(known == logits, NEVER).logsumexp(dim=1, keepdim=True)
    return torch.logaddexp(known, unknown + coverage.log().clamp(min=NEVER)).log_softmax(dim=1), coverage


def _missed_where_present(log_p: Tensor, coverage: Tensor) -> Tensor:
    present = coverage[:, 1:].sum((2, 3)) > 0
    missed = (1 - _dice(*_overlap(log_p, coverage))) * present
    return missed.sum() / present.sum().clamp(min=1)


def _overlooked(overlap: Tensor, true: Tensor) -> Tensor:
    """Pulls up a class that gets next to no probability on its own pixels, and is 0 for any other.

    A small class sinks that low before its first example comes. Dice then has no gradient, and its few pixels count
    for nothing in the cross-entropy, so it would never be learnt.
    """
    least = LEAST_FOUND * (true - 1).relu()  # the rim of one pixel at a patch's edge is no example
    return OVERLOOKED_WEIGHT * ((least + 1e-30).log() - (overlap + 1e-30).log()).relu().mean()


def _overlap(log_p: Tensor, coverage: Tensor) -> tuple[Tensor, Tensor]:
    predicted, true = log_p[:, 1:].exp(), coverage[:, 1:]
    inside = coverage.sum(dim=1, keepdim=True)
    return (predicted * true).sum((2, 3)), (predicted * inside + true).sum((2, 3))


def _dice(overlap: Tensor, total: Tensor) -> Tensor:
    """Smoothed by one pixel, so that empty against empty scores 1."""
    return (2 * overlap + 1) / (total + 1)


def _cross_entropy(log_p: Tensor, coverage: Tensor) -> Tensor:
    return -(coverage * log_p).sum() / coverage.sum().clamp(min=1)
