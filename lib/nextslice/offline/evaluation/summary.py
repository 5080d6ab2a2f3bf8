"""An evaluation's means, with intervals by patient, and its tables."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from nextslice.labels.standing import voxel_ml
from nextslice.offline.evaluation.scoring import Evaluation, Score
from nextslice.spreadsheets import as_table, as_text

LEVEL = 0.95
ALL_CLASSES = "mean of the classes"


@dataclass(frozen=True)
class Metric:
    """One column of the summary."""

    name: str
    title: str
    of: Callable[[Score], float]
    limits: tuple[float, float]
    digits: int


METRICS = (
    Metric("dice", "Dice", lambda score: score.dice, (0, 1), 3),
    Metric("surface_dice", "Surface Dice", lambda score: score.surface_dice, (0, 1), 3),
    Metric("hd95", "HD95, {unit}", lambda score: score.hd95, (0, math.inf), 1),
    Metric("volume_error_ml", "Volume error, ml", lambda score: score.volume_error_ml, (-math.inf, math.inf), 2),
    Metric("volume_error_percent", "Size error, %", lambda score: score.volume_error_percent, (-100, math.inf), 1),
    Metric(
        "absolute_volume_error_percent",
        "Absolute size error, %",
        lambda score: abs(score.volume_error_percent),
        (0, math.inf),
        1,
    ),
)


@dataclass(frozen=True)
class Mean:
    """A mean over patients with its t interval, which is NaN for a single patient."""

    value: float
    low: float
    high: float
    patients: int
    digits: int

    @property
    def text(self) -> str:
        return _figure(self.value, self.digits)

    @property
    def interval(self) -> str:
        return "" if math.isnan(self.low) else f"{_figure(self.low, self.digits)} to {_figure(self.high, self.digits)}"


@dataclass(frozen=True)
class ClassSummary:
    """One class's means, by the metric's name. A metric that no case has is left out."""

    name: str
    means: dict[str, Mean]
    cases: int
    """Those in which either mask has the class."""
    missed: int
    false_alarms: int


def summarise(evaluation: Evaluation) -> list[ClassSummary]:
    """Return a summary for each class and, with several, one for their mean."""
    by_class = defaultdict(list)
    for score in evaluation.scores:
        by_class[score.class_name].append(score)
    found = [_summary(name, scores) for name, scores in by_class.items()]
    return [*found, _summary(ALL_CLASSES, evaluation.scores)] if len(found) > 1 else found


def in_lines(evaluation: Evaluation) -> Iterator[str]:
    """Yield a line for each class, for a terminal or a model card."""
    for each in summarise(evaluation):
        parts = [
            f"{metric.title.format(unit=evaluation.unit)} {mean.text}"
            + (f" ({mean.interval})" if mean.interval else "")
            for metric in METRICS[:3]
            if (mean := each.means.get(metric.name))
        ]
        parts += [f"missed {each.missed} time(s)"] if each.missed else []
        parts += [f"{each.false_alarms} false alarm(s)"] if each.false_alarms else []
        yield f"{each.name}: {'; '.join(parts) or 'in no case, and never found'}"


def cases_table(evaluation: Evaluation) -> str:
    """Return the text of `cases.csv`."""
    rows: list[Sequence[object]] = [
        (
            *("case", "class", "dice", "surface_dice", "hd95", "volume_error_ml", "volume_error_percent"),
            *("true_ml", "predicted_ml", "true_voxels", "predicted_voxels", "unit", "tolerance"),
            *("patient", "labelling", "title"),
        )
    ]
    for score in evaluation.scores:
        size_ml = voxel_ml(score.case.volume.layout) or math.nan
        voxels = (score.true_voxels, score.predicted_voxels)
        figures = [*(metric.of(score) for metric in METRICS[:5]), *(size_ml * count for count in voxels)]
        about = (evaluation.unit, evaluation.tolerance, score.patient, score.labelling)
        names = (as_text(score.case.name), as_text(score.class_name))
        rows.append((*names, *map(_cell, figures), *voxels, *about, as_text(score.case.display.title)))
    return as_table(rows)


def summary_table(evaluation: Evaluation) -> str:
    """Return the text of `summary.csv`."""
    rows: list[Sequence[object]] = [
        ("class", "metric", "mean", "low", "high", "patients", "cases", "missed", "false_alarms")
    ]
    for each in summarise(evaluation):
        for name, mean in each.means.items():
            figures = map(_cell, (mean.value, mean.low, mean.high))
            rows.append((as_text(each.name), name, *figures, mean.patients, each.cases, each.missed, each.false_alarms))
    return as_table(rows)


def _summary(name: str, scores: Sequence[Score]) -> ClassSummary:
    present = [score for score in scores if score.true_voxels or score.predicted_voxels]
    return ClassSummary(
        name=name,
        means={metric.name: mean for metric in METRICS if (mean := _mean(metric, present))},
        cases=len({score.case.name for score in present}),
        missed=sum(not score.predicted_voxels for score in present),
        false_alarms=sum(not score.true_voxels for score in present),
    )


def _mean(metric: Metric, scores: Sequence[Score]) -> Mean | None:
    """Each patient counts once, as one person's cases are not independent."""
    by_patient = defaultdict(list)
    for score in scores:
        if not math.isnan(value := metric.of(score)):
            by_patient[score.patient].append(value)
    if not by_patient:
        return None
    values = np.array([np.mean(each) for each in by_patient.values()])
    mean = float(values.mean())
    margin = stats.t.ppf((1 + LEVEL) / 2, len(values) - 1) * stats.sem(values) if len(values) > 1 else math.nan
    low, high = np.clip([mean - margin, mean + margin], *metric.limits).tolist()
    return Mean(mean, low, high, len(values), metric.digits)


def _figure(value: float, digits: int) -> str:
    """A figure that is too small for its digits, as a microscope's volumes in ml are, still shows two."""
    text = f"{value:.2g}" if 0 < abs(value) < 10**-digits else f"{value:.{digits}f}"
    return text.replace("-", "−")


def _cell(value: float) -> str:
    return "" if math.isnan(value) else f"{value:.6g}"
