"""A protocol applied to its data: the folds, checked before any training."""

import hashlib
from dataclasses import dataclass, replace
from typing import Self

from nextslice.benchmark.cases import Case, pair
from nextslice.benchmark.protocol import Protocol
from nextslice.benchmark.splits import hold_out, hold_out_slices
from nextslice.errors import UserError


@dataclass(frozen=True)
class Fold:
    """One division of the cases into a pool to label and a test set."""

    number: int
    pool: list[Case]
    test: list[Case]

    @property
    def pool_slices(self) -> int:
        return sum(len(case.slices) for case in self.pool)


@dataclass(frozen=True)
class Design:
    """A protocol with its cases read, divided into folds and checked against its budget."""

    protocol: Protocol
    classes: tuple[str, ...]
    folds: list[Fold]
    start_slices: int
    """The same in every fold, so that their curves can be averaged."""
    data_digest: str
    """A hash of the images and masks, by which a resumed benchmark knows that they are the same."""
    notes: list[str]
    image_classes: dict[str, str]

    @classmethod
    def of(cls, protocol: Protocol) -> Self:
        plane = protocol.server_settings().plane
        cases = pair(protocol.images.resolve(), protocol.labels.resolve(), protocol.classes, plane=plane)
        first_with: dict[str, Case] = {}
        notes = [
            f"{case.name} is left out, as it is the same image as {twin.name}."
            for case in cases
            if (twin := first_with.setdefault(case.key, case)) is not case
        ]
        cases = [replace(case, merged=protocol.merge_classes) for case in first_with.values()]
        folds = [Fold(number, *_split(cases, protocol, number)) for number in range(protocol.folds)]

        image_classes = protocol.image_classes(cases)
        smallest = min(protocol.pool_size(fold.pool, image_classes) for fold in folds)
        protocol = protocol.for_pool(smallest)
        start = protocol.start_slices(smallest)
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
                f"{case.name}:{case.key}:{image_classes.get(case.name, '')}".encode() + case.truth().tobytes(order="F")
            )
        classes = ("foreground",) if protocol.merge_classes else cases[0].classes
        return cls(protocol, classes, folds, start, digest.hexdigest()[:32], notes, image_classes)


def _split(cases: list[Case], protocol: Protocol, fold: int) -> tuple[list[Case], list[Case]]:
    share, folds = protocol.test_share, protocol.folds
    if protocol.split == "slice":
        return hold_out_slices(cases, share, fold=fold, folds=folds)
    return hold_out(cases, share, fold=fold, folds=folds, patient_pattern=protocol.patient_pattern)
