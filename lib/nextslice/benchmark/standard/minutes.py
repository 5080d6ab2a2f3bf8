"""Comparing strategies by the annotator's simulated minutes."""

from dataclasses import dataclass

import numpy as np

from nextslice.benchmark.comparison import Comparison, Curve
from nextslice.strategies.effort import Effort

BOX_SECONDS = Effort(boxes=1).seconds


@dataclass(frozen=True)
class Minutes:
    """Each strategy's minutes to the highest mean Dice that all of them reach."""

    dice: float
    needed: dict[str, float]
    with_slow_boxes: dict[str, float] | None
    """The same if a box takes twice as long. None if no box was drawn."""

    @classmethod
    def of(cls, comparison: Comparison) -> "Minutes | None":
        """Results that do not record the time have none."""
        curves = comparison.curves
        if not all("simulated_seconds" in curve.means for curve in curves.values()):
            return None
        dice = min(float(curve.means["dice"].max()) for curve in curves.values())
        if np.isnan(dice):
            return None
        needed = {name: _spent(curve, dice, "simulated_seconds") / 60 for name, curve in curves.items()}
        boxes = {name: _spent(curve, dice, "boxes") for name, curve in curves.items()}
        slow = {name: needed[name] + boxes[name] * BOX_SECONDS / 60 for name in curves}
        return cls(dice, needed, slow if any(boxes.values()) else None)

    def in_words(self) -> list[str]:
        lines = [f"Simulated minutes to Dice {self.dice:.3f}: {_listed(self.needed)}. No person was timed."]
        if slow := self.with_slow_boxes:
            is_same = sorted(slow, key=slow.__getitem__) == sorted(self.needed, key=self.needed.__getitem__)
            order = "" if len(slow) == 1 else f" The order {'stays' if is_same else 'changes'}."
            lines.append(f"If a box takes twice as long: {_listed(slow)}.{order}")
        return lines


def _spent(curve: Curve, dice: float, column: str) -> float:
    return (curve.needed_for(dice, column) or 0) if column in curve.means else 0


def _listed(minutes: dict[str, float]) -> str:
    return ", ".join(f"{minutes[name]:.1f} with {name}" for name in sorted(minutes, key=minutes.__getitem__))
