"""When to stop: what the next batch is likely to gain, going by the rounds' estimates of Dice."""

from dataclasses import dataclass
from typing import Self

import numpy as np

MIN_ROUNDS = 3
WORTHWHILE = 0.001
"""Dice for every `PER_SLICES` more labels."""
PER_SLICES = 8
MIN_DICE_TO_STOP = 0.5
NOISE = 0.015
"""Of one round's estimate."""
USUAL_SLOPE = 10
"""For each unit of Dice that is still missing."""
MIN_SLOPE = 0.1


@dataclass(frozen=True)
class Advice:
    """The latest estimate, and whether more labels are worth their while."""

    estimated_dice: float | None = None
    expected_gain: float | None = None
    """From the next batch."""
    stop: bool = False
    message: str = "There is no estimate yet. It needs a batch that was labelled after the first round."

    @classmethod
    def of(cls, curve: dict[int, float], batch_size: int) -> Self:
        """Advise from the rounds' estimates of Dice, by their number of labelled slices, in order."""
        if not curve:
            return cls()
        slices, dice = next(reversed(curve.items()))
        if len(curve) < MIN_ROUNDS:
            return cls(dice, message="It is too early to say what more labels will gain. Go on.")
        gain = min(1 - dice, slope(curve) * (1 / slices - 1 / (slices + batch_size)))
        gains = f"The next {batch_size} slices should gain about {gain:.3f}."
        if dice < MIN_DICE_TO_STOP:
            return cls(dice, gain, message=f"{gains} The model is still poor: go on, and check the doubtful labels.")
        stop = gain / batch_size < WORTHWHILE / PER_SLICES
        return cls(dice, gain, stop, f"{gains} {'This is a good place to stop.' if stop else 'Go on.'}")


def slope(curve: dict[int, float]) -> float:
    """Fit the `a` of Dice = ceiling − a / slices, drawn to the usual one and never below half of it.

    Early estimates are noisy and a little high, which flattens their curve. That alone must end no study.
    """
    x, dice = -1 / np.array(list(curve), float), np.array(list(curve.values()))
    x, usual = (x - x.mean()) / NOISE, max(MIN_SLOPE, USUAL_SLOPE * (1 - dice[-1]))
    return float(max(usual / 2, (x @ dice / NOISE + 1 / usual) / (x @ x + 1 / usual**2)))
