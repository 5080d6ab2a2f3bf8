"""What a round can say of its own model with no test set: how good it is, and which labels it cannot believe.

Slices are picked for being hard, so the Dice on them is too low. What carries over to the pool is how many
pixels are wrong for each one that the model expects to be. That ratio is taken on slices that a model has not
trained on, and the pool's own expected errors are scaled by it.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from nextslice.annotations.split import ValidationSplit
from nextslice.arrays import Floats
from nextslice.dataset.cases import SliceId
from nextslice.inference.model import Model
from nextslice.networks.base import Network
from nextslice.rounds.messages import Job
from nextslice.rounds.records import Calibration, LabelIssue
from nextslice.rounds.worker.prepared import PreparedSlices
from nextslice.scoring.forward import measure
from nextslice.strategies.steps import evenly
from nextslice.training.counts import SegmentationCounts, segmentation_counts
from nextslice.training.examples import Example

PROBED_SLICES = 400
MEMORY = 0.5
"""What is left of the earlier rounds' evidence after each batch of new slices, as the ratio drifts in training."""
MIN_SLICES = 4
SUSPECTS = 12


def estimate_dice(
    job: Job,
    slices: PreparedSlices,
    split: ValidationSplit,
    previous: Model | None,
    model: Model,
    *,
    training: Mapping[SliceId, Example],
    validation: Mapping[SliceId, Example],
) -> tuple[Calibration | None, float | None]:
    """From the previous model's errors on the slices that are new since, and this one's on validation."""
    learnt = job.previous.labels_version if job.previous else 0
    known = {
        (key, i)
        for key, labels in split.label_index.volumes.items()
        for v in labels.versions
        if v.id <= learnt
        for i in v.confirmed
    }
    unseen = [segmentation_counts(model.network, list(validation.values()))]
    if previous:
        unseen.append(
            segmentation_counts(previous.network, [example for at, example in training.items() if at not in known])
        )
    calibration = calibrated(job.previous.calibration if job.previous and previous else None, *unseen)
    if calibration is None:
        return None, None

    pool = split.dataset.slices_of(key for key in split.dataset.by_key if key in slices)
    # The same sample each round, so that the estimates differ by what the model has learnt.
    probes = [pool[row] for row in evenly(len(pool), PROBED_SLICES, np.random.default_rng(0))]
    found = measure(
        model.network.for_inference(), *slices.with_boxes(probes), ("area", "variance"), lambda done, total: None
    )
    drawn = sorted({value - 1 for example in training.values() for value in example.target.values if value})
    return calibration, expected_dice(calibration, found["area"][:, drawn], found["variance"][:, drawn])


def calibrated(earlier: Calibration | None, *unseen: SegmentationCounts) -> Calibration | None:
    """`unseen` are models' tallies on slices that they had not trained on."""
    if not (slices := sum(len(found.wrong) for found in unseen)):
        return earlier
    earlier = earlier or Calibration(slices=0, wrong=0, variance=0)
    return Calibration(
        slices=earlier.slices + slices,
        wrong=MEMORY * earlier.wrong + sum(float(found.wrong.sum()) for found in unseen),
        variance=MEMORY * earlier.variance + sum(float(found.variance.sum()) for found in unseen),
    )


def expected_dice(calibration: Calibration, areas: Floats, variances: Floats) -> float | None:
    """The arrays have a row for each slice of a sample of the pool, and a column for each class to average over."""
    if calibration.slices < MIN_SLICES or calibration.variance == 0 or not areas.size:
        return None
    wrong = calibration.wrong / calibration.variance * variances.sum(axis=0)
    return float(np.clip(1 - wrong / (2 * areas.sum(axis=0)).clip(min=1e-6), 0, 1).mean())


def suspects(
    network: Network, examples: Mapping[SliceId, Example], versions: Mapping[SliceId, int]
) -> list[LabelIssue]:
    """Errors count against the slice's structures plus typical ones, or every sliver at an organ's end would lead."""
    found = segmentation_counts(network, list(examples.values()))
    wrong, sizes = found.wrong.sum(axis=1), (found.predicted + found.true).sum(axis=1)
    if not wrong.any():
        return []
    shares = wrong / (sizes + np.median(sizes[sizes > 0]))
    slices: Sequence[SliceId] = list(examples)
    return [
        LabelIssue(
            key=slices[row].key,
            slice=slices[row].slice,
            version=versions[slices[row]],
            dice=max(0.0, 1 - float(wrong[row] / sizes[row])),
        )
        for row in np.argsort(-shares, kind="stable")[:SUSPECTS]
        if wrong[row]
    ]
