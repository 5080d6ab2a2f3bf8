"""DEAL's own choice of frames, and the plain one that its paper compares it with."""

from numpy.random import Generator

from nextslice.strategies.base import Choice, Pool, Strategy
from nextslice.strategies.steps import highest


@Strategy.needing("campus")
def deal(pool: Pool, *, count: int, rng: Generator) -> list[Choice]:
    """The frames where the three decoders agree neither with each other nor with the CAM."""
    reason = "The three decoders disagree here, both with each other and with the CAM."
    return [Choice(row, reason) for row in highest(pool["campus"], count)]


@Strategy.needing("cam_dice")
def cam_dice(pool: Pool, *, count: int, rng: Generator) -> list[Choice]:
    """The frames whose prediction is furthest from their CAM."""
    return [Choice(row, "The prediction is far from the CAM here.") for row in highest(pool["cam_dice"], count)]
