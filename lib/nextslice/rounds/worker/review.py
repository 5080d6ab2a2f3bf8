"""Judging a round's model against the previous one, and finding the labels that lack a class it knows."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nextslice.dataset.cases import SliceId
from nextslice.labels.labels import LabelView
from nextslice.model.inference.model import Model
from nextslice.model.scoring.forward import measure
from nextslice.model.training.counts import SegmentationCounts, segmentation_counts
from nextslice.model.training.examples import Example
from nextslice.rounds.messages import Job
from nextslice.rounds.worker.prepared import PreparedSlices

CLEARLY_WORSE = 0.02
MIN_JUDGED = 5
"""Validation slices. With fewer, a fall in their Dice is told, but is too likely to be chance to act on."""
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

    @cached_property
    def changed(self) -> set[SliceId]:
        """The slices whose label has come or changed since the previous round."""
        last = self.job.previous
        return self.labels.index.changed_since(last.labels_version if last else 0)

    @cached_property
    def unseen(self) -> list[SliceId]:
        """The training slices that had no label at all in the previous round."""
        last, index = self.job.previous, self.labels.index
        learnt = last.labels_version if last else 0
        known = {
            SliceId(key, i)
            for key in {at.key for at in self.changed}
            for event in index.of(key).mask_events
            if event.id <= learnt
            for i in event.confirmed
        }
        return [at for at in self.training if at in self.changed and at not in known]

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
