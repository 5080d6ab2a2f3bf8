"""Whether to ask for a box or for an outline of a class: whichever teaches more in a second."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from nextslice.interaction.box_trials import BoxTrial

FEWEST_TRIALS = 2
LEAST_DICE = 0.75
"""A box that gives less teaches the wrong shape."""
SPREAD = 0.1
"""How much a box's Dice differs from one slice to the next. So few trials must be clearly good."""
LEAST_SAVING = 2
"""How many times as long as its boxes a slice's outlines must take. A smaller saving is not worth rough edges."""


class Question(NamedTuple):
    """What is asked for one class, and why."""

    takes_box: bool
    why: str


def choose_question(trials: Sequence[BoxTrial], agreement: float | None) -> Question:
    """Choose for one class.

    A box mends the model's errors down to its own. An outline mends those too, and takes longer.

    Args:
        agreement: The model's Dice against the latest answers, before it learnt from them.
    """
    if len(trials) < FEWEST_TRIALS:
        return Question(False, "The first labels are exact, and show how good a box would be.")
    dice = fmean(trial.dice for trial in trials)
    times_as_long = fmean(trial.outline_seconds for trial in trials) / fmean(trial.box_seconds for trial in trials)
    measured = f"On {len(trials)} exact labels, a box would have had Dice {dice:.2f}"
    if dice - SPREAD / math.sqrt(len(trials)) < LEAST_DICE:
        return Question(False, f"{measured}, which is too rough to learn from.")
    if times_as_long < LEAST_SAVING:
        return Question(False, f"{measured}, but these structures are quick to draw, and it would save little time.")
    if agreement is not None and (1 - agreement) * (times_as_long - 1) <= 1 - dice:
        return Question(False, f"{measured}. The model has {agreement:.2f} on new labels, so boxes no longer pay.")
    return Question(True, f"{measured}, in about {1 / times_as_long:.0%} of the time.")
