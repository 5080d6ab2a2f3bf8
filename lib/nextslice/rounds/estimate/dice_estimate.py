"""Estimating a model's mean Dice over cases, class by class, from its measured errors.

Each slice in a sample of the pool borrows the false and the missed pixels of a checked slice on which the model
predicted about as much and was about as sure, in proportion to the model's doubt on the two. So the model's opinion
of itself only says how the measured errors spread over the pool, and most checked slices may have been picked for
being hard. The borrowing is repeated with checks and cases weighted at random (a Bayesian bootstrap), for the range.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Self

import numpy as np
import scipy
from numpy.random import Generator
from pydantic import BaseModel

from nextslice.arrays import Floats
from nextslice.rounds.estimate.caution import NO_CAUTION, Caution
from nextslice.rounds.estimate.checks import Check
from nextslice.rounds.estimate.pool_sample import PoolSample

MIN_CHECKS = 12
MIN_CASES = 3
MIN_SHOWING = 5
"""Checked slices whose label shows a class, before that class gets a number."""
LEVEL = 0.8
DRAWS = 200
NEIGHBOURS = 48
"""The checked slices that a slice may borrow from. Their chances fall with the fourth power of their distance."""
ALIKE = 0.5
"""Slices count as equally alike up to about this distance in the logarithms of their size and doubt."""
DRIFT = 0.25
"""How unsure the logarithm of the errors' scale is, if the checked models had half of today's labels."""
HAZE = 0.5
"""More doubt than this is a young network's haze over the whole background. It clears without mending any error."""
UNLEARNT = 200
"""A checked model with so many times today's doubt had not yet found the class, and says nothing of today's."""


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
    noise: float = 0
    """The standard deviation that chance alone gives it. The range also allows for a bias, which rounds share."""
    is_possible: bool = True
    """False for a recipe whose Dice no number of checks can tell."""


def estimate_dice(
    checks: Sequence[Check],
    sample: PoolSample,
    *,
    since: int,
    learnt_from: int,
    answers: int,
    cases: int,
    caution: Caution = NO_CAUTION,
) -> Estimate:
    """Estimate the Dice that the sample's model has on cases like those of the pool.

    Args:
        since: The round in which the checks were begun.
        learnt_from: How many slices the model has trained on.
        answers: In how many answers those came.
        cases: How many the pool has.
    """
    rng, count = np.random.default_rng(0), sample.predicted.shape[1]
    checks = _still_telling(checks, sample.doubt)
    showing = [sum(bool((one := check.classes[k]) and one.true) for check in checks) for k in range(count)]
    lacks_cases = max(0, min(cases, MIN_CASES) - len({check.at.key for check in checks}))
    is_enough = caution.can_estimate and len(checks) >= MIN_CHECKS and not lacks_cases and len(sample.slices) > 0
    known = [k for k in range(count) if is_enough and showing[k] >= MIN_SHOWING]
    ranges, overall, noise = {}, None, 0.0
    if known:
        weights = _weights(checks, rng)
        drift = _drift(checks, weights.mean(axis=0), learnt_from)
        dice = np.stack([_case_dice(checks, weights, drift, sample, k, caution.believed, rng) for k in known])
        case_weights = rng.exponential(size=dice.shape[1:])
        ranges = {
            k: Range.of(caution.lowered(_mean(one, case_weights, axis=1))) for k, one in zip(known, dice, strict=True)
        }
        if len(known) == count:
            by_case = np.where(np.isnan(dice).all(axis=0), np.nan, _mean(dice, np.ones_like(dice), axis=0))
            draws = caution.lowered(_mean(by_case, case_weights, axis=1))
            overall, noise = Range.of(draws), float(np.diff(draws).std() / 2**0.5)  # neighbours share their drift
    classes = tuple(
        ClassEstimate(checked=showing[k], is_predicted=bool(sample.predicted[:, k].any()), range=ranges.get(k))
        for k in range(count)
    )
    return Estimate(
        since=since,
        answers=answers,
        checked=len(checks),
        lacks_cases=lacks_cases,
        classes=classes,
        range=overall,
        noise=noise,
        is_possible=caution.can_estimate,
    )


