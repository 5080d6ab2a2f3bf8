"""Judging a round's model: against the previous one, against the labels, and on the pool."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from nextslice.annotations.labels import LabelView
from nextslice.dataset.cases import Dataset, SliceId
from nextslice.evaluation.dice_estimate import Calibration, calibrated, expected_dice
from nextslice.evaluation.label_issues import LabelIssue, label_issues
from nextslice.inference.model import Model
from nextslice.rounds.messages import Job
from nextslice.rounds.worker.prepared import PreparedSlices
from nextslice.scoring.forward import measure
from nextslice.strategies.steps import evenly
from nextslice.training.counts import SegmentationCounts, segmentation_counts
from nextslice.training.examples import Example

CLEARLY_WORSE = 0.02
MIN_JUDGED = 5
"""Validation slices. With fewer, a fall in their Dice is told, but is too likely to be chance to act on."""
PROBED_SLICES = 400
MAX_REVISITS = 64


@dataclass(frozen=True)
class Choice:
    """The model that a round keeps, with its counts on the validation slices."""

    model: Model
    counts: SegmentationCounts
    previous_dice: float | None = None
    rejected_dice: float | None = None


@dataclass(frozen=True)
class Review:
    """What can be said of a model from a job's confirmed slices."""

    job: Job
    labels: LabelView
    training: Mapping[SliceId, Example]
    validation: Mapping[SliceId, Example]

    def choose(self, trained: Model, previous: Model | None) -> Choice:
        """Keep the new model, unless it is clearly worse on validation."""
        judged = list(self.validation.values())
        counts = segmentation_counts(trained.network, judged)
        if previous is None:
            return Choice(trained, counts)
        before = segmentation_counts(previous.network, judged)
        old, new = before.dice, counts.dice
        if new is not None and old is not None and len(judged) >= MIN_JUDGED and new < old - CLEARLY_WORSE:
            return Choice(previous, before, old, rejected_dice=new)
        return Choice(trained, counts, old)

    def label_issues(self, choice: Choice) -> list[LabelIssue]:
        own = segmentation_counts(choice.model.network, list(self.training.values()))
        counts = SegmentationCounts(*map(np.concatenate, zip(own, choice.counts, strict=True)))
        index = self.labels.index
        return label_issues(
            counts, {at: index.of(at.key).confirmed[at.slice][-1].id for at in [*self.training, *self.validation]}
        )

    def estimate(
        self, choice: Choice, previous: Model | None, slices: PreparedSlices, dataset: Dataset
    ) -> tuple[Calibration | None, float | None]:
        """Estimate Dice from the previous model's errors on slices that are new since, and this one's on validation."""
        last = self.job.previous
        unseen, earlier = [choice.counts], None
        if previous and (last is None or last.class_edition == self.job.classes.edition):
            learnt, earlier = (last.labels_version, last.calibration) if last else (0, None)
            volumes = self.labels.index.volumes.items()
            known = {
                (key, i) for key, labels in volumes for e in labels.mask_events if e.id <= learnt for i in e.confirmed
            }
            unseen.append(
                segmentation_counts(previous.network, [e for at, e in self.training.items() if at not in known])
            )
        if (calibration := calibrated(earlier, *unseen)) is None:
            return None, None
        pool = dataset.slices_of(key for key in dataset.by_key if key in slices)
        # The same sample each round, so that the estimates differ by what the model has learnt.
        probes = [pool[row] for row in evenly(len(pool), PROBED_SLICES, np.random.default_rng(0))]
        found = measure(choice.model.network.for_inference(), *slices.with_boxes(probes), ("area", "variance"))
        drawn = sorted({value - 1 for example in self.training.values() for value in example.target.values if value})
        return calibration, expected_dice(calibration, found["area"][:, drawn], found["variance"][:, drawn])

    def revisits(self, model: Model, slices: PreparedSlices) -> list[SliceId]:
        """Return the slices on which the model finds a class that is newer than their label, the most of it first."""
        learnt = {number for number, each in enumerate(model.card.classes, 1) if each.has_example}
        lacking = {
            at: sorted(learnt.intersection(self.labels.newer_classes(at))) for at in [*self.training, *self.validation]
        }
        if not (candidates := [at for at, numbers in lacking.items() if numbers]):
            return []
        found = measure(model.network.for_inference(), *slices.with_boxes(candidates), ("predicted",))["predicted"]
        pixels = {at: found[row, np.subtract(lacking[at], 1)].sum() for row, at in enumerate(candidates)}
        return sorted((at for at in candidates if pixels[at]), key=lambda at: -pixels[at])[:MAX_REVISITS]
