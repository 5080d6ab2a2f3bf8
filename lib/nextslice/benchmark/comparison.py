"""Comparing strategies over seeds. The seed is the unit: folds are averaged within it, and pairs share it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import integrate, stats

from nextslice.arrays import Floats
from nextslice.benchmark.protocol import FOREGROUND_RANDOM
from nextslice.errors import UserError

ALPHA = 0.05
ENOUGH_SEEDS = 4


@dataclass(frozen=True)
class MeanOverSeeds:
    """A mean over seeds, and half the width of its 95% t interval: NaN for one seed."""

    mean: float
    margin: float

    @classmethod
    def of(cls, values: Floats) -> Self:
        if len(values) < 2:
            return cls(float(np.mean(values)), math.nan)
        return cls(float(np.mean(values)), float(stats.t.ppf(1 - ALPHA / 2, len(values) - 1) * stats.sem(values)))


@dataclass(frozen=True)
class Curve:
    """One strategy's held-out Dice against the slices labelled."""

    slices: Floats
    dice: Floats
    """(seeds, points). NaN where there was no model to measure."""
    final: pd.Series
    """The mean of each column of the results in the last round."""
    means: pd.DataFrame
    """The same for every round, also those that this strategy ran beyond the others' budget."""

    @property
    def final_dice(self) -> Floats:
        return self.dice[:, -1]

    @property
    def aubc(self) -> Floats:
        """For each seed, the area under its curve with the budget scaled to 0..1."""
        return _area(self.slices, self.dice)

    def needed_for(self, dice: float, column: str = "labelled_slices") -> float | None:
        """Return `column`, interpolated where the mean curve first reaches `dice`; None if it never does."""
        mean = self.means["dice"].to_numpy()
        if not (mean >= dice - 1e-12).any():
            return None
        after = int((mean >= dice - 1e-12).argmax())
        before = max(0, after - 1)
        return float(np.interp(dice, mean[[before, after]], self.means[column].to_numpy()[[before, after]]))


@dataclass(frozen=True)
class Lead:
    """How far one strategy's AUBC is above the baseline's."""

    estimate: MeanOverSeeds
    p: float
    """From a two-sided paired t-test, with Holm's correction over all strategies."""

    @property
    def is_real(self) -> bool:
        return self.p < ALPHA

    @property
    def is_better(self) -> bool:
        return self.is_real and self.estimate.mean > 0


@dataclass(frozen=True)
class Comparison:
    """The curves of all strategies, over the seeds that all have finished."""

    curves: dict[str, Curve]
    """The largest mean lead over the baseline first."""
    seeds: list[int]
    left_out_runs: int
    baseline: str

    @classmethod
    def of(cls, results: pd.DataFrame) -> Self:
        """Build the curves from `results.csv`. A seed counts only if every strategy has finished every fold of it."""
        runs = results[["strategy", "seed", "fold"]].drop_duplicates()
        counts = runs.groupby("seed").size()
        seeds = sorted(counts.index[counts == runs["strategy"].nunique() * runs["fold"].nunique()].tolist())
        if not seeds:
            raise UserError("No seed has finished for every strategy yet.")
        by_seed = results[results["seed"].isin(seeds)].groupby(["strategy", "seed", "round"]).mean(numeric_only=True)
        curves, last = {}, results.groupby("strategy")["round"].max().min()
        for name in runs["strategy"].unique():
            rows = by_seed.loc[name]
            means = rows.groupby("round").mean()
            slices, dice = means.loc[:last, "labelled_slices"], rows["dice"].unstack().loc[:, :last]
            curves[name] = Curve(slices.to_numpy(), dice.to_numpy(), means.loc[last], means)
        baseline = next(name for name in ("random", FOREGROUND_RANDOM, *sorted(curves)) if name in curves)
        ranked = dict(sorted(curves.items(), key=lambda item: -_gap(item[1], curves[baseline]).mean()))
        return cls(ranked, seeds, int((~runs["seed"].isin(seeds)).sum()), baseline)

    def gap(self, first: str, second: str) -> Floats:
        """Return, for each seed, one strategy's AUBC minus another's, over the rounds in which both were measured."""
        return _gap(self.curves[first], self.curves[second])

    def leads(self) -> dict[str, Lead]:
        gaps = {name: self.gap(name, self.baseline) for name in self.curves if name != self.baseline}
        corrected = holm([paired_p(gap) for gap in gaps.values()])
        return {name: Lead(MeanOverSeeds.of(gap), p) for (name, gap), p in zip(gaps.items(), corrected, strict=True)}

    def wins(self, winner: str, loser: str) -> int:
        """Count the seeds in which one's AUBC is above the other's."""
        return int(np.sum(self.gap(winner, loser) > 0))


def _gap(first: Curve, second: Curve) -> Floats:
    unmeasured = np.isnan(first.dice + second.dice)
    ours, theirs = (_area(curve.slices, np.where(unmeasured, np.nan, curve.dice)) for curve in (first, second))
    return ours - theirs


def _area(slices: Floats, dice: Floats) -> Floats:
    """Return each seed's mean Dice along the budget, over the points that every seed has."""
    measured = ~np.isnan(dice).any(axis=0)
    slices, dice = slices[measured], dice[:, measured]
    if len(slices) < 2:
        return dice[:, 0] if len(slices) else np.full(len(dice), np.nan)
    return integrate.trapezoid(dice, slices) / np.ptp(slices)


def paired_p(gaps: Floats) -> float:
    """Return the p-value of a two-sided paired t-test; 1 if the gaps have no spread to judge chance by."""
    if len(gaps) < 2 or np.ptp(gaps) < 1e-12:
        return 1.0
    return float(stats.ttest_1samp(gaps, 0).pvalue)


def holm(p_values: Sequence[float]) -> list[float]:
    """Correct p-values for being many, by Holm's method."""
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1).tolist()
