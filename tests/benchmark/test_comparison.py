import numpy as np
import pandas as pd
import pytest
from scipy import stats

from nextslice.benchmark.ceiling import has_levelled
from nextslice.benchmark.comparison import Comparison, MeanOverSeeds, holm
from nextslice.benchmark.conclusions import conclusions
from nextslice.benchmark.standard.estimate_error import estimate_error
from nextslice.benchmark.standard.foreground_random import foreground_random
from nextslice.benchmark.standard.paper_table import paper_table
from nextslice.offline.evaluation.metrics import NAMES


def results(**leads):
    """Random rises 0.5, 0.7, 0.8 at 10, 20, 40 slices, on a level that differs by seed. Others add a lead a seed."""
    return pd.DataFrame(
        {"strategy": name, "seed": seed, "fold": 0, "round": number, "labelled_slices": slices}
        | {"dice": dice + lead + (0.05, -0.05)[seed % 2]}
        for name, by_seed in {"random": [0] * 4, **leads}.items()
        for seed, lead in enumerate(by_seed)
        for number, (slices, dice) in enumerate([(10, 0.5), (20, 0.7), (40, 0.8)])
    )


def test_area_and_crossings_by_hand():
    curve = Comparison.of(results()).curves["random"]
    assert curve.aubc.mean() == pytest.approx(0.6 / 3 + 0.75 * 2 / 3)
    assert [curve.needed_for(dice) for dice in (0.1, 0.6, 0.75, 0.8)] == pytest.approx([10, 15, 30, 40])
    assert curve.needed_for(0.81) is None


def test_randoms_further_rounds_count_for_its_crossings_and_not_for_its_area():
    table = results(other=[0.1] * 4)
    further = table.query("strategy == 'random' and round == 2").assign(round=3, labelled_slices=80, dice=0.9)
    curve = Comparison.of(pd.concat([table, further])).curves["random"]
    assert curve.aubc.tolist() == Comparison.of(table).curves["random"].aubc.tolist()
    assert (curve.needed_for(0.85), curve.final_dice.mean()) == pytest.approx((60, 0.8))


def test_the_estimate_and_the_advice_are_judged_by_hand():
    table = results().query("seed == 0")  # Dice 0.55, 0.75, 0.85
    table = table.assign(estimated_dice=[np.nan, 0.78, 0.84], expected_gain=[np.nan, 0.06, 0], stop=[False, True, True])
    table = table.assign(low=[np.nan, 0.76, 0.8], high=[np.nan, 0.82, 0.9], labelled_slices=[10, 20, 40])
    errors = {"rounds": 2, "error": 0.02, "bias": 0.01, "too_high": 0.03, "held": 0.5, "width": 0.08, "first_at": 20}
    advice = {"expected": 0.06, "gained": 0.1, "stops": 1, "stop_at": 20, "doubled": 1, "forgone": 0.1}
    assert estimate_error(table).loc["random"].to_dict() == pytest.approx(errors | advice)
    assert estimate_error(table.assign(labelled_slices=[10, 20, 39])).loc["random", "doubled"] == 0
    assert estimate_error(table.assign(stop=False)).loc["random", "stops"] == 0
    assert estimate_error(table.assign(estimated_dice=np.nan)).empty


def test_interval_and_correction_by_hand():
    assert MeanOverSeeds.of(np.array([1, 2, 3, 4])).margin == pytest.approx(3.182446 * 1.290994 / 2)
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


def test_pairing_finds_a_small_steady_lead_and_not_a_large_erratic_one():
    table = results(steady=[0.02, 0.021, 0.019, 0.02], erratic=[0.2, -0.1, 0.1, 0], poor=[-0.02, -0.021, -0.019, -0.02])
    comparison = Comparison.of(table)
    lines = conclusions(comparison)
    assert lines[0].startswith("steady beats random")
    assert "2.0 points" in lines[1]
    assert "poor is worse than random." in lines
    assert (comparison.wins("erratic", "random"), comparison.wins("random", "erratic")) == (2, 1)


