"""What to tell people: the estimate or what it lacks, and whether to go on labelling."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from nextslice.rounds.estimate.dice_estimate import MIN_CHECKS, MIN_SHOWING, ClassEstimate, Estimate, Range
from nextslice.rounds.estimate.trend import WORTHWHILE, Trend

GOOD_DICE = 0.7
"""The usual bar for good overlap. It stands in for a target if the user sets none."""
CONTRADICTS = 0.05
"""How far below the estimate's range the Dice on validation slices may be."""
Verdict = Literal["no estimate", "go on", "contradicted", "plateau", "stop"]


@dataclass(frozen=True)
class ClassAdvice:
    """One class's estimate with its 80% range, and how many checked slices show the class."""

    name: str
    checked: int = 0
    estimated_dice: float | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Advice:
    """The newest estimate with its 80% range, and whether more labels are worth their while."""

    message: str
    verdict: Verdict = "no estimate"
    stop: bool = False
    estimated_dice: float | None = None
    low: float | None = None
    high: float | None = None
    expected_gain: float | None = None
    """From the next batch."""
    target_dice: float | None = None
    classes: tuple[ClassAdvice, ...] = ()


@dataclass(frozen=True)
class Adviser:
    """Advises a study that has these classes, and perhaps a Dice that each of them should reach."""

    names: Sequence[str]
    batch_size: int = 8
    target_dice: float | None = None

    def without_estimate(self, message: str) -> Advice:
        return Advice(message, target_dice=self.target_dice, classes=tuple(map(ClassAdvice, self.names)))

    def advise(self, estimates: Sequence[Estimate], validation_dice: float | None = None) -> Advice:
        """Advise from the rounds' estimates in order, and the newest round's Dice on validation slices."""
        if not estimates:
            return self.without_estimate(f"There is no estimate yet. {self._unchecked(self.names)}")
        newest = estimates[-1]
        classes = dict(zip(self.names, newest.classes, strict=True))
        shown = tuple(ClassAdvice(name, each.checked, *_figures(each.range)) for name, each in classes.items())
        if newest.range is None:
            return replace(self.without_estimate(self._lacking(newest, classes)), classes=shown)
        trend = Trend.of([each for each in estimates if each.since == newest.since])
        verdict, message = self._verdict(newest.range, classes, trend, validation_dice)
        if absent := [name for name, each in classes.items() if not each.is_predicted]:
            message = f"The model never predicts {_listed(absent, 'or')}: label more slices that show it. {message}"
        gain = None if trend.gain is None else trend.gain * math.log2(1 + self.batch_size / max(1, newest.answers))
        return Advice(message, verdict, verdict == "stop", *_figures(newest.range), gain, self.target_dice, shown)

    def _lacking(self, estimate: Estimate, classes: dict[str, ClassEstimate]) -> str:
        if not estimate.is_possible:
            return "With this recipe, Dice swings too much between rounds to be estimated. Use a test set."
        if unchecked := [name for name, each in classes.items() if not each.checked]:
            return self._unchecked(unchecked)
        if rare := [name for name, each in classes.items() if each.checked < MIN_SHOWING]:
            return f"Too few slices with {_listed(rare, 'or')} have been checked. Label more that show it."
        if estimate.checked < MIN_CHECKS:
            return f"An estimate needs {MIN_CHECKS} checked slices, and there are {estimate.checked}. Go on."
        if estimate.lacks_cases:
            return f"The checked slices are from too few images. Label slices in {estimate.lacks_cases} more."
        return "Every slice has been trained on, so none is left to estimate Dice for."

    def _unchecked(self, names: Sequence[str]) -> str:
        return (
            f"No slice with {_listed(names, 'or')} has been checked yet. "
            "Each new label checks the model before it is learnt."
        )

    def _verdict(
        self, overall: Range, classes: dict[str, ClassEstimate], trend: Trend, validation_dice: float | None
    ) -> tuple[Verdict, str]:
        if validation_dice is not None and validation_dice < overall.low - CONTRADICTS:
            return "contradicted", (
                f"Dice on the validation slices is only {validation_dice:.2f}, so do not rely on the estimate. "
                "Look at the model's masks and at the validation labels, and go on."
            )
        if trend.gain is None:
            return "go on", "It is too early to say what more labels will gain. Go on."
        if trend.is_rising:
            return "go on", "The estimate is still rising. Go on."
        ranges = {name: each.range for name, each in classes.items() if each.range}
        bar, then = self.target_dice or GOOD_DICE, "Check and sign the cases, then export."
        if self.target_dice and all(each.low >= bar for each in ranges.values()):
            return "stop", f"Every class has reached the target of {bar:g}. This is a good place to stop. {then}"
        below = [name for name, each in ranges.items() if each.dice < bar]
        if below and trend.is_flat:
            return "plateau", (
                f"Dice has levelled off, with {_listed(below, 'and')} below {bar:g}. More labels of the same kind are "
                "unlikely to mend that. Go through the labels to look at again, see that everyone draws alike, and "
                "try a larger max_size or a GPU."
            )
        if below:
            return "go on", f"Dice is still below {bar:g} for {_listed(below, 'and')}. Go on."
        if self.target_dice:
            return "go on", f"The target of {bar:g} may have been reached, but the range still goes below it. Go on."
        if trend.has_levelled_off and all(each.low >= bar for each in ranges.values()):
            gains = f"Twice the labels should gain less than {WORTHWHILE}."
            return "stop", f"{gains} This is a good place to stop. {then}"
        return "go on", f"Twice the labels may still gain {WORTHWHILE} or more. Go on."


def _figures(found: Range | None) -> tuple[float | None, float | None, float | None]:
    return (found.dice, found.low, found.high) if found else (None, None, None)


def _listed(names: Sequence[str], word: str) -> str:
    return f" {word} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