def _still_telling(checks: Sequence[Check], doubt: Sequence[float]) -> list[Check]:
    kept = []
    for check in checks:
        then = check.doubt or doubt
        classes = tuple(one if then[k] <= UNLEARNT * doubt[k] else None for k, one in enumerate(check.classes))
        if any(classes):
            kept.append(check.model_copy(update={"classes": classes}))
    return kept


def _weights(checks: Sequence[Check], rng: Generator) -> Floats:
    """(DRAWS, checks). A check counts by how much of today's training set its model had.

    The slices of one case that one model was checked on err alike, so they count as one.
    """
    groups = [(check.at.key, check.learnt_from) for check in checks]
    sizes = Counter(groups)
    drawn = {group: rng.exponential(size=DRAWS) * (1 + group[1]) / size for group, size in sizes.items()}
    return np.stack([drawn[group] for group in groups], axis=1)


def _drift(checks: Sequence[Check], weights: Floats, learnt_from: int) -> Floats:
    """A factor on the errors for each draw, in rising order. It spreads with the labels that checked models lacked."""
    lacked = np.average([1 - min(1, (1 + check.learnt_from) / (1 + learnt_from)) for check in checks], weights=weights)
    return np.exp(DRIFT * np.sqrt(2 * lacked) * scipy.special.ndtri((np.arange(DRAWS) + 0.5) / DRAWS))


def _case_dice(
    checks: Sequence[Check], weights: Floats, drift: Floats, sample: PoolSample, k: int, believed: float, rng: Generator
) -> Floats:
    """(DRAWS, cases) for the class in column `k`. NaN where it is in neither the prediction nor the truth."""
    rows = [row for row, check in enumerate(checks) if check.classes[k]]
    predicted, variance, true, wrong = np.array([checks[row].classes[k] for row in rows], float).T
    own_predicted, own_variance, doubt = sample.predicted[:, k], sample.variance[:, k], sample.doubt[k]
    then = np.array([checks[row].doubt[k] if checks[row].doubt else doubt for row in rows])
    clear = then.clip(max=max(HAZE, doubt))
    variance *= clear / then * (doubt / clear) ** (1 - believed)

    distances = scipy.spatial.distance.cdist(
        _traits(own_predicted, own_variance), _traits(predicted, variance), "sqeuclidean"
    )
    nearest = np.argsort(distances, axis=1, kind="stable")[:, :NEIGHBOURS]
    closeness = (np.take_along_axis(distances, nearest, axis=1) + ALIKE**2) ** -2
    chances = (weights[:, rows][:, nearest] * closeness).cumsum(axis=2)
    places = (chances < rng.random((DRAWS, len(nearest), 1)) * chances[..., -1:]).sum(axis=2)
    lender = nearest[np.arange(len(nearest)), places]

    scale = drift[:, None] * (own_variance + 1) / (variance + 1)[lender]
    false = ((wrong + predicted - true) / 2).clip(0, wrong)
    # However sure the model is, no prediction is taken to be more precise than the best that was checked.
    least = (false[predicted > 0] / predicted[predicted > 0]).min(initial=1) * own_predicted
    missed, false = scale * (wrong - false)[lender], (scale * false[lender]).clip(least, own_predicted)
    in_case = (sample.cases[:, None] == np.arange(sample.cases.max() + 1)).astype(float)
    doubled_overlap = 2 * (own_predicted - false) @ in_case
    with np.errstate(invalid="ignore"):
        return doubled_overlap / (doubled_overlap + (false + missed) @ in_case)


def _traits(predicted: Floats, variance: Floats) -> Floats:
    """The logarithms of how many pixels a model has in mind, and of the share of them that it doubts."""
    size = predicted + variance + 1
    return np.log(np.stack([size, (variance + 1) / size], axis=1))


def _mean(values: Floats, weights: Floats, *, axis: int) -> Floats:
    """A weighted mean that leaves NaN out, and is 0 if nothing is left."""
    weights = weights * ~np.isnan(values)
    return (np.nan_to_num(values) * weights).sum(axis=axis) / weights.sum(axis=axis).clip(min=1e-12)
