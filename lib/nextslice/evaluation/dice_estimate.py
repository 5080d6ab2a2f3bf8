"""Estimating a model's Dice on the pool with no test set.

Slices are picked for being hard, so the Dice on them is too low. What carries over to the pool is how many
pixels are wrong for each one that the model expects to be. That ratio is taken on slices that a model has not
trained on, and the pool's own expected errors are scaled by it.
"""

import numpy as np
from pydantic import BaseModel

from nextslice.arrays import Floats
from nextslice.training.counts import SegmentationCounts

MEMORY = 0.5
"""What is left of the earlier rounds' evidence after each batch of new slices, as the ratio drifts in training."""
MIN_SLICES = 4


class Calibration(BaseModel, frozen=True):
    """Wrong pixels against expected ones, on slices that were new to the model. Earlier rounds count less."""

    slices: int
    wrong: float
    variance: float


def calibrated(earlier: Calibration | None, *unseen: SegmentationCounts) -> Calibration | None:
    """Add the counts from slices that a model had not trained on to the earlier evidence."""
    if not (slices := sum(len(found.wrong) for found in unseen)):
        return earlier
    earlier = earlier or Calibration(slices=0, wrong=0, variance=0)
    return Calibration(
        slices=earlier.slices + slices,
        wrong=MEMORY * earlier.wrong + sum(float(found.wrong.sum()) for found in unseen),
        variance=MEMORY * earlier.variance + sum(float(found.variance.sum()) for found in unseen),
    )


def expected_dice(calibration: Calibration, areas: Floats, variances: Floats) -> float | None:
    """Estimate the mean Dice. The arrays have a row for each slice of a sample of the pool, and a column a class."""
    if calibration.slices < MIN_SLICES or calibration.variance == 0 or not areas.size:
        return None
    wrong = calibration.wrong / calibration.variance * variances.sum(axis=0)
    return float(np.clip(1 - wrong / (2 * areas.sum(axis=0)).clip(min=1e-6), 0, 1).mean())
