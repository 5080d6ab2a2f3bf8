"""The default strategy: uncertain slices that resemble many other uncertain ones, and no labelled one.

Two slices are alike if the network has similar features in the places where it is unsure of them. A labelled slice
covers the slices like it. Each pick covers the most uncertainty that no label or earlier pick covers yet, weighted
by its own uncertainty, for each second that it is likely to take. So a batch holds no near-copies, and no lone
outliers.

A model's uncertainty says nothing about a class that it has never seen. While there is one, every second pick goes to
the largest part of the pool that is unlike all labels, however sure the model is of it.

While the answers are rough, the picks are random. On a hard slice the suggestion is seldom right and a box's outline
is at its worst, so such slices cost more and teach less.
"""

import math

import numpy as np
from numpy.random import Generator

from nextslice.arrays import Array, Floats
from nextslice.strategies.base import Choice, Pool, Strategy
from nextslice.strategies.steps import at_random, highest

CANDIDATES = 500
REPRESENTED = 3000
"""The size of the sample that represents the pool, so that choosing takes the same time at any size."""
OWN_POWER = 2
STANDS_OUT = 0.25
"""The share of the pool that counts as the slices that the model is least sure of."""
SURELY_ABSENT = 0.1
"""Of a class's usual uncertainty on the slices that show it."""
TINY = 1e-12


@Strategy.needing("class_entropy", "doubt", "cost")
def entropy_cover(pool: Pool, *, count: int, rng: Generator) -> list[Choice]:
    """Uncertain slices that are like many others, and unlike those already labelled."""
    has_example = pool["class_entropy"][:, 1:].any(axis=0)
    is_seeking = not has_example.all()
    if pool.is_answered_roughly and not is_seeking:
        return _for_rough_answers(pool["class_entropy"][:, 1:], count, rng)
    weights = class_balanced(pool["class_entropy"])
    candidates = highest(weights, max(count, CANDIDATES))
    if is_seeking:
        anywhere = at_random(pool.size, min(pool.size, CANDIDATES), rng)
        candidates = np.concatenate([candidates, anywhere[~np.isin(anywhere, candidates)]])
    sample = at_random(pool.size, min(pool.size, REPRESENTED), rng)
    centre = np.average(pool["doubt"][sample], axis=0, weights=weights[sample]).astype(np.float32)
    points = pool["doubt"][sample] - centre
    likeness = _likeness(pool["doubt"][candidates] - centre, points)
    covered = _likeness(pool.labelled["doubt"][-REPRESENTED:] - centre, points).max(axis=0, initial=0)

    seconds = pool.arrays.get("cost", np.ones(pool.size))[candidates].clip(min=1)
    own = weights[candidates].astype(np.float64) ** OWN_POWER / seconds
    choices = []
    for number in range(count):
        uncovered = np.maximum(likeness - covered, 0)
        if is_seeking and number % 2 == 0:
            best = int(np.where(own < 0, -1, uncovered.sum(axis=1)).argmax())
            reason = "Unlike the slices labelled so far, so it may show a class that has no example yet."
        else:
            best = int((own * (uncovered @ weights[sample] + TINY)).argmax())
            as_uncertain = float(np.mean(weights >= weights[candidates[best]]))
            reason = _reason(as_uncertain, float(np.mean(likeness[best] > covered)))
        choices.append(Choice(candidates[best], reason))
        covered = np.maximum(covered, likeness[best])
        own[best] = -1  # so that it is not picked again
    return choices


def _for_rough_answers(entropy: Array, count: int, rng: Generator) -> list[Choice]:
    """Draw at random, but give the slices that may show a class about half of the chances at least.

    The classes share that half, so that a rare one is still met.
    """
    entropy = entropy.astype(np.float64)
    may_show = entropy >= SURELY_ABSENT * np.average(entropy, axis=0, weights=entropy)
    odds = (~may_show).sum(axis=0) / may_show.sum(axis=0) / (2 * entropy.shape[1] - 1)
    chances = (may_show * odds).max(axis=1, initial=1)
    rows = rng.choice(len(chances), count, replace=False, p=chances / chances.sum())
    return [Choice(row, "Chosen at random, since rough labels teach the most on ordinary slices.") for row in rows]


def class_balanced(class_entropy: Array) -> Floats:
    """Return each slice's uncertainty, scaled so that a small class counts as much as a large one."""
    scores = class_entropy.astype(np.float32) + np.float32(TINY)
    return (scores / scores.mean(axis=0)).mean(axis=1)


def _likeness(first: Array, second: Array) -> Floats:
    """Return the similarity of each pair of rows, as a Gaussian kernel on their directions."""
    first, second = (rows / (np.linalg.norm(rows, axis=1, keepdims=True) + TINY) for rows in (first, second))
    return np.exp(2 * (first @ second.T) - 2, dtype=np.float32)


def _reason(share_as_uncertain: float, share_covered: float) -> str:
    """Uncertainty is given as the reason only for a slice that stands out by it."""
    if share_as_uncertain <= STANDS_OUT:
        reason = f"Among the {math.ceil(100 * share_as_uncertain)}% of slices that the model is least sure of."
    elif share_covered > 0:
        reason = "It stands for slices that no label or earlier pick covers as well."
    else:
        reason = "Of the slices that are left, it should teach the most for the time that it takes."
    if share_covered >= 0.01:
        reason += f" Labelling it should also help with about {share_covered:.0%} of the unlabelled slices."
    return reason
