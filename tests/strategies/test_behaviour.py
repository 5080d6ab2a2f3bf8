"""What sets each strategy apart, on pools small enough to check by hand."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextslice.deal.settings import DealSettings
from nextslice.strategies import Pool
from nextslice.strategies.steps import evenly

STRATEGIES = DealSettings.known_strategies()

# Three far-apart groups of five: rows 0-4, 5-9 and 10-14. Rows 2, 7 and 12 are their middles.
POINTS = np.array([(100 * group + step, 0) for group in range(3) for step in range(5)], np.float32)


def rows(name, pool, count, seed=0):
    return [pick.row for pick in STRATEGIES[name](pool, count=count, rng=np.random.default_rng(seed))]


def entropy_falling(*order):
    entropy = np.zeros(15)
    entropy[list(order)] = np.arange(len(order), 0, -1)
    return entropy


def doubts(weights, labelled=()):
    """Three groups of five slices, which are alike within a group."""
    arrays = {"doubt": np.eye(3, dtype=np.float32).repeat(5, axis=0), "class_entropy": np.repeat(weights, 5)[:, None]}
    return Pool(15, arrays, {"doubt": np.eye(3, dtype=np.float32)[list(labelled)]})


def test_entropy_cover_takes_no_near_copy_of_a_pick_or_a_label():
    assert [row // 5 for row in rows("entropy-cover", doubts([2.0, 3.0, 1.0]), 3)] == [1, 0, 2]
    assert [row // 5 for row in rows("entropy-cover", doubts([2.0, 3.0, 1.0], labelled=[1]), 2)] == [0, 2]


def test_entropy_cover_gives_uncertainty_as_its_reason_only_for_a_slice_that_stands_out_by_it():
    pool = doubts([2.0, 3.0, 1.0])
    pool.arrays["class_entropy"][5] += 0.1
    reasons = [pick.reason for pick in STRATEGIES["entropy-cover"](pool, count=3, rng=np.random.default_rng(0))]
    assert reasons[0].startswith("Among the 7% of slices that the model is least sure of.")
    assert ["least sure" in reason for reason in reasons] == [True, False, False]


def test_of_two_slices_that_teach_about_as_much_entropy_cover_takes_the_quicker():
    pool = doubts([2.0, 2.2, 1.0])
    assert rows("entropy-cover", pool, 1)[0] // 5 == 1
    pool.arrays["cost"] = np.repeat([5.0, 20.0, 5.0], 5)
    assert rows("entropy-cover", pool, 1)[0] // 5 == 0


def test_entropy_cover_also_looks_where_the_model_is_sure_while_a_class_has_no_example():
    def groups(second_class):
        pool = doubts([3.0, 2.0, 1e-6], labelled=[0, 1])
        pool.arrays["doubt"][:10] += np.random.default_rng(0).normal(0, 0.1, (10, 3))
        pool.arrays["class_entropy"] = pool["class_entropy"] * [1, 1, second_class]
        return [row // 5 for row in rows("entropy-cover", pool, 2)]

    assert 2 not in groups(1)
    assert groups(0) == [2, 0]


@given(size=st.integers(0, 500), count=st.integers(1, 500))
def test_an_even_sample_has_distinct_rows_from_every_stretch(size, count):
    sample = evenly(size, count, np.random.default_rng(0))
    assert len(sample) == min(size, count)
    gaps = np.diff([-1, *sample, size])
    assert 1 <= gaps.min() <= gaps.max() <= 2 * (size // count + 1)


def test_entropy_takes_the_highest_first():
    assert rows("entropy", Pool(15, {"entropy": entropy_falling(9, 3, 4, 1)}), 3) == [9, 3, 4]


@pytest.mark.parametrize("name", ["umap", "pca"])
def test_a_map_alone_gives_each_clusters_middle(name):
    assert sorted(rows(name, Pool(15, {name: POINTS}), 3)) == [2, 7, 12]


@pytest.mark.parametrize("name", ["umap", "pca"])
@pytest.mark.parametrize("seed", range(5))
def test_entropy_first_spreads_the_candidates_over_the_clusters(name, seed):
    pool = Pool(15, {"entropy": entropy_falling(0, 1, 2, 3, 6, 14, 7), name: POINTS}, candidates_per_pick=2)
    first, *rest = sorted(rows(f"entropy-{name}", pool, 3, seed))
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


def over_seeds(name, pool, count):
    return [rows(name, pool, count, seed) for seed in range(200)]


def test_entropy_random_draws_from_all_the_candidates_and_no_others():
    pool = Pool(15, {"entropy": entropy_falling(9, 3, 4, 1, 8)}, candidates_per_pick=2)
    assert set(np.ravel(over_seeds("entropy-random", pool, 2))) == {9, 3, 4, 1}


def test_random_entropy_never_takes_what_every_draw_would_outrank():
    pool = Pool(15, {"entropy": np.arange(15.0)}, candidates_per_pick=4)
    picks = np.ravel(over_seeds("random-entropy", pool, 1))
    assert picks.min() >= 3
    assert len(set(picks)) > 5


@pytest.mark.parametrize("name", ["umap", "pca"])
def test_entropy_last_takes_the_most_uncertain_of_the_middles(name):
    pool = Pool(15, {"entropy": entropy_falling(0, 1, 12, 2, 7), name: POINTS})
    assert rows(f"{name}-entropy", pool, 2) == [12, 2]


def test_meal_clusters_the_candidates_not_the_pool():
    points = np.array([(x, 0) for x in (0, 1, 2, 10, 11, 12, *range(1000, 1009))], np.float32)
    arrays = {"entropy": entropy_falling(0, 1, 2, 3, 4, 5), "imagenet_umap": points}
    assert sorted(rows("meal", Pool(15, arrays, candidates_per_pick=3), 2)) == [1, 4]
    arrays["candidate_umap"] = np.where(np.arange(15)[:, None] < 6, points, np.nan)
    assert sorted(rows("meal-ft", Pool(15, arrays, candidates_per_pick=3), 2)) == [1, 4]


def test_suggestive_covers_the_largest_uncovered_group_next():
    features = np.eye(3)[[0] * 8 + [1] * 2 + [2] * 5]
    pool = Pool(15, {"entropy": entropy_falling(8, 0, 1, 14), "sketch": features}, candidates_per_pick=2)
    assert rows("suggestive", pool, 2) == [0, 14]


def test_clasp_serves_a_rare_class_and_its_noise_fades():
    scores = np.full((60, 3), 1e-3)
    scores[:20, :2] = np.logspace(0, -1, 20)[:, None]
    scores[58:, 2] = 1e-2
    late, early = (over_seeds("clasp", Pool(60, {"class_entropy": scores}, round=number), 6) for number in (5, 1))
    assert all(sorted(picks) == [0, 1, 2, 3, 58, 59] for picks in late)
    assert len({frozenset(picks) for picks in early}) > 150


def test_stochastic_batches_takes_the_best_group_not_the_best_slices():
    batches = over_seeds("stochastic-batches", Pool(15, {"entropy": entropy_falling(9)}), 3)
    assert all(9 in batch for batch in batches)
    assert set(np.ravel(batches)) == set(range(15))


def rough_picks(class_entropy, count):
    entropy = np.column_stack([class_entropy.sum(axis=1), class_entropy])
    pool = Pool(len(entropy), {"class_entropy": entropy}, is_answered_roughly=True)
    return np.array([row for seed in range(2000) for row in rows("entropy-cover", pool, count, seed)])


def test_for_rough_answers_entropy_cover_does_not_favour_hard_slices():
    picks = rough_picks(np.repeat([4.0, 1.0, 1e-4], 100)[:, None], 8)
    assert np.bincount(picks // 100) / len(picks) == pytest.approx([1 / 3] * 3, abs=0.03)


@pytest.mark.parametrize(("showing", "share"), [([20], 1 / 2), ([20, 500], 1 / 4)])
def test_for_rough_answers_a_rare_class_still_gets_its_share(showing, share):
    picks = rough_picks(np.where(np.arange(1000)[:, None] < showing, 1.0, 1e-4), 2)
    assert np.mean(picks < 20) == pytest.approx(share, abs=0.05)
