"""The steps that strategies are made of.

Strategies import scikit-learn only when they run. It takes over a second, and the worker reads only their needs.
"""

from collections import deque
from functools import cache

import numpy as np
from numpy.random import Generator
from threadpoolctl import ThreadpoolController

from nextslice.arrays import Array, Floats, Indices


def highest(scores: Array, count: int) -> Indices:
    """Return the `count` rows with the highest scores, highest first. Ties keep their order."""
    return np.argsort(-scores, kind="stable")[:count]


def cluster(points: Array, count: int, seed: int) -> Indices:
    """Return each point's k-means cluster, from 0. There are fewer than `count` if fewer points are distinct."""
    from sklearn.cluster import KMeans

    points = np.ascontiguousarray(points, np.float32)
    distinct: set[bytes] = set()
    for point in points:
        distinct.add(point.tobytes())
        if len(distinct) == count:
            break
    # With more threads the sums come in any order, and the same seed gives other clusters.
    with _thread_pools().limit(limits=1, user_api="openmp"):
        labels = KMeans(len(distinct), n_init=1, max_iter=50, random_state=seed).fit_predict(points)
    return np.unique(labels, return_inverse=True)[1]


def distance_to_centre(points: Array, clusters: Indices) -> Floats:
    centres = np.array([points[clusters == label].mean(axis=0) for label in range(clusters.max() + 1)])
    return np.linalg.norm(points - centres[clusters], axis=1)


def round_robin(rows: Indices, clusters: Indices, count: int, *, start: int = 0) -> Indices:
    """Take one of `rows` from each cluster in turn, from cluster `start` on. Within a cluster, their order holds."""
    waiting: dict[int, deque[int]] = {}
    for row in rows.tolist():
        waiting.setdefault(int(clusters[row]), deque()).append(row)
    turns = deque(waiting[label] for label in sorted(waiting, key=lambda label: (label < start, label)))
    taken: list[int] = []
    while turns and len(taken) < count:
        members = turns.popleft()
        taken.append(members.popleft())
        if members:
            turns.append(members)
    return np.array(taken, np.intp)


def central(points: Array, count: int, seed: int) -> tuple[Indices, Indices]:
    """Return the row nearest each of `count` cluster centres, and every row's cluster."""
    clusters = cluster(points, count, seed)
    return round_robin(highest(-distance_to_centre(points, clusters), len(points)), clusters, count), clusters


def furthest_first(points: Array, taken: Array, gaps: Array, count: int) -> list[int]:
    """Choose, one at a time, the point furthest from all centres so far: greedy k-centre.

    Args:
        taken: Points that are centres already.
        gaps: Each point's distance to the nearest of any other centres.
    """
    points, rows = points.astype(np.float32), []
    for centre in taken:
        gaps = np.minimum(gaps, distances_to(points, centre))
    for _ in range(count):
        rows.append(row := int(gaps.argmax()))
        gaps = np.minimum(gaps, distances_to(points, points[row]))
        gaps[row] = -1
    return rows


def at_random(size: int, count: int, rng: Generator) -> Indices:
    return rng.choice(size, count, replace=False)


def evenly(size: int, count: int | None, rng: Generator) -> Indices:
    """Sample at most `count` of `size` rows, in order: one at random from each of `count` equal stretches."""
    if count is None or size <= count:
        return np.arange(size)
    edges = np.arange(count + 1) * size // count
    return rng.integers(edges[:-1], edges[1:])


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def distances_to(points: Floats, point: Array) -> Floats:
    differences = points - point
    return np.sqrt(np.einsum("ij,ij->i", differences, differences))
