"""TypiClust (Hacohen et al. 2022), which needs no model and so serves the cold start.

Departures: features are thumbnails rather than a self-supervised embedding; slices that show
next to nothing are left for last, since the most typical slice of a scan is often empty air;
a large pool is sampled; and a batch starts with the slices nearest the middle of their scans,
where the anatomy that was aimed at usually is.
"""

import numpy as np
from numpy.random import Generator

from nextslice.arrays import Array, Floats, Indices
from nextslice.strategies.base import Choice, Pool, Strategy
from nextslice.strategies.reasons import typical
from nextslice.strategies.steps import at_random, cluster, highest

NEIGHBOURS = 20
MAX_CLUSTERS = 200
MAX_SLICES = 4000
MIN_CONTRAST = 0.5
"""A slice counts as nearly empty below this share of the pool's highest contrasts."""


@Strategy.needing("thumbnails", "off_centre")
def typiclust(pool: Pool, *, count: int, rng: Generator) -> list[Choice]:
    """Typical slices from the groups that have the fewest labels; needs no model."""
    rows = _not_nearly_empty(pool["thumbnails"], count)
    rows = rows[np.sort(at_random(len(rows), min(len(rows), max(count, MAX_SLICES)), rng))]
    labelled = pool.labelled["thumbnails"][-MAX_SLICES:]
    points = np.concatenate([pool["thumbnails"][rows], labelled]).astype(np.float32)
    clusters = cluster(points, min(len(labelled) + count, MAX_CLUSTERS), pool.seed)
    sizes = np.bincount(clusters)
    chosen = most_typical(points, clusters, unlabelled=len(rows), count=count)
    return [
        Choice(rows[row], typical(sizes[clusters[row]]), clusters[row])
        for row in sorted(chosen, key=lambda row: pool["off_centre"][rows[row]])
    ]


def most_typical(points: Floats, clusters: Indices, *, unlabelled: int, count: int) -> list[int]:
    """Return the densest point of one cluster after another: those with the fewest labels first, then the largest.

    Args:
        unlabelled: How many of the first points may be chosen. The rest are labelled.
    """
    from sklearn.metrics import pairwise_distances

    sizes = np.bincount(clusters)
    labels = np.bincount(clusters[unlabelled:], minlength=len(sizes))
    is_open = np.arange(len(points)) < unlabelled
    taken = []
    for _ in range(count):
        chosen = min(np.unique(clusters[is_open]), key=lambda label: (labels[label], -sizes[label]))
        members = np.flatnonzero(clusters == chosen)
        distances = np.sort(pairwise_distances(points[members]), axis=1)[:, : NEIGHBOURS + 1]
        row = members[np.where(is_open[members], distances.sum(axis=1), np.inf).argmin()]
        taken.append(row)
        is_open[row] = False
        labels[chosen] += 1
    return taken


def _not_nearly_empty(thumbnails: Array, count: int) -> Indices:
    contrast = thumbnails.std(axis=1, dtype=np.float32)
    rich = int((contrast >= MIN_CONTRAST * np.quantile(contrast, 0.99)).sum())
    return np.sort(highest(contrast, max(rich, count)))
