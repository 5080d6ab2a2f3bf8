import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextslice.api import select

RNG = np.random.default_rng(0)
P, FEATURES, IMAGES = RNG.random((30, 8, 8)), RNG.random((30, 5, 2, 2)), RNG.integers(0, 999, (30, 20, 20))


@given(
    count=st.integers(0, 35),
    labelled=st.sets(st.integers(0, 29)),
    names=st.sets(st.sampled_from(["probabilities", "features", "images"]), min_size=1),
)
def test_any_arrays_give_distinct_unlabelled_repeatable_picks(count, labelled, names):
    arrays = {name: {"probabilities": P, "features": FEATURES, "images": IMAGES}[name] for name in names}
    picks = select(count, labelled=labelled, **arrays)
    assert len({pick.index for pick in picks} - labelled) == len(picks) == min(count, 30 - len(labelled))
    assert picks == select(count, labelled=labelled, **arrays)


def test_a_sigmoid_and_its_softmax_both_give_the_least_sure_first():
    p = np.linspace(0, 0.5, 9)[:, None, None] * np.ones((9, 4, 4))
    for probabilities in (p, p[:, None], np.stack([1 - p, p], axis=1)):
        assert [pick.index for pick in select(3, probabilities=probabilities, labelled=[7])] == [8, 6, 5]


def test_the_default_spreads_a_batch_over_kinds_of_doubt_that_no_label_covers():
    kinds = np.repeat(np.arange(4), 10)
    p = np.array([0.5, 0.45, 0.4, 0.001])[kinds, None, None] * np.ones((40, 4, 4))
    arrays = {"probabilities": p, "features": np.eye(4)[kinds] + RNG.normal(0, 0.01, (40, 4))}
    assert sorted(kinds[pick.index] for pick in select(3, **arrays)) == [0, 1, 2]
    assert sorted(kinds[pick.index] for pick in select(2, labelled=[0], **arrays)) == [1, 2]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "Give probabilities"),
        ({"probabilities": 5 * P}, "Are they logits"),
        ({"probabilities": np.stack([P, 1 - P], axis=-1)}, "second axis"),
        ({"probabilities": P[0]}, r"shape \(8, 8\)"),
        ({"probabilities": P, "features": FEATURES[1:]}, "30 rows but features has 29"),
        ({"features": FEATURES * np.nan}, "NaN"),
        ({"probabilities": P, "labelled": P[:, 0, 0] > 0.5}, "flatnonzero"),
        ({"probabilities": P, "labelled": [-1]}, "0 to 29"),
        ({"probabilities": P, "strategy": "entropy-umap"}, "needs features"),
        ({"probabilities": P, "strategy": "badge"}, "Choose from entropy-cover"),
    ],
)
def test_what_cannot_be_used_is_named(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        select(2, **arguments)


def test_the_documented_example_runs(capsys):
    exec(re.search(r"(?s)```python\n(.*?)```", (Path(__file__).parents[1] / "docs/python.md").read_text())[1])
    assert len(capsys.readouterr().out.splitlines()) == 8
