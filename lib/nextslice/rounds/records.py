"""The record of each round: its model, scores, picks and timings."""

import shutil
from collections.abc import Collection, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np
from pydantic import BaseModel, ValidationError

from nextslice.dataset.cases import SliceId
from nextslice.dataset.state.database import Database
from nextslice.durable import remove_stored, store_text
from nextslice.errors import UserError
from nextslice.rounds.estimate.checks import CheckLog
from nextslice.rounds.estimate.dice_estimate import Estimate
from nextslice.rounds.estimate.label_issues import LabelIssue
from nextslice.rounds.quick.trust import Teaching
from nextslice.rounds.scores import Scores

T = TypeVar("T")


class Assessment(BaseModel, frozen=True):
    """What a round found out about its model and its labels. Classes are in the order of that model's outputs."""

    estimate: Estimate
    evidence: CheckLog
    audits: list[SliceId]
    """Open slices that were drawn at random, to check the model on."""
    issues: list[LabelIssue]
    cleared: list[tuple[SliceId, int]]
    """Slices that a person answered again after they had been listed, each with the version of that answer."""

    def renumbered(self, numbers: Sequence[int]) -> "Assessment":
        """Return the same findings for another order of the classes. `numbers` gives each class's new number."""

        def in_new_order(by_class: Sequence[T]) -> tuple[T, ...]:
            return tuple(by_class[column] for column in np.argsort(numbers)) if by_class else ()

        checks = tuple(
            check.model_copy(update={"classes": in_new_order(check.classes), "doubt": in_new_order(check.doubt)})
            for check in self.evidence.checks
        )
        return Assessment(
            estimate=self.estimate.model_copy(update={"classes": in_new_order(self.estimate.classes)}),
            evidence=self.evidence.model_copy(update={"checks": checks, "doubt": in_new_order(self.evidence.doubt)}),
            audits=self.audits,
            issues=[
                issue.model_copy(update={"classes": tuple(numbers[old - 1] for old in issue.classes)})
                for issue in self.issues
            ],
            cleared=self.cleared,
        )


class Round(BaseModel, frozen=True, extra="allow"):
    """What a finished round did and found. Its method may add fields, which are its `notes`."""

    format: Literal[1, 2] = 2
    number: int
    finished: datetime
    seed: int
    recipe: str
    device: str
    labels_version: int
    """It learnt from the label events up to this one."""
    training_slices: int
    validation_slices: int
    loss: float
    validation_dice: float | None
    previous_dice: float | None = None
    """The previous model's, on the same validation slices."""
    rejected_dice: float | None = None
    """If the round's own model was clearly worse on validation, its Dice. The round then holds the previous model."""
    seconds: dict[str, float]
    assessment: Assessment | None = None
    """A round of an earlier release has none."""
    class_edition: int = 0
    """Which set of classes it learnt. Its figures say nothing about another."""
    revisits: list[SliceId] = []
    """Slices that were labelled before a class was added, and on which its model finds that class."""
    teaching: Teaching | None = None
    """None unless this round or an earlier one had a quick model."""
    signed_slices: int = 0
    """How many slices it also learnt from that only a signature had confirmed."""
    agreement: dict[str, float] = {}
    """By class id, the latest models' Dice on new labels, rough ones too. It only decides what is asked for."""

    def renumbered(self, numbers: Sequence[int]) -> "Round":
        """Return the round with its figures under the numbers that its model's classes have today.

        If classes were merged or dropped since, it stays as it is, and `class_edition` tells that it is out of date.
        """
        is_reordering = sorted(numbers) == list(range(1, len(numbers) + 1))
        if self.assessment is None or not is_reordering:
            return self
        return self.model_copy(update={"assessment": self.assessment.renumbered(numbers)})

    @property
    def notes(self) -> dict[str, Any]:
        return self.model_extra or {}

    @property
    def estimated_dice(self) -> float | None:
        found = self.assessment.estimate.range if self.assessment else None
        return found.dice if found else None

    @property
    def regression_warning(self) -> str | None:
        if self.rejected_dice is not None:
            return (
                f"Its model was worse on validation (Dice {self.rejected_dice:.3f}), so the previous one stays in use. "
                "If that repeats, look for a wrong label among the latest."
            )
        if self.previous_dice and self.validation_dice is not None and self.validation_dice < self.previous_dice:
            return f"The previous model had {self.previous_dice:.3f}, which is too close or too uncertain to prefer it."
        return None


