"""Whether the study's model has become better than the proposals, class by class.

Both are compared with people's labels, on the slices that the Dice estimate rests on: those that a model was checked
on before it had learnt them. So the verdict belongs to a round, and needs nothing stored.
"""

import threading
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from cachetools import LRUCache, cached
from scipy import stats

from nextslice.labels.labels import LabelView
from nextslice.labels.masks.proposed import proposed_stack
from nextslice.rounds.estimate.checks import Check
from nextslice.rounds.estimate.dice_estimate import MIN_CASES, MIN_CHECKS
from nextslice.rounds.records import Round

NEWEST_CHECKS = 48
"""Older ones were made of much weaker models."""
CONFIDENCE = 0.9
MARGIN = 0.01
"""The model is checked on its own grid, which may be coarser and flatter it by about this much."""


@dataclass(frozen=True)
class Contest:
    """The model against the proposals, on the checked slices where either of them or the label has one class."""

    slices: int
    model_dice: float
    proposal_dice: float
    """Both are means over cases."""
    model_has_won: bool


@dataclass(frozen=True)
class _Result:
    """Of one class on one slice: the wrong pixels, and those of the mask and the label together."""

    key: str
    model: tuple[float, float]
    proposal: tuple[float, float]


def with_takeover(labels: LabelView, record: Round | None) -> LabelView:
    """Return a view in which a round's model stands in for the proposals of the classes where it is better."""
    won = frozenset(number for number, each in contests(labels, record).items() if each.model_has_won)
    return replace(labels, taken_over=won)


def contests(labels: LabelView, record: Round | None) -> dict[int, Contest]:
    """Compare a round's model with the proposals, by class number. The round's classes must be in today's order."""
    if not (record and labels.proposals.by_key and record.class_edition == labels.classes.edition):
        return {}
    return _contests(labels, record)


@cached(
    LRUCache(4),
    key=lambda labels, record: (record.finished, labels.proposals.edition, labels.classes.revision),
    condition=threading.Condition(),
)
def _contests(labels: LabelView, record: Round) -> dict[int, Contest]:
    results: dict[int, list[_Result]] = defaultdict(list)
    for check in reversed(record.assessment.evidence.checks if record.assessment else ()):
        for number, result in _results(labels, check):
            results[number].append(result)
    return {number: _contest(found[:NEWEST_CHECKS]) for number, found in sorted(results.items())}


def _results(labels: LabelView, check: Check) -> Iterator[tuple[int, _Result]]:
    key, index = check.at
    proposal = labels.proposals.by_key.get(key)
    if not (proposal and index in proposal.slices and labels.index.is_confirmed(check.at)):
        return
    if not labels.index.supervision(check.at).can_test:
        return
    numbers = labels.proposals.numbers(proposal, labels.classes)
    label, coverage = labels.taught(check.at)
    [plane] = proposed_stack(labels, proposal, numbers, range(index, index + 1))
    for number, model in enumerate(check.classes, 1):
        if model is None or number not in numbers:
            continue
        known = coverage.flags(number)
        true = label[known] == number
        proposed = plane[known] == number
        size = int(true.sum() + proposed.sum())
        if size or model.predicted:
            wrong = int((true != proposed).sum())
            yield number, _Result(key, (model.wrong, model.predicted + model.true), (wrong, size))


def _contest(results: list[_Result]) -> Contest:
    """A case's slices err alike, so each case is one pair in a t-test."""
    by_case = defaultdict(list)
    for result in results:
        by_case[result.key].append((result.model, result.proposal))
    wrong, size = np.array([np.sum(pairs, axis=0) for pairs in by_case.values()], float).T
    model, proposal = (1 - wrong / np.maximum(size, 1)).clip(0, 1)
    has_won = False
    if len(results) >= MIN_CHECKS and len(by_case) >= MIN_CASES:
        gains = model - proposal
        least_gain = gains.mean() - stats.t.ppf(CONFIDENCE, len(gains) - 1) * stats.sem(gains)
        has_won = bool(least_gain > MARGIN)
    return Contest(len(results), float(model.mean()), float(proposal.mean()), has_won)
