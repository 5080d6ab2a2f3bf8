"""Dividing cases into a pool and a test set."""

import hashlib
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from nextslice.benchmark.cases import Case
from nextslice.errors import UserError

T = TypeVar("T")


def hold_out(
    cases: Sequence[Case], share: float = 0.2, *, fold: int = 0, folds: int = 1, patient_pattern: str | None = None
) -> tuple[list[Case], list[Case]]:
    """Split by patient into the pool and the test cases. Names alone decide, so no seed changes the split."""

    def patient(case: Case) -> str:
        if patient_pattern is None:
            return case.name
        if not (found := re.search(patient_pattern, case.name)):
            raise UserError(f"patient_pattern {patient_pattern} finds no patient in the name {case.name}.")
        return found[1 if found.re.groups else 0]

    tested = set(_test_part(sorted({patient(case) for case in cases}), str, share, fold, folds, "patients"))
    return [case for case in cases if patient(case) not in tested], [case for case in cases if patient(case) in tested]


def hold_out_slices(cases: Sequence[Case], share: float, *, fold: int, folds: int) -> tuple[list[Case], list[Case]]:
    """Cut each volume in two: its pool slices and its test slices, which lie between them."""
    everything = [(case.name, index) for case in cases for index in case.slices]
    tested = set(_test_part(everything, lambda pair: f"{pair[0]}:{pair[1]}", share, fold, folds, "slices"))
    sides: tuple[list[Case], list[Case]] = ([], [])
    for case in cases:
        for is_test, side in enumerate(sides):
            if kept := tuple(index for index in case.slices if ((case.name, index) in tested) == is_test):
                side.append(case if len(case.slices) == 1 else replace(case, kept=kept))
    return sides


def _test_part(items: list[T], name: Callable[[T], str], share: float, fold: int, folds: int, kind: str) -> list[T]:
    if len(items) < max(2, folds):
        raise UserError(f"{len(items)} {kind} are too few to hold some out in {folds} fold(s).")
    ordered = sorted(items, key=lambda item: hashlib.sha256(name(item).encode()).digest())
    return ordered[fold::folds] if folds > 1 else ordered[: min(len(items) - 1, max(1, round(share * len(items))))]
