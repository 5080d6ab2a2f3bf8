"""Estimating a model's mean Dice over cases, class by class, from its measured errors.

Each slice in a sample of the pool borrows the errors of a checked slice on which the model predicted about as much,
and was about as sure. So the model's opinion of itself only decides which measured errors apply where, and it does
no harm that most checked slices were picked for being hard. The borrowing is repeated with the checks and the cases
weighted at random (a Bayesian bootstrap), which gives the range.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.random import Generator
from pydantic import BaseModel

from nextslice.arrays import Floats
from nextslice.evaluation.checks import Check
from nextslice.evaluation.pool_sample import PoolSample

MIN_CHECKS = 12
MIN_CASES = 3
MIN_SHOWING = 2
"""Checked slices whose label shows a class, before that class gets a number."""
LEVEL = 0.8
DRAWS = 200
NEIGHBOURS = 4
"""A checked slice's chance to lend its errors falls by a factor of e with every so many that are more alike."""
SIZE_WEIGHT = 0.5
"""Sizes are areas, so this compares their widths."""


class Range(BaseModel, frozen=True):
    """An estimate of Dice, with its 80% range."""

    dice: float
    low: float
    high: float

    @classmethod
    def of(cls, draws: Floats) -> Self:
        low, high = np.quantile(draws, [(1 - LEVEL) / 2, (1 + LEVEL) / 2]).tolist()
        dice = float(draws.mean())
        return cls(dice=dice, low=min(low, dice), high=max(high, dice))


class ClassEstimate(BaseModel, frozen=True):
    """What is known of one class."""

    checked: int
    """How many checked slices show it."""
    is_predicted: bool
    """Whether the model finds it anywhere in the sample of the pool."""
    range: Range | None = None


class Estimate(BaseModel, frozen=True):
    """A round's estimate. It has a range only if every class has."""

    since: int
    """The round in which its evidence was begun. Estimates compare only if they share that."""
    answers: int
    """How many answers the model learnt from. A volume that came in one piece counts once."""
    checked: int
    lacks_cases: int
    """How many more cases the checks must come from."""
    classes: tuple[ClassEstimate, ...]
    range: Range | None = None


def estimate_dice(checks: Sequence[Check], sample: PoolSample, *, since: int, answers: int, cases: int) -> Estimate:
    """Estimate the Dice that the sample's model has on cases like those of the pool, of which there are `cases`."""
    rng, count = np.random.default_rng(0), sample.predicted.shape[1]
    showing = [sum(bool((one := check.classes[k]) and one.true) for check in checks) for k in range(count)]
    lacks_cases = max(0, min(cases, MIN_CASES) - len({check.at.key for check in checks}))
    is_enough = len(checks) >= MIN_CHECKS and not lacks_cases and len(sample.slices) > 0
    known = [k for k in range(count) if is_enough and showing[k] >= MIN_SHOWING]
    ranges, overall = {}, None
    if known:
        weights = _weights(checks, rng)
        dice = np.stack([_case_dice(checks, weights, sample, k, rng) for k in known])
        case_weights = rng.exponential(size=dice.shape[1:])
        ranges = {k: Range.of(_mean(one, case_weights, axis=1)) for k, one in zip(known, dice, strict=True)}
        if len(known) == count:
            by_case = np.where(np.isnan(dice).all(axis=0), np.nan, _mean(dice, np.ones_like(dice), axis=0))
            overall = Range.of(_mean(by_case, case_weights, axis=1))
    classes = tuple(
        ClassEstimate(checked=showing[k], is_predicted=bool(sample.predicted[:, k].any()), range=ranges.get(k))
        for k in range(count)
    )
    return Estimate(
        since=since, answers=answers, checked=len(checks), lacks_cases=lacks_cases, classes=classes, range=overall
    )


def _weights(checks: Sequence[Check], rng: Generator) -> Floats:
    """(DRAWS, checks). A check counts by how much of today's training set its model had.

    The slices of one case that one model was checked on err alike, so they count as one.
    """
    groups = [(check.at.key, check.learnt_from) for check in checks]
    sizes = Counter(groups)
    drawn = {group: rng.exponential(size=DRAWS) * (1 + group[1]) / size for group, size in sizes.items()}
    return np.stack([drawn[group] for group in groups], axis=1)


def _case_dice(checks: Sequence[Check], weights: Floats, sample: PoolSample, k: int, rng: Generator) -> Floats:
    """(DRAWS, cases) for the class in column `k`. NaN where it is in neither the prediction nor the truth."""
    rows = [row for row, check in enumerate(checks) if check.classes[k]]
    predicted, variance, true, wrong = np.array([checks[row].classes[k] for row in rows]).T
    own_predicted = sample.predicted[:, k]
    (size, doubt), (own_size, own_doubt) = _traits(predicted, variance), _traits(own_predicted, sample.variance[:, k])

    distances = np.log(own_doubt[:, None] / doubt) ** 2 + (SIZE_WEIGHT * np.log(own_size[:, None] / size)) ** 2
    nearest = np.argsort(distances, axis=1, kind="stable")[:, : 3 * NEIGHBOURS]
    chances = (weights[:, rows][:, nearest] * np.exp(-np.arange(nearest.shape[1]) / NEIGHBOURS)).cumsum(axis=2)
    places = (chances < rng.random((DRAWS, len(nearest), 1)) * chances[..., -1:]).sum(axis=2)
    lender = nearest[np.arange(len(nearest)), places]

    total = predicted + true
    error = np.divide(wrong, total, out=np.ones_like(total), where=total > 0).clip(0, 1)[lender]
    odds = error * own_doubt / doubt[lender]
    error = np.where(own_predicted > 0, odds / (odds + 1 - error), 1)
    totals = np.maximum(total[lender] * own_size / size[lender], own_predicted)

    in_case = sample.cases[:, None] == np.arange(sample.cases.max() + 1)
    with np.errstate(invalid="ignore"):
        return 1 - ((error * totals) @ in_case) / (totals @ in_case)


def _traits(predicted: Floats, variance: Floats) -> tuple[Floats, Floats]:
    """How many pixels a model has in mind, and the share of them that it doubts. One is added to have no zero."""
    size = predicted + variance + 1
    return size, (variance + 1) / size


def _mean(values: Floats, weights: Floats, *, axis: int) -> Floats:
    """A weighted mean that leaves NaN out, and is 0 if nothing is left."""
    weights = weights * ~np.isnan(values)
    return (np.nan_to_num(values) * weights).sum(axis=axis) / weights.sum(axis=axis).clip(min=1e-12)
