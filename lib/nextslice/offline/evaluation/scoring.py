"""Scoring masks against a study's signed test cases."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from nextslice.arrays import Array, Mask
from nextslice.dataset.cases import Case
from nextslice.dataset.screen import stack
from nextslice.dataset.screen.pixels import Pixels
from nextslice.errors import UserError
from nextslice.images.image import Image
from nextslice.images.slicing import planes
from nextslice.labels.events import Import, SplitMark
from nextslice.labels.index import VolumeLabels
from nextslice.labels.labels import LabelView
from nextslice.labels.masks.layers import is_wholly_labelled
from nextslice.labels.patients import Patients
from nextslice.labels.snapshot import Snapshot
from nextslice.labels.standing import voxel_ml
from nextslice.offline.evaluation import metrics
from nextslice.offline.evaluation.pictures import TwoMasks
from nextslice.offline.export.scale import Scale, Unit, is_clip

WORST_SHOWN = 8
TOLERATED_PIXELS = 2
Labelling = Literal["prediction hidden", "prediction not hidden", "imported"]


@dataclass(frozen=True)
class Score:
    """How one class of one case was segmented. A metric is NaN where it is not defined."""

    case: Case
    patient: int
    class_name: str
    dice: float
    surface_dice: float
    hd95: float
    true_voxels: int
    predicted_voxels: int
    labelling: Labelling

    @property
    def volume_error_ml(self) -> float:
        return (self.predicted_voxels - self.true_voxels) * (voxel_ml(self.case.volume.layout) or math.nan)

    @property
    def volume_error_percent(self) -> float:
        return 100 * (self.predicted_voxels / self.true_voxels - 1) if self.true_voxels else math.nan


@dataclass(frozen=True)
class Failure:
    """A case's worst class, on the slice where most of its pixels are wrong."""

    score: Score
    slice: int
    picture: TwoMasks


@dataclass
class Evaluation:
    """The scores of some masks on a study's test cases."""

    unit: Unit
    tolerance: float
    """Of the surface Dice, in `unit`."""
    scores: list[Score] = field(default_factory=list)
    worst: list[Failure] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """The cases that could not be scored, each with the cause."""

    @property
    def cases(self) -> dict[str, Score]:
        """One score of each case, by its key."""
        return {score.case.volume.key: score for score in self.scores}

    @property
    def patients(self) -> int:
        return len({score.patient for score in self.scores})


def finished_test_cases(study: Snapshot, labels: LabelView, *, unsigned: bool = False) -> list[Case]:
    """List the signed test cases. With `unsigned`, also those whose every slice has an exact label."""

    def is_finished(case: Case) -> bool:
        known = labels.index.of(case.volume.key)
        if not known.is_test_case:
            return False
        if known.signed(labels.classes):
            return True
        return unsigned and not known.rough and is_wholly_labelled(labels, case.volume)

    return sorted(filter(is_finished, study.dataset.cases), key=lambda case: case.name)


def evaluate(
    study: Snapshot,
    labels: LabelView,
    cases: Sequence[Case],
    mask_of: Callable[[Case, Image], Mask],
    *,
    tolerance: float | None = None,
    progress: Callable[[Sequence[Case]], Iterable[Case]] = iter,
) -> Evaluation:
    """Compare the masks that `mask_of` gives with these cases' labels.

    Args:
        tolerance: Of the surface Dice, in the evaluation's unit. By default, two of the usual pixels.
    """
    scales = _scales(cases)
    pixel = np.median([np.delete(scales[case.name].spacing, case.volume.axis).max() for case in cases])
    result = Evaluation(scales[cases[0].name].unit, tolerance or float(f"{TOLERATED_PIXELS * pixel:.2g}"))
    patients: dict[str, int] = {}
    for case in progress(cases):
        try:
            image = case.read()
            predicted = mask_of(case, image)
        except UserError as error:
            result.problems.append(f"{case.name}: {str(error).rstrip('.')}.")
            continue
        patient = patients.setdefault(Patients.of(study.dataset).volumes_with(case.volume.key)[0], len(patients) + 1)
        labelling = how_labelled(labels.index.of(case.volume.key))
        true = labels.final(case.volume)
        found: list[Failure] = []
        for number, name in enumerate(labels.classes.names, 1):
            ours = labels.classes.pixels_of(predicted, number)
            theirs = labels.classes.pixels_of(true, number)
            borders = _borders(ours, theirs, case, scales[case.name])
            score = Score(
                case=case,
                patient=patient,
                class_name=name,
                dice=metrics.compare(ours, theirs, None).dice,
                surface_dice=metrics.surface_dice(*borders, tolerance=result.tolerance),
                hd95=metrics.hd95(*borders),
                true_voxels=int(np.count_nonzero(theirs)),
                predicted_voxels=int(np.count_nonzero(ours)),
                labelling=labelling,
            )
            result.scores.append(score)
            if score.dice < 1 and not (found and found[0].score.dice <= score.dice):
                found = [_failure(score, image, ours, theirs)]
        result.worst = sorted([*result.worst, *found], key=lambda each: each.score.dice)[:WORST_SHOWN]
    return result


def how_labelled(known: VolumeLabels) -> Labelling:
    """Say whether the model could have had a part in a test case's label."""
    last = max(event.id for history in known.confirmed.values() for event in history)
    made_by = [event for index in known.confirmed for event in known.confirmed[index]]
    if all(isinstance(event, Import) for event in made_by):
        return "imported"
    until = known.signature.id if known.signature else last
    events = [event for event in known.events if event.id <= until and not isinstance(event, Import)]
    marks = [event for event in events if isinstance(event, SplitMark)]
    was_hidden = isinstance(events[0], SplitMark) and all(mark.is_blind for mark in marks)
    return "prediction hidden" if was_hidden else "prediction not hidden"


def _scales(cases: Sequence[Case]) -> dict[str, Scale]:
    """Distances can be averaged only in one unit. If the cases have several, all are measured in pixels."""
    scales = {case.name: Scale.of(case.volume, case) for case in cases}
    if len({scale.unit for scale in scales.values()}) > 1:
        return dict.fromkeys(scales, Scale("px", np.ones(3)))
    return scales


def _borders(ours: Array, theirs: Array, case: Case, scale: Scale) -> tuple[Array, Array]:
    """The frames of a clip have no distance between them, so its borders are compared frame by frame."""
    axis = case.volume.axis
    if not is_clip(case.volume):
        return metrics.border_distances(ours, theirs, scale.spacing)
    spacing = np.delete(scale.spacing, axis)
    frames = zip(planes(ours, axis), planes(theirs, axis), strict=True)
    outward, inward = zip(*(metrics.border_distances(*frame, spacing) for frame in frames), strict=True)
    return np.concatenate(outward), np.concatenate(inward)


def _failure(score: Score, image: Image, ours: Array, theirs: Array) -> Failure:
    case = score.case
    volume = case.volume
    index = int(planes(ours != theirs, volume.axis).sum(axis=(1, 2)).argmax())
    width, height = volume.slicing.spacing_mm
    picture = TwoMasks(
        image=Pixels(volume, image.voxels, case.display).shades(index),
        truth=stack.pictures(volume, theirs)[index].astype(np.uint8),
        predicted=stack.pictures(volume, ours)[index].astype(np.uint8),
        aspect=height / width,
    )
    return Failure(score, index, picture)
