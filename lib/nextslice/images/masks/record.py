"""The record beside an exported mask. Without it, a blank slice would pass for one that was found empty."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ValidationError

from nextslice.errors import UserError
from nextslice.images.formats.files import split_suffix
from nextslice.images.region import Region

SUFFIX = ".slices.json"
Holds = Literal["confirmed", "complete", "signed", "predicted"]


class Part(BaseModel, frozen=True):
    """A box of one slice, inside which some classes are known."""

    slice: int
    classes: tuple[str, ...]
    region: Region


class Record(BaseModel, frozen=True):
    """Which pixels of an exported mask are known."""

    format: Literal[1] = 1
    holds: Holds = "confirmed"
    axis: int
    total_slices: int
    classes: tuple[str, ...]
    values: tuple[int, ...] | None = None
    """Each class's value in the mask; by default 1, 2, ..."""
    confirmed: list[int]
    """On every other slice the mask is unknown, or a prediction."""
    unanswered: dict[str, list[int]] = {}
    """For a class, the confirmed slices that say nothing about it."""
    partial: list[Part] = []
    """What is known besides, on slices that are labelled only in part."""
    origins: dict[int, str] = {}
    """How the label of each of those slices was made."""

    @classmethod
    def beside(cls, mask: Path) -> Self | None:
        path = record_path(mask)
        try:
            return cls.model_validate_json(path.read_bytes()) if path.exists() else None
        except ValidationError as error:
            raise UserError(f"{path.name} is damaged, or from a newer release of nextslice") from error

    @property
    def is_all_confirmed(self) -> bool:
        return len(self.confirmed) == self.total_slices and not self.unanswered

    def by_answer(self) -> dict[tuple[str, ...], list[int]]:
        """The confirmed slices, by the classes that they answer for."""
        groups: dict[tuple[str, ...], list[int]] = {}
        for index in self.confirmed:
            answered = tuple(name for name in self.classes if index not in self.unanswered.get(name, ()))
            groups.setdefault(answered, []).append(index)
        return groups


def record_path(mask: Path) -> Path:
    return mask.with_name(split_suffix(mask.name)[0].removesuffix(".dcm") + SUFFIX)
