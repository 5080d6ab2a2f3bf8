"""Training the ceiling: the model that has every mask, and so shows the best Dice that picks could reach."""

from nextslice.benchmark.evaluation import Evaluator
from nextslice.benchmark.protocol import Protocol
from nextslice.benchmark.session import Session, Slot

STEPS_FACTOR = 4
MAX_ROUNDS = 40
PATIENCE = 2
MIN_GAIN = 0.005


def ceiling_steps(protocol: Protocol) -> int | None:
    """Return the steps of one of the ceiling's rounds, if the protocol sets those of an ordinary round."""
    return STEPS_FACTOR * int(protocol.conf["steps"]) if "steps" in protocol.conf else None


def train_until_level(
    session: Session, slot: Slot, probe: Evaluator, steps: int | None, at_least: int = 0
) -> list[float]:
    """Train round after round until the Dice on `probe`'s cases levels off. Returns that Dice for each round."""
    curve: list[float] = []
    while len(curve) < at_least or (len(curve) < MAX_ROUNDS and not has_levelled(curve)):
        session.train(score=False, steps=steps)
        curve.append(probe.dice())
        slot.on_round(f"round {len(curve)}, Dice {curve[-1]:.3f} on images of the pool")
    return curve


def has_levelled(curve: list[float]) -> bool:
    """Whether the last rounds gained next to nothing. A model that finds no foreground yet has not levelled off."""
    earlier, lately = curve[:-PATIENCE], curve[-PATIENCE:]
    best_earlier = max(earlier, default=0)
    return best_earlier > 0 and best_earlier > max(lately) - MIN_GAIN