def test_with_no_true_difference_a_winner_is_rarely_declared():
    rng = np.random.default_rng(0)
    tables = (results(**{f"s{n}": rng.normal(0, 0.02, 4) for n in range(8)}) for _ in range(60))
    assert sum(not conclusions(Comparison.of(table))[0].startswith("Nothing beats random") for table in tables) <= 4


def test_unfinished_seeds_are_left_out_and_few_seeds_are_called_few():
    lines = " ".join(conclusions(Comparison.of(results(quick=[0.1]))))
    assert "Nothing beats random" in lines
    assert "With 1 seed(s)" in lines
    assert "3 run(s) are left out" in lines


@pytest.mark.parametrize("others", [{}, {"erratic": [0.2, -0.1, 0.1, 0]}])
def test_a_strategy_that_reads_the_ground_truth_is_never_the_winner(others):
    table = results(**others, peeking=[0.1, 0.101, 0.099, 0.1])
    lines = conclusions(Comparison.of(table), read_ground_truth=["peeking"])
    assert "that an annotator can use" in lines[0]
    [line] = [line for line in lines if "peeking" in line]
    assert line.startswith("peeking reads the ground truth")
    assert "10.0 points" in line


@pytest.mark.parametrize("rounds", [1, 2])
def test_a_lead_is_taken_only_where_both_strategies_were_measured(rounds):
    table = results(late=[0.01, 0.02, 0.03, 0.02], early=[0.01] * 4).query(f"round <= {rounds}").copy()
    table.loc[(table["strategy"] == "late") & (table["round"] == 0), "dice"] = np.nan
    comparison = Comparison.of(table)
    assert comparison.gap("late", "random") == pytest.approx([0.01, 0.02, 0.03, 0.02])
    assert list(comparison.curves) == ["late", "early", "random"]


def test_folds_are_averaged_within_a_seed_not_counted_as_seeds():
    first = results(a=[0.01, 0.03, 0.02, 0])
    both = Comparison.of(pd.concat([first, first.assign(fold=1)]))
    assert both.leads()["a"] == Comparison.of(first).leads()["a"]


def test_the_papers_tests_point_the_way_that_is_better():
    rng = np.random.default_rng(0)
    theirs = rng.random(30)
    ours = theirs + rng.normal(0.05, 0.1, 30)
    rows = [
        {"strategy": name, "case": "a", "slice": index, **dict.fromkeys(NAMES, value)}
        for name, values in {"random": theirs, "ours": ours}.items()
        for index, value in enumerate(values)
    ]
    cells = paper_table(pd.DataFrame(rows).sample(frac=1, random_state=0), "random")["ours"]
    assert cells["dice"].p == pytest.approx(stats.ttest_rel(ours, theirs, alternative="greater").pvalue)
    assert cells["volumetric_similarity"].p == pytest.approx(stats.wilcoxon(ours, theirs, alternative="greater").pvalue)
    assert cells["volumetric_similarity"].value == np.median(ours)
    assert cells["hd95"].p > 0.5


def test_foreground_random_gives_two_thirds_to_classes_drawn_evenly():
    slices = {index: frozenset({1} if index < 90 else {2} if index < 100 else ()) for index in range(1000)}
    picks = np.array([foreground_random(slices, count=3, rng=np.random.default_rng(seed)) for seed in range(200)])
    assert (picks[:, :2] < 100).all()
    assert np.mean(picks[:, :2] >= 90) == pytest.approx(0.5, abs=0.1)
    assert np.mean(picks[:, 2] < 100) == pytest.approx(0.1, abs=0.07)


@pytest.mark.parametrize(
    ("curve", "level"),
    [([0.5, 0.5], False), ([0, 0, 0], False), ([0.5, 0.5, 0.6], False), ([0.5, 0.8, 0.7, 0.802], True)],
)
def test_the_ceiling_goes_on_while_it_gains(curve, level):
    assert has_levelled(curve) == level
