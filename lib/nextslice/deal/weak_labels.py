"""What a round's record says of the frames that it learnt from without a person's mask."""

from typing import Self

from pydantic import BaseModel

from nextslice.rounds.records import Round

FIELD = "weak_labels"


class WeakLabels(BaseModel, frozen=True):
    stages: str
    """The folder of the classifier and its maps."""
    cams: int
    pseudo_labels: int

    @classmethod
    def of(cls, record: Round | None) -> Self | None:
        stored = record.notes.get(FIELD) if record else None
        return cls.model_validate(stored) if stored else None
