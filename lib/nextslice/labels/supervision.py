"""What a slice's label is worth. Training, the estimate, second readings and exports all ask here."""

from dataclasses import dataclass

from nextslice.labels.events import MaskEvent, Origin

SliceHistory = tuple[MaskEvent, ...]
"""The events that make up a slice's label, oldest first: several only if they cover different classes or parts."""


@dataclass(frozen=True)
class Supervision:
    """A confirmed slice's label, judged. `LabelView.taught` gives its pixels, and says which of them are known."""

    answers: SliceHistory
    """The events in which a person answered for this slice itself. Only these are labels to learn from: what a
    signature accepted with the rest of a case is mostly a prediction, and teaches only as the pair's masks do."""
    version: int
    """The id of the newest of the answers, or of the signature if there is none."""
    author: str
    origin: Origin
    is_exact: bool
    """Whether a person vouches for the edges of the slice's label."""
    weight: float
    """How much it counts in training. With 0, it starts no round, and no model is tuned on it."""
    can_test: bool
    """Whether a model's Dice may be measured against it, in validation and for the estimate."""


def supervision(history: SliceHistory, index: int, *, is_test_case: bool) -> Supervision:
    """Judge the label that these events give a slice."""
    answers = tuple(event for event in history if not event.entries[index].is_bulk)
    last = answers[-1] if answers else history[-1]
    is_usable = bool(answers) and not is_test_case
    return Supervision(
        answers=answers,
        version=last.id,
        author=last.author,
        origin=last.entries[index].origin,
        is_exact=not _has_rough(_since_signed(history, index), index),
        weight=1.0 if is_usable else 0.0,
        can_test=is_usable and not _has_rough(answers, index),
    )


def _since_signed(history: SliceHistory, index: int) -> SliceHistory:
    """A signature vouches for the edges of all that lies under it."""
    signed_at = [place for place, event in enumerate(history) if event.entries[index].is_bulk]
    return history[signed_at[-1] :] if signed_at else history


def _has_rough(history: SliceHistory, index: int) -> bool:
    return any(event.entries[index].is_rough for event in history)
