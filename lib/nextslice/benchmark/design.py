"""A protocol applied to its data: the folds, checked before any training."""

import hashlib
from dataclasses import dataclass, replace
from typing import Self

from nextslice.benchmark.cases import Case, pair
from nextslice.benchmark.protocol import Protocol
from nextslice.benchmark.splits import hold_out, hold_out_slices
from nextslice.errors import UserError
from nextslice.settings import Settings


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

    @classmethod
    def of(cls, protocol: Protocol) -> Self:
        plane = Settings.model_validate(protocol.conf | {"batch_size": protocol.batch_size}).plane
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
        start = protocol.start_slices(smallest)
        if (budget := start + protocol.rounds * protocol.batch_size) > smallest:
            raise UserError(
                f"The budget of {budget} slices ({start} to start, then {protocol.rounds} rounds of "
                f"{protocol.batch_size}) is above the pool's {smallest}."
            )
        for fold in folds:
            if not any(case.present[index] for case in fold.test for index in case.slices):
                raise UserError(f"No held-out mask of fold {fold.number} has foreground, so there is no Dice to take.")

        digest = hashlib.sha256()
        for case in cases:
            digest.update(f"{case.name}:{case.key}:".encode() + case.truth().tobytes(order="F"))
        classes = ("foreground",) if protocol.merge_classes else cases[0].classes
        return cls(protocol, classes, folds, start, digest.hexdigest()[:32], notes)


def _split(cases: list[Case], protocol: Protocol, fold: int) -> tuple[list[Case], list[Case]]:
    share, folds = protocol.test_share, protocol.folds
    if protocol.split == "slice":
        return hold_out_slices(cases, share, fold=fold, folds=folds)
    return hold_out(cases, share, fold=fold, folds=folds, patient_pattern=protocol.patient_pattern)
