"""What sets each strategy apart, on pools small enough to check by hand."""

import numpy as np
import pytest

from nextslice.strategies import Pool
from nextslice.strategies.registry import STRATEGIES

# Three far-apart groups of five: rows 0-4, 5-9 and 10-14. Rows 2, 7 and 12 are their middles.
POINTS = np.array([(100 * group + step, 0) for group in range(3) for step in range(5)], np.float32)


def rows(name, pool, count, seed=0):
    return [pick.row for pick in STRATEGIES[name](pool, count=count, rng=np.random.default_rng(seed))]


def entropy_falling(*order):
    entropy = np.zeros(15)
    entropy[list(order)] = np.arange(len(order), 0, -1)
    return entropy


def test_entropy_takes_the_highest_first():
    assert rows("entropy", Pool(15, {"entropy": entropy_falling(9, 3, 4, 1)}), 3) == [9, 3, 4]


def test_umap_takes_each_clusters_middle():
    assert sorted(rows("umap", Pool(15, {"umap": POINTS}), 3)) == [2, 7, 12]


@pytest.mark.parametrize("seed", range(5))
def test_entropy_umap_spreads_the_candidates_over_the_clusters(seed):
    pool = Pool(15, {"entropy": entropy_falling(0, 1, 2, 3, 6, 14, 7), "umap": POINTS}, candidates_per_pick=2)
    first, *rest = sorted(rows("entropy-umap", pool, 3, seed))
    assert first in (0, 1, 2, 3)
    assert rest == [6, 14]


def test_entropy_umap_clusters_the_whole_pool_not_the_candidates():
    pool = Pool(15, {"entropy": entropy_falling(0, 1, 2, 3, 4, 5), "umap": POINTS}, candidates_per_pick=2)
    picks = STRATEGIES["entropy-umap"](pool, count=3, rng=np.random.default_rng(0))
    assert len({pick.cluster for pick in picks}) == 2


def typiclust_pool(thumbnails, labelled):
    size = len(thumbnails)
    return Pool(size, {"thumbnails": thumbnails, "off_centre": np.linspace(1, 0, size)}, {"thumbnails": labelled})


def test_typiclust_goes_to_typical_slices_of_groups_without_labels():
    points = POINTS + np.array([1000, 0])
    assert rows("typiclust", typiclust_pool(points, points[:1]), 2) == [12, 7]


def test_typiclust_passes_over_empty_air():
    thumbnails = np.concatenate([np.zeros((200, 2)), POINTS + np.array([1000, 0])])
    assert min(rows("typiclust", typiclust_pool(thumbnails, thumbnails[:0]), 4)) >= 200
