"""The DEAL paper's baselines that compare the pool with the labelled frames. With none yet, they draw at random."""

from functools import wraps
from itertools import cycle, islice

import numpy as np
from numpy.random import Generator

from nextslice.arrays import Array
from nextslice.strategies.base import Choice, Pool, Select, Strategy
from nextslice.strategies.steps import at_random, furthest_first, highest

GCN_MARGIN = 0.1
GGS_COSINE = np.cos(np.radians(45))


def _given_labels(select: Select) -> Select:
    @wraps(select)
    def guarded(pool: Pool, *, count: int, rng: Generator) -> list[Choice]:
        if any(len(rows) for rows in pool.labelled.values()):
            return select(pool, count=count, rng=rng)
        reason = "At random, as there is no labelled frame to compare with yet."
        return [Choice(row, reason) for row in at_random(pool.size, count, rng)]

    return guarded


@Strategy.needing("features")
@_given_labels
def coreset_features(pool: Pool, *, count: int, rng: Generator) -> list[Choice]:
    """The frames whose encoder features are furthest from any labelled frame's."""
    return _k_centre(pool["features"], pool.labelled["features"], count)


@Strategy.needing("gcn_hidden")
@_given_labels
def core_gcn(pool: Pool, *, count: int, rng: Generator) -> list[Choice]:
    """The frames whose features in a graph network are furthest from any labelled frame's."""
    return _k_centre(pool["gcn_hidden"], pool.labelled["gcn_hidden"], count)


@Strategy.needing("gcn_confidence")
@_given_labels
def uncertain_gcn(pool: Pool, *, count: int, rng: Generator) -> list[Choice]:
    """The frames that a graph network is nearly sure are unlabelled."""
    rows = highest(-np.abs(pool["gcn_confidence"] - GCN_MARGIN), count)
    return [Choice(row, "A graph network finds it unlike the labelled frames.") for row in rows]


@Strategy.needing("looks_labelled")
@_given_labels
def vaal(pool: Pool, *, count: int, rng: Generator) -> list[Choice]:
    """The frames that an adversarial discriminator finds least like the labelled ones."""
    rows = highest(-pool["looks_labelled"], count)
    return [Choice(row, "A discriminator finds it least like the labelled frames.") for row in rows]


@Strategy.needing("latent", "latent_step")
@_given_labels
def ggs(pool: Pool, *, count: int, rng: Generator) -> list[Choice]:
    """The frames that lie where the loss's gradient would take a labelled one."""
    starts, steps = pool.labelled["latent"], pool.labelled["latent_step"]
    lengths = np.linalg.norm(steps, axis=1)
    guides = highest(lengths, max(1, int(np.count_nonzero(lengths))))
    is_open, choices = np.ones(pool.size, bool), []
    for guide in islice(cycle(guides), count):
        offsets = pool["latent"] - starts[guide]
        cosines = offsets @ steps[guide] / np.maximum(np.linalg.norm(offsets, axis=1) * lengths[guide], 1e-12)
        # If no frame lies within the cone, it widens to the one that is best aligned.
        in_cone = is_open & (cosines >= min(GGS_COSINE, cosines[is_open].max()))
        row = int(np.where(in_cone, np.linalg.norm(offsets - steps[guide], axis=1), np.inf).argmin())
        is_open[row] = False
        choices.append(Choice(row, "It looks like a harder version of a labelled frame."))
    return choices


def _k_centre(points: Array, labelled: Array, count: int) -> list[Choice]:
    rows = furthest_first(points, labelled, np.full(len(points), np.inf), count)
    return [Choice(row, "The frame that looks least like any labelled one.") for row in rows]
