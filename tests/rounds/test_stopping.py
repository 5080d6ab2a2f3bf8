"""The estimate of Dice, and the advice that rests on it, on simulated counts of pixels."""

import hashlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextslice.dataset.cases import SliceId
from nextslice.methods import parse_settings
from nextslice.rounds.estimate.advice import Adviser
from nextslice.rounds.estimate.caution import Caution
from nextslice.rounds.estimate.checks import Check, CheckLog, ClassCheck, sketch
from nextslice.rounds.estimate.dice_estimate import ClassEstimate, Estimate, Range, estimate_dice
from nextslice.rounds.estimate.pool_sample import PoolSample

LIVER = Adviser(["liver"])


class World:
    """A simulated model on a pool. The arrays have a row for each slice, and a column for each class."""

    def __init__(self, predicted, true, overlap, variance, slices_a_case=1):
        self.predicted, self.true, self.overlap, self.variance = (
            np.array(each, float).reshape(len(each), -1) for each in (predicted, true, overlap, variance)
        )
        self.slices = [SliceId(f"{row // slices_a_case:04d}", row % slices_a_case) for row in range(len(true))]
        self.sample = PoolSample(self.slices, self.predicted, self.variance)
        overlap, total = (
            each.reshape(-1, slices_a_case, each.shape[1]).sum(axis=1)
            for each in (self.overlap, self.predicted + self.true)
        )
        self.dice = np.ma.mean(2 * overlap / np.ma.masked_equal(total, 0), axis=0).data

    def checks(self, rows):
        wrong = self.predicted + self.true - 2 * self.overlap
        counts = np.stack([self.predicted, self.variance, self.true, wrong], axis=2).tolist()
        return [
            Check(at=self.slices[row], learnt_from=8, classes=tuple(ClassCheck(*each) for each in counts[row]))
            for row in rows
        ]

    def estimate(self, rows, learnt_from=12, **options):
        return estimate_dice(
            self.checks(rows),
            self.sample,
            since=1,
            learnt_from=learnt_from,
            answers=32,
            cases=self.sample.cases.max() + 1,
            **options,
        )

    def asked_for(self, count, rng):
        """The most uncertain slices, with one audit in eight."""
        audits = self.sample.audits([0] * self.true.shape[1], count // 8, rng)
        hardest = np.argsort(-self.variance.sum(axis=1))[: count - len(audits)]
        return sorted({*hardest, *map(self.slices.index, audits)})


def lesions(rng, count=300):
    """Frames on which small lesions are found badly, and large ones well."""
    true = np.exp(rng.uniform(3, 9, count))
    dice = np.clip((np.log(true) - 3) / 6 + rng.normal(0, 0.1, count), 0.02, 0.97)
    return World(true, true, dice * true, true * (1 - dice) * rng.uniform(0.05, 0.3, count))


def rounds(curve, *, margin=0.01, since=1):
    """Estimates from {labels: Dice}, or from {labels: each class's Dice}."""

    def about(dice):
        return Range(dice=dice, low=dice - margin, high=dice + margin)

    return [
        Estimate(
            since=since,
            answers=labels,
            checked=labels,
            lacks_cases=0,
            classes=tuple(ClassEstimate(checked=9, is_predicted=True, range=about(d)) for d in np.atleast_1d(dice)),
            range=about(np.mean(dice)),
            noise=margin,
        )
        for labels, dice in curve.items()
    ]


def flat(dice, last=96, **options):
    return rounds(dict.fromkeys(range(24, last + 1, 8), dice), **options)


def test_a_model_that_is_sure_of_itself_and_wrong_gets_the_dice_that_was_measured():
    rng = np.random.default_rng(0)
    true = rng.uniform(100, 300, (400, 5))
    world = World(true, true, true * rng.uniform(0.1, 0.32, true.shape), true * rng.uniform(0.02, 0.06, true.shape), 20)
    found = world.estimate(world.asked_for(16, rng))
    assert [each.range.dice for each in found.classes] == pytest.approx(world.dice, abs=0.08)
    assert found.range.dice == pytest.approx(0.21, abs=0.05)


@pytest.mark.parametrize("haze", [30, 3000, 10**7])
def test_a_young_models_haze_of_doubt_neither_raises_nor_sinks_the_estimate(haze):
    true = np.full(300, 100.0)
    world = World(true, true, 0.6 * true, 0.45 * true)
    found_nothing = haze > 10**4
    young = ClassCheck(0, 2000, 100, 100) if found_nothing else ClassCheck(100, 45 + haze, 100, 80)
    doubt = haze if found_nothing else young.variance / young.predicted
    checks = [Check(at=at, learnt_from=8, classes=(young,), doubt=(doubt,)) for at in world.slices[:24]]
    checks += world.checks(range(24, 36))
    found = estimate_dice(checks, world.sample, since=1, learnt_from=12, answers=32, cases=300)
    assert found.range.dice == pytest.approx(0.6, abs=0.04)


def test_large_structures_do_not_hide_small_ones_although_they_are_the_ones_asked_for():
    errors = []
    for seed in range(5):
        world = lesions(rng := np.random.default_rng(seed))
        rows = world.asked_for(40, rng)
        assert world.overlap.sum() / world.true.sum() > world.dice[0] + 0.25
        assert np.mean(world.overlap[rows] / world.true[rows]) > world.dice[0] + 0.1
        errors.append(world.estimate(rows).range.dice - world.dice[0])
    assert np.abs(errors).max() < 0.15


def test_the_range_holds_the_truth_about_four_times_in_five_and_narrows_with_more_checks():
    held, widths = [], {}
    for seed in range(30):
        world = lesions(rng := np.random.default_rng(seed), 100)
        for count in (16, 64):
            found = world.estimate(rng.choice(100, count, replace=False), learnt_from=8).range
            held.append(found.low <= world.dice[0] <= found.high)
            widths.setdefault(count, []).append(found.high - found.low)
    assert np.mean(held) >= 0.7
    assert np.mean(widths[64]) < np.mean(widths[16]) < 0.25


def test_empty_slices_are_no_evidence_for_a_rare_class():
    true = np.where(np.arange(400) < 8, 500, 0)
    predicted = np.where(np.arange(400) % 20 == 0, 80, 0)
    world = World(predicted, true, np.zeros(400), predicted * 0.1 + 2)
    advice = Adviser(["bleeding"]).advise([world.estimate(range(10, 58))])
    assert advice.estimated_dice is None
    assert advice.message.startswith("No slice with bleeding has been checked yet.")
    assert world.estimate(range(3, 51)).range.dice <= 0.05


def test_a_class_that_is_never_predicted_counts_as_0_and_one_with_no_label_leaves_no_mean():
    ones, adviser = np.ones((60, 1)), Adviser(["liver", "cord"])
    missed = World(ones * [100, 0], ones * [100, 30], ones * [90, 0], ones * [5, 1], 6)
    advice = adviser.advise([missed.estimate(range(0, 60, 3))])
    assert [each.estimated_dice for each in advice.classes] == pytest.approx([0.9, 0], abs=0.01)
    assert advice.estimated_dice == pytest.approx(0.45, abs=0.01)
    assert "never predicts cord" in advice.message

    absent = World(ones * [100, 0], ones * [100, 0], ones * [90, 0], ones * [5, 1], 6)
    advice = adviser.advise([*flat((0.95, 0.95)), absent.estimate(range(0, 60, 3))])
    assert (advice.estimated_dice, advice.stop) == (None, False)
    assert [each.estimated_dice for each in advice.classes] == [pytest.approx(0.9, abs=0.01), None]
    assert advice.message.startswith("No slice with cord has been checked yet.")


def test_a_class_that_four_checks_show_has_no_number():
    true = np.where(np.arange(60) < 4, 100, 0)
    advice = LIVER.advise([World(true, true, 0.9 * true, 0.05 * true).estimate(range(40))])
    assert (advice.estimated_dice, advice.message[:25]) == (None, "Too few slices with liver")


@pytest.mark.parametrize(
    ("conf", "passed_share", "expected"),
    [
        ({}, 1, 0.75),
        ({"strategy": "badge"}, 1, 0.75),
        ({"strategy": "random"}, 1, 0.64),
        ({"strategy": "typiclust"}, 1, 0.64),
        ({"recipe": "deal", "strategy": "entropy"}, 0.8, 0.6),
        ({"recipe": "paper"}, 1, None),
    ],
)
def test_the_estimate_allows_for_what_the_checks_cannot_show(conf, passed_share, expected):
    ones = np.ones(60)
    caution = Caution.of(parse_settings(conf), passed_share)
    advice = LIVER.advise([World(100 * ones, 100 * ones, 75 * ones, 5 * ones).estimate(range(40), caution=caution)])
    assert advice.estimated_dice == advice.classes[0].estimated_dice == (expected and pytest.approx(expected, abs=0.02))
    assert ("Use a test set" in advice.message) == (expected is None)


def test_among_rough_answers_the_estimate_does_not_depend_on_the_strategy():
    assert Caution.of(parse_settings({"strategy": "random"}), is_rough=True) == Caution.of(parse_settings({}))


def test_few_checks_or_those_of_one_case_give_no_number():
    ones = np.ones(200)
    world = World(100 * ones, 100 * ones, 90 * ones, 5 * ones, 40)
    assert "there are 5" in LIVER.advise([world.estimate(range(0, 200, 40))]).message
    assert "Label slices in 2 more" in LIVER.advise([world.estimate(range(40))]).message


@given(st.lists(st.tuples(*[st.integers(0, 10**6)] * 3, st.floats(0, 1)), min_size=12, max_size=20))
def test_any_counts_give_a_range_within_0_and_1(rows):
    predicted, true, variance, share = np.array(rows).T
    true[:5] += 1  # a class gets a number once five checked slices show it
    found = World(predicted, true, share * np.minimum(predicted, true), variance).estimate(range(12)).range
    assert 0 <= found.low <= found.dice <= found.high <= 1


def test_audits_go_to_every_case_alike_and_to_the_class_with_the_fewest_checks():
    predicted = np.zeros((40, 2))
    predicted[[0, 10, 20, 30], 0], predicted[[1, 11, 21, 31], 1] = [10, 100, 1000, 10000], 5
    sample, rng = World(predicted, predicted, predicted, 0 * predicted, 10).sample, np.random.default_rng(0)
    drawn = [sample.audits([9, 0], 1, rng)[0] for _ in range(400)]
    assert np.unique([at.key for at in drawn], return_counts=True)[1] == pytest.approx([100] * 4, abs=30)
    first, second, *empty = np.bincount([at.slice for at in drawn])
    assert second > 5 * first > 0 < sum(empty)


def test_evidence_outlasts_a_few_new_images_but_not_many_nor_a_changed_label():
    keys = [hashlib.sha256(bytes(number)).hexdigest() for number in range(2000)]
    for size in (20, 1000):
        evidence = CheckLog(since=1, pool=sketch(keys[:size]))
        assert [evidence.fits(keys[: round(size * share)]) for share in (0.3, 0.9, 1.1, 2)] == [0, 1, 1, 0]
    first, second, third = lesions(np.random.default_rng(0)).checks(range(3))
    evidence = evidence.updated([first, second, third], outdated=())
    assert evidence.updated([first], outdated={second.at}).checks == (third, first)


def test_a_good_plateau_is_a_place_to_stop_and_a_poor_one_is_not():
    assert LIVER.advise(flat(0.9)).stop
    poor = Adviser(["liver", "cord"]).advise(flat((0.95, 0.55)))
    assert (poor.stop, poor.verdict) == (False, "plateau")
    assert "cord below 0.7" in poor.message
    assert LIVER.advise(flat(0.8, margin=0.08)).verdict == "go on"


def test_validation_that_contradicts_the_estimate_forbids_a_stop():
    advice = LIVER.advise(flat(0.9), validation_dice=0.008)
    assert (advice.stop, advice.verdict) == (False, "contradicted")
    assert "only 0.01" in advice.message
    assert LIVER.advise(flat(0.9), validation_dice=0.88).stop


@pytest.mark.parametrize("target", [None, 0.5])
@pytest.mark.parametrize("start", [1, 300])
def test_a_rising_estimate_is_no_place_to_stop_however_many_labels_came_before(start, target):
    curve = rounds({start + 8: 0.52, start + 16: 0.6, start + 24: 0.68})
    assert Adviser(["liver"], target_dice=target).advise(curve).message == "The estimate is still rising. Go on."


def test_a_target_must_be_reached_by_the_low_end_of_every_class():
    def verdict(target):
        return Adviser(["liver", "cord"], target_dice=target).advise(flat((0.9, 0.65))).verdict

    assert [verdict(target) for target in (0.6, 0.645, 0.8)] == ["stop", "go on", "plateau"]


def test_the_newest_round_is_shown_and_rounds_before_a_fresh_start_do_not_count():
    assert LIVER.advise([*rounds({24: 0.5, 32: 0.6}), *rounds({32: 0.7}), *rounds({24: 0.8})]).estimated_dice == 0.8
    assert "too early" in LIVER.advise([*flat(0.9), *rounds({104: 0.9}, since=13)]).message


@given(st.floats(0.75, 0.98), st.floats(0.1, 4), st.floats(0.5, 1))
def test_a_learning_curve_comes_to_a_stop_and_twice_the_labels_then_gain_little(ceiling, scale, power):
    counts = [*range(24, 400, 8), *range(400, 20_000, 400)]
    estimates = rounds({labels: max(0, ceiling - scale / labels**power) for labels in counts})
    stops = [labels for row, labels in enumerate(counts) if LIVER.advise(estimates[: row + 1]).stop]
    assert stops
    assert scale / stops[0] ** power * (1 - 2**-power) <= 0.02


@pytest.mark.parametrize(("is_taught", "missed"), [(False, 100), (True, 50)])
def test_a_model_that_has_only_become_surer_is_not_taken_at_its_word(is_taught, missed):
    true = np.full(100, 1000.0)
    then, now = (World(0.6 * true, true, 0.6 * true, doubt * true) for doubt in (0.288, 0.018))
    checks = [check.model_copy(update={"doubt": then.sample.doubt}) for check in then.checks(range(20))]
    caution = Caution.of(parse_settings({}), is_taught=is_taught)
    found = estimate_dice(checks, now.sample, since=1, learnt_from=8, answers=32, cases=100, caution=caution).range
    # Its doubt is a sixteenth of what it was, when it missed 400 pixels.
    assert found.dice == pytest.approx(1200 / (1200 + missed), abs=0.01)
