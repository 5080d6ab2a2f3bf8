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
COLUMNS = ("strategy", "seed", "fold", "round", "labelled_slices", "dice")


@dataclass(frozen=True)
class Estimate:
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
    slices: Floats
    dice: Floats
    """(seeds, points)."""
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
        return integrate.trapezoid(self.dice, self.slices) / np.ptp(self.slices)

    def needed_for(self, dice: float, column: str = "labelled_slices") -> float | None:
        """What is spent where the mean curve first gets there, interpolated; None if it never does."""
        mean = self.means["dice"].to_numpy()
        if not (mean >= dice - 1e-12).any():
            return None
        after = int((mean >= dice - 1e-12).argmax())
        before = max(0, after - 1)
        return float(np.interp(dice, mean[[before, after]], self.means[column].to_numpy()[[before, after]]))


@dataclass(frozen=True)
class Lead:
    """One strategy's AUBC less the baseline's."""

    estimate: Estimate
    p: float
    """From a two-sided paired t-test, with Holm's correction over all strategies."""

    @property
    def is_real(self) -> bool:
        return self.p < ALPHA


@dataclass(frozen=True)
class Comparison:
    curves: dict[str, Curve]
    """Highest mean AUBC first."""
    seeds: list[int]
    left_out_runs: int
    baseline: str

    @classmethod
    def of(cls, results: pd.DataFrame) -> Self:
        """Only seeds for which every strategy has finished every fold count, so that all pairs are complete."""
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
        ranked = dict(sorted(curves.items(), key=lambda item: -item[1].aubc.mean()))
        return cls(ranked, seeds, int((~runs["seed"].isin(seeds)).sum()), baseline)

    def leads(self) -> dict[str, Lead]:
        gaps = {name: curve.aubc - self.curves[self.baseline].aubc for name, curve in self.curves.items()}
        del gaps[self.baseline]
        corrected = holm([paired_p(gap) for gap in gaps.values()])
        return {name: Lead(Estimate.of(gap), p) for (name, gap), p in zip(gaps.items(), corrected, strict=True)}

    def wins(self, winner: str, loser: str) -> int:
        """The seeds in which one's AUBC is above the other's."""
        return int(np.sum(self.curves[winner].aubc > self.curves[loser].aubc))


def paired_p(gaps: Floats) -> float:
    """Two-sided. One seed, or seeds that all give the very same gap, say nothing about chance."""
    if len(gaps) < 2 or np.ptp(gaps) < 1e-12:
        return 1.0
    return float(stats.ttest_1samp(gaps, 0).pvalue)


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1).tolist()
