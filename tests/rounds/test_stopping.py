"""The estimate of Dice, and the advice that rests on it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextslice.evaluation.advice import Advice
from nextslice.evaluation.dice_estimate import calibrated, expected_dice
from nextslice.training.counts import SegmentationCounts


def advice(curve, batch_size=8):
    return Advice.of(curve, batch_size)


def rising(last):
    return {n: 0.9 - 2 / n for n in range(8, last + 1, 8)}


def test_the_estimate_allows_for_hard_picks_and_for_an_overconfident_model():
    rng = np.random.default_rng(0)
    p = np.where(rng.random((400, 2000)) < rng.random((400, 1)) ** 3 * 0.6, 0.95, np.arange(2000) < 300)
    p = np.where((p == 0.95) & (rng.random(p.shape) < 0.5), 0.05, p)
    predicted = p > 0.5
    true = predicted ^ (rng.random(p.shape) < 4 * p * (1 - p))
    maps = (predicted & true, predicted, true, predicted ^ true, p * (1 - p))
    pool = SegmentationCounts(*(one.sum(axis=1, keepdims=True) for one in maps))
    hardest = SegmentationCounts(*(column[np.argsort(pool.variance[:, 0])[-8:]] for column in pool))
    assert hardest.dice < pool.dice - 0.05
    estimate = expected_dice(calibrated(None, hardest), p.sum(axis=1, keepdims=True), pool.variance)
    assert estimate == pytest.approx(pool.dice, abs=0.01)
    assert (
        expected_dice(
            calibrated(None, SegmentationCounts(*(column[:3] for column in pool))), pool.predicted, pool.variance
        )
        is None
    )


def test_the_gain_follows_the_curve_and_the_advice_is_to_stop_once_it_is_small():
    assert advice(rising(40)).expected_gain == pytest.approx(2 / 40 - 2 / 48, rel=0.05)
    assert [advice(rising(last)).stop for last in (40, 104, 136)] == [False, False, True]
    assert advice(rising(104), batch_size=1).stop is False


def test_too_few_rounds_give_no_gain():
    assert advice({}) == Advice()
    assert (advice(rising(16)).estimated_dice, advice(rising(16)).expected_gain) == (0.775, None)


@given(st.lists(st.floats(0, 0.9), min_size=3, max_size=5))
def test_no_noise_ends_a_young_study(estimates):
    found = advice({16 + 8 * n: dice for n, dice in enumerate(estimates)})
    assert found.stop is False
    assert 0 < found.expected_gain <= 1 - estimates[-1]


def test_a_model_that_stays_poor_is_no_reason_to_stop():
    assert "still poor" in advice(dict.fromkeys(range(800, 900, 8), 0.2)).message
