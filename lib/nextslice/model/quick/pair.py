"""The pair: the network and the quick model, each trusted as far as the study's checks allow."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from nextslice.arrays import Floats

EQUAL_TRUST = 0.5
MAX_TRUST = 0.75
"""The network always keeps a say, since only it knows where exactly an edge lies."""
TRUST_A_DICE = 2
"""The quick model loses all of its say if its Dice is a quarter below the network's."""
LEAST_FIT = 0.5
"""If it does not reach this Dice even on the labels that it has learnt, a class is too fine for it."""


def trust_in_quick(lead: float, fit: float) -> float:
    """Return the quick model's share in the pair's probability of a class.

    Args:
        lead: How far its Dice was above the network's, on labels that neither had learnt.
        fit: Its Dice on the labels that it has learnt.
    """
    return max(0.0, min(EQUAL_TRUST + TRUST_A_DICE * lead, TRUST_A_DICE * (fit - LEAST_FIT), MAX_TRUST))


def paired(network: Tensor, quick: Tensor, trust: Sequence[float]) -> Tensor:
    """Mix two models' (1 + K, H, W) probabilities, with the quick model's share for each class."""
    classes = network[1:].lerp(quick[1:], torch.tensor(trust, dtype=torch.float32)[:, None, None])
    total = classes.sum(dim=0, keepdim=True)
    return torch.cat([1 - total.clamp(max=1), classes / total.clamp(min=1)])


def winners(probabilities: Tensor) -> Tensor:
    """Return the likeliest class at each pixel. On a CPU, `argmax` takes many times as long along this axis."""
    return probabilities.max(dim=0).indices


def class_dice(probabilities: Tensor, coverage: Tensor, known: Tensor) -> Floats:
    """Return each class's Dice on one slice, wherever it is known. It is NaN if neither side has the class."""
    predicted = functional.one_hot(winners(probabilities), len(probabilities)).movedim(-1, 0)[1:] * known
    true = coverage[1:] * known
    return (2 * (predicted * true).sum((1, 2)) / (predicted + true).sum((1, 2))).numpy()


def agreement(one: Tensor, other: Tensor) -> float:
    """Return the Dice of two masks of class numbers, pooled over their classes. Two empty ones agree."""
    total = int(one.count_nonzero() + other.count_nonzero())
    return 2 * int(((one == other) & (one > 0)).sum()) / total if total else 1.0
