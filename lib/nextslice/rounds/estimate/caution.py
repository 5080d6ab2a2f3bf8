"""What the checks cannot show, and how far an estimate of Dice is lowered for it."""

from dataclasses import dataclass
from typing import Self

from nextslice.arrays import Floats
from nextslice.dataset.settings import Settings

UNCERTAINTY = frozenset({"entropy", "class_entropy", "doubt", "gradient"})
"""A strategy that needs one of these arrays asks for the slices that the model finds hard."""
UNSEEN_ERRORS = 1.7
"""With any other, the model grows sure of hard slices that it has never met, and errs this much more than it seems."""
BELIEVED = 0.5
"""Training makes a model surer faster than it makes it right. Only this power of a fall in its doubt counts."""
BELIEVED_IF_TAUGHT = 0.75
"""A taught network has trained for long by its first check, and has less of that growth ahead of it."""
UNSTEADY_RECIPES = ("paper",)
"""Their learning rate never falls, so the checks of one round's model say little about the next."""


@dataclass(frozen=True)
class Caution:
    """How a study's estimate is corrected."""

    error_factor: float = 1
    passed_share: float = 1
    """Of the images with a structure. The others are stopped before the network, and so have a Dice of 0."""
    can_estimate: bool = True
    believed: float = BELIEVED

    @classmethod
    def of(
        cls, settings: Settings, passed_share: float = 1, *, is_taught: bool = False, is_rough: bool = False
    ) -> Self:
        """While answers are rough, all checks are audits, whatever the strategy."""
        asks_for_hard_slices = bool(settings.strategies[settings.strategy].needs & UNCERTAINTY)
        return cls(
            error_factor=1 if asks_for_hard_slices or is_rough else UNSEEN_ERRORS,
            passed_share=passed_share,
            can_estimate=settings.recipe not in UNSTEADY_RECIPES,
            believed=BELIEVED_IF_TAUGHT if is_taught else BELIEVED,
        )

    def lowered(self, dice: Floats) -> Floats:
        return self.passed_share * dice / (dice + self.error_factor * (1 - dice))


NO_CAUTION = Caution()
