"""Evaluating a study's model on held-out cases, which it predicts as uploads and never keeps."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import fmean

import numpy as np
import pandas as pd
from scipy import ndimage

from nextslice.arrays import Array, Mask
from nextslice.benchmark.cases import Case
from nextslice.benchmark.interface import StudyClient
from nextslice.benchmark.outcome import Row
from nextslice.images.slicing import planes
from nextslice.offline.evaluation.metrics import NAMES, compare


@dataclass
class Evaluation:
    """A model's metrics on the held-out cases."""

    cases: list[Row] = field(default_factory=list)
    """One row for each case and class that is in either mask."""
    slices: list[Row] = field(default_factory=list)
    """One row a slice, with all classes as one, as the Entropy-UMAP paper scores them."""

    def summary(self) -> Row:
        """Average over each case's classes, then over cases. Misses are counted too, as they have no distance."""
        table = pd.DataFrame(self.cases, columns=["case", "missed", "false_alarm", *NAMES])
        means = table.groupby("case")[list(NAMES)].mean().mean()
        with_foreground = [float(row["dice"]) for row in self.slices if row["foreground"]]
        return {
            **{name: float(means[name]) for name in NAMES},
            "misses": int(table["missed"].sum()),
            "false_alarms": int(table["false_alarm"].sum()),
            "slice_dice": fmean(float(row["dice"]) for row in self.slices),
            "slice_dice_foreground": fmean(with_foreground) if with_foreground else np.nan,
        }


class Evaluator:
    """Has a study predict `cases`, whose images it writes to `folder`, and compares with their ground truth."""

    def __init__(
        self, client: StudyClient, cases: Sequence[Case], folder: Path, *, truth: Callable[[Case], Mask] = Case.truth
    ) -> None:
        self.cases = cases
        self.files = {case.name: case.write_image(folder) for case in cases}
        self._client = client
        self._truth = truth

    def predict(self, case: Case) -> Mask:
        return self._client.infer(self.files[case.name])

    def dice(self) -> float:
        return float(self.evaluate(distances=False).summary()["dice"])

    def evaluate(self, *, distances: bool = True, slice_distances: bool = False) -> Evaluation:
        evaluation = Evaluation()
        for case in self.cases:
            predicted = self.predict(case)
            true = self._truth(case)
            evaluation.cases += _by_class(case, predicted, true, distances=distances)
            evaluation.slices += _by_slice(case, predicted > 0, true > 0, distances=slice_distances)
        return evaluation


def _by_class(case: Case, predicted: Mask, true: Mask, *, distances: bool) -> list[Row]:
    # Held-out slices with gaps between them are no volume, and have no surface.
    spacing_mm = case.layout.grid.spacing_mm if distances and case.kept is None else None
    rows: list[Row] = []
    for value, name in enumerate(("foreground",) if case.merged else case.classes, 1):
        ours, theirs = predicted == value, true == value
        if ours.any() or theirs.any():
            about: Row = {"case": case.name, "class": name, "missed": not ours.any(), "false_alarm": not theirs.any()}
            rows.append(about | asdict(compare(ours, theirs, spacing_mm)))
    return rows


def _by_slice(case: Case, predicted: Array, true: Array, *, distances: bool) -> list[Row]:
    spacing_mm = np.delete(case.layout.grid.spacing_mm, case.axis)
    rows: list[Row] = []
    for index, ours, theirs in zip(case.slices, planes(predicted, case.axis), planes(true, case.axis), strict=True):
        one_contour = distances and ndimage.label(ours, np.ones((3, 3)))[1] == 1
        metrics = asdict(compare(ours, theirs, spacing_mm if one_contour else None))
        if not (ours.any() or theirs.any()):
            metrics |= dict.fromkeys(NAMES[:4], 1.0)
        rows.append({"case": case.name, "slice": index, "foreground": bool(theirs.any()), **metrics})
    return rows