class Pick(BaseModel, frozen=True):
    """A slice that a strategy chose, and why."""

    strategy: str
    batch: int
    """0 is the round's own batch. Later ones are chosen only if annotators get ahead of training."""
    key: str
    slice: int
    reason: str
    cluster: int | None = None

    @property
    def slice_id(self) -> SliceId:
        return SliceId(self.key, self.slice)


class Rounds:
    """The rounds on disk. Round 0 is the time before any training. A later one exists once its `round.json` does."""

    def __init__(self, database: Database, state: Path) -> None:
        self._database = database
        self._folder = state / "rounds"
        records = [_read(path) for path in self._folder.glob("*/round.json")]
        self.finished = {record.number: record for record in sorted(records, key=lambda record: record.number)}

    @property
    def latest(self) -> Round | None:
        return next(reversed(self.finished.values()), None)

    @property
    def number(self) -> int:
        return next(reversed(self.finished), 0)

    def folder(self, number: int) -> Path:
        return self._folder / f"{number:04d}"

    def model_path(self, number: int) -> Path:
        return self._file(number, "model.safetensors")

    def scores_path(self, number: int) -> Path:
        return self._file(number, "scores.npz")

    def scores(self, number: int) -> Scores:
        path = self.scores_path(number)
        return Scores.load(path) if path.exists() else Scores()

    def discard(self, number: int) -> None:
        """Delete what an attempt that never finished left behind."""
        shutil.rmtree(self.folder(number), ignore_errors=True)

    def finish(self, record: Round) -> None:
        store_text(self._file(record.number, "round.json"), record.model_dump_json(indent=1))
        self.finished = self.finished | {record.number: record}

    def prune(self, number: int, *, keep_models: int) -> None:
        """Free the disk of what round `number` has made needless. An earlier release's models are left alone."""
        self._drop_features(number - 1)
        for old in self.finished.values():
            if old.format > 1 and old.number <= number - keep_models:
                for path in self.folder(old.number).glob("*.safetensors"):
                    remove_stored(path)

    def forget(self, keys: Collection[str]) -> None:
        """Delete the newest scores, and the picks and audits in these volumes, whose slices get new numbers."""
        remove_stored(self.scores_path(self.number))  # the server then scores the pool again
        if (latest := self.latest) and (found := latest.assessment):
            kept = found.model_copy(update={"audits": [at for at in found.audits if at.key not in keys]})
            self.finish(latest.model_copy(update={"assessment": kept}))
        rows = self._database.rows("SELECT id, record FROM picks")
        stale = [(row,) for row, record in rows if Pick.model_validate_json(record).key in keys]
        with self._database.transaction() as sql:
            sql.executemany("DELETE FROM picks WHERE id = ?", stale)

    def _drop_features(self, number: int) -> None:
        scores = self.scores(number)
        if len((kept := scores.without_features()).arrays) < len(scores.arrays):
            kept.save(self.scores_path(number))

    def add_picks(self, number: int, picks: Sequence[Pick]) -> None:
        with self._database.transaction() as sql:
            sql.executemany(
                "INSERT INTO picks (round, record) VALUES (?, ?)", [(number, p.model_dump_json()) for p in picks]
            )

    def picks(self, number: int) -> list[Pick]:
        rows = self._database.rows("SELECT record FROM picks WHERE round = ? ORDER BY id", number)
        return [Pick.model_validate_json(record) for (record,) in rows]

    def _file(self, number: int, name: str) -> Path:
        return self.folder(number) / name


def _read(path: Path) -> Round:
    try:
        return Round.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise UserError(f"{path} is damaged. Delete its folder, which holds a model and no label.") from error
