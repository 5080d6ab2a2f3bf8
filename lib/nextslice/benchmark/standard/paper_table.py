"""The Entropy-UMAP paper's table: one run's test slices, each strategy against random, one-tailed."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from nextslice.offline.evaluation.metrics import DISTANCES, NAMES

MEDIAN_OF = "volumetric_similarity"


@dataclass(frozen=True)
class Cell:
    value: float
    p: float
    """Of the one-tailed test that the strategy beats the baseline. NaN where there is nothing to test."""


def paper_table(slices: pd.DataFrame, baseline: str) -> dict[str, dict[str, Cell]]:
    runs = {str(name): rows.set_index(["case", "slice"]) for name, rows in slices.groupby("strategy")}
    return {
        name: {
            metric: Cell(
                rows[metric].median() if metric == MEDIAN_OF else rows[metric].mean(),
                _p(metric, rows[metric], runs[baseline][metric]) if name != baseline and baseline in runs else math.nan,
            )
            for metric in NAMES
        }
        for name, rows in runs.items()
    }


def _p(metric: str, ours: pd.Series, theirs: pd.Series) -> float:
    if metric in DISTANCES:  # taken where one contour was predicted, which is on other slices for each strategy
        ours, theirs = ours.dropna(), theirs.dropna()
        if min(len(ours), len(theirs)) < 2 or ours.std() + theirs.std() == 0:
            return math.nan
        return float(stats.ttest_ind(ours, theirs, alternative="less").pvalue)
    gaps = (ours - theirs).dropna().to_numpy()
    if len(gaps) < 2 or np.ptp(gaps) == 0:
        return math.nan
    if metric == MEDIAN_OF:
        return float(stats.wilcoxon(gaps, alternative="greater").pvalue)
    return float(stats.ttest_1samp(gaps, 0, alternative="greater").pvalue)
