"""What twice the labels would gain, going by the rounds' estimates of Dice."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from nextslice.rounds.estimate.dice_estimate import LEVEL, Estimate

MIN_ROUNDS = 3
WORTHWHILE = 0.02
"""The gain in Dice that is worth twice the labels."""
DECAY = 2**-0.5
"""Errors fall about as the root of the labels, so each doubling gains this share of what the one before did."""
MIN_NOISE = 0.01


@dataclass(frozen=True)
class Trend:
    """The course of the estimates. With too few of them, nothing is known."""

    gain: float | None = None
    """Expected from twice the labels."""
    is_rising: bool = False
    is_flat: bool = False
    """Whether the last doubling of the labels seems to have gained next to nothing."""
    has_levelled_off: bool = False
    """Whether it is also likely, given the estimates' noise, that the next will not be worth its while."""

    @classmethod
    def of(cls, estimates: Sequence[Estimate]) -> Self:
        """Fit Dice against the logarithm of the labels, since there were half as many as now."""
        curve = {each.answers: (each.range.dice, each.noise) for each in estimates if each.range}  # the newest counts
        now = estimates[-1].answers
        counts = sorted(count for count in curve if 0 < count <= now)
        if len(counts) < MIN_ROUNDS:
            return cls()
        halfway = max((count for count in counts if 2 * count <= now), default=0)
        counts = [count for count in counts if count >= min(halfway, counts[-MIN_ROUNDS])]
        dice, noises = np.array([curve[count] for count in counts]).T
        x = np.log2(counts) - np.log2(counts).mean()
        seen = DECAY * float(x @ dice / (x @ x))
        # Rounds share most of their checks, so the slope is no surer than one estimate is.
        noise = DECAY * max(MIN_NOISE, noises.mean()) / np.ptp(x)

        # Before the curve is seen, any gain is as likely, up to that of a model whose errors can all be learnt away.
        gains = np.linspace(0, (1 - DECAY) * (1 - dice[-1]), 101)
        chances = special.softmax(-(((gains - seen) / noise) ** 2) / 2)
        is_flat = bool(halfway) and bool(max(seen, seen + noise - WORTHWHILE) <= WORTHWHILE)
        return cls(
            gain=float(gains @ chances),
            is_rising=bool(dice[-1] - dice[-MIN_ROUNDS:].min() > WORTHWHILE),
            is_flat=is_flat,
            has_levelled_off=is_flat and bool(chances[gains <= WORTHWHILE].sum() >= LEVEL),
        )
