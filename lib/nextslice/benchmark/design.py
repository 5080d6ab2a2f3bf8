"""A protocol applied to its data: the folds, checked before any training."""

import hashlib
from dataclasses import dataclass, replace
from typing import Self

from nextslice.benchmark.cases import Case, pair
from nextslice.benchmark.protocol import Protocol
from nextslice.benchmark.splits import hold_out, hold_out_slices
from nextslice.errors import UserError
from nextslice.images.masks import name_key
from nextslice.methods.deal.class_table import read_classes
from nextslice.settings import Settings

DEAL_CYCLE_SHARE = 0.1


@dataclass(frozen=True)
class Fold:
    number: int
    pool: list[Case]
    test: list[Case]

    @property
    def pool_slices(self) -> int:
        return sum(len(case.slices) for case in self.pool)


@dataclass(frozen=True)
class Design:
    protocol: Protocol
    classes: tuple[str, ...]
    folds: list[Fold]
    start_slices: int
    """The same in every fold, so that their curves can be averaged."""
    data_digest: str
    notes: list[str]
    frame_classes: dict[str, str]

    @classmethod
    def of(cls, protocol: Protocol) -> Self:
        plane = Settings.model_validate(protocol.server_settings).plane
        cases = pair(protocol.images.resolve(), protocol.labels.resolve(), protocol.classes, plane=plane)
        first_with: dict[str, Case] = {}
        notes = [
            f"{case.name} is left out, as it is the same image as {twin.name}."
            for case in cases
            if (twin := first_with.setdefault(case.key, case)) is not case
        ]
        cases = [replace(case, merged=protocol.merge_classes) for case in first_with.values()]
        folds = [Fold(number, *_split(cases, protocol, number)) for number in range(protocol.folds)]

        smallest = min(fold.pool_slices for fold in folds)
        frame_classes = _frame_classes(protocol, cases) if protocol.is_deal else {}
        if protocol.is_deal:
            target = name_key(cases[0].classes[0])
            smallest = min(sum(frame_classes[case.name] == target for case in fold.pool) for fold in folds)
            if "batch_size" not in protocol.model_fields_set:
                protocol = protocol.model_copy(update={"batch_size": max(2, round(DEAL_CYCLE_SHARE * smallest))})
        start = 0 if protocol.is_deal else protocol.start_slices(smallest)
        rounds = max(map(protocol.rounds_of, protocol.strategies))
        if (budget := start + rounds * protocol.batch_size) > smallest:
            raise UserError(
                f"The budget of {budget} slices ({start} to start, then {rounds} rounds of "
                f"{protocol.batch_size}) is above the pool's {smallest}."
            )
        for fold in folds:
            if not any(case.present[index] for case in fold.test for index in case.slices):
                raise UserError(f"No held-out mask of fold {fold.number} has foreground, so there is no Dice to take.")

        digest = hashlib.sha256()
        for case in cases:
            digest.update(
                f"{case.name}:{case.key}:{frame_classes.get(case.name, '')}".encode() + case.truth().tobytes(order="F")
            )
        classes = ("foreground",) if protocol.merge_classes else cases[0].classes
        return cls(protocol, classes, folds, start, digest.hexdigest()[:32], notes, frame_classes)


def _frame_classes(protocol: Protocol, cases: list[Case]) -> dict[str, str]:
    """Rows without an image do no harm here, but every image needs a class."""
    found = read_classes(protocol.class_table, {case.name: case.name for case in cases}, cases[0].classes[0])
    if problems := [s for s in found.skipped if s.file in {case.name for case in cases}]:
        raise UserError(f"{problems[0].file}: {problems[0].reason}. {len(problems)} image(s) have no class.")
    return found.of


def _split(cases: list[Case], protocol: Protocol, fold: int) -> tuple[list[Case], list[Case]]:
    share, folds = protocol.test_share, protocol.folds
    if protocol.split == "slice":
        return hold_out_slices(cases, share, fold=fold, folds=folds)
    return hold_out(cases, share, fold=fold, folds=folds, patient_pattern=protocol.patient_pattern)
