import math
from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.ndimage import binary_erosion
from scipy.spatial.distance import cdist

from nextslice.benchmark.evaluation import Evaluation
from nextslice.offline.evaluation.metrics import NAMES, compare


def square(start, stop, *pixels):
    mask = np.zeros((14, 14), bool)
    mask[start:stop, start:stop] = True
    for pixel in pixels:
        mask[pixel] = True
    return mask


@pytest.mark.parametrize("as_volume", [False, True])
@pytest.mark.parametrize(
    ("true", "predicted", "expected"),
    [
        (square(5, 9), square(6, 8), (0.4, 1, 0.25, 0.4, 1.103553, 1.069036, 1.414214)),
        (square(9, 12, (1, 1)), square(9, 12), (0.947368, 1, 0.9, 0.947368, 0.665512, 0.628539, 6.788225)),
    ],
)
def test_the_known_values_of_metrics_reloaded(true, predicted, expected, as_volume):
    arguments = (predicted[..., None], true[..., None], (1, 1, 5)) if as_volume else (predicted, true, (1, 1))
    assert astuple(compare(*arguments)) == pytest.approx(expected, abs=1e-5)


masks = arrays(bool, (5, 4, 6)).filter(np.any)


@given(masks, masks, st.tuples(*[st.floats(0.5, 5)] * 3))
def test_distances_follow_their_definition_in_millimetres(predicted, true, spacing):
    apart = cdist(*(np.argwhere(mask & ~binary_erosion(mask)) * spacing for mask in (predicted, true)))
    a, b = apart.min(axis=1), apart.min(axis=0)
    expected = np.mean([*a, *b]), (a.mean() + b.mean()) / 2, max(np.percentile(a, 95), np.percentile(b, 95))
    assert astuple(compare(predicted, true, spacing))[4:] == pytest.approx(expected, abs=1e-4)


def test_misses_and_false_alarms_score_0_and_have_no_distance():
    for pair in ((square(0, 0), square(2, 5)), (square(2, 5), square(0, 0))):
        metrics = compare(*pair, (1, 1))
        assert metrics.dice == 0
        assert math.isnan(metrics.hd95)


def test_a_miss_is_counted_and_each_case_weighs_the_same():
    def row(case, dice, hd95):
        return dict.fromkeys(NAMES, dice) | {"case": case, "hd95": hd95, "missed": dice == 0, "false_alarm": False}

    slices = [{"dice": 1, "foreground": False}, {"dice": 0.5, "foreground": True}]
    summary = Evaluation([row("a", 0, math.nan), row("a", 0.8, 2), row("b", 1, 4)], slices).summary()
    assert (summary["dice"], summary["hd95"], summary["misses"]) == (pytest.approx(0.7), 3, 1)
    assert (summary["slice_dice"], summary["slice_dice_foreground"]) == (0.75, 0.5)
