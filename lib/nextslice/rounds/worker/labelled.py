"""A round's labelled slices: which are new, which of two models they prefer, and which lack a class."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nextslice.dataset.cases import SliceId
from nextslice.labels.index import LabelIndex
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
MAX_COMPARED = 24


@dataclass(frozen=True)
class KeptModel:
    """The model that a round keeps, with its counts on the validation slices."""

    model: Model
    counts: SegmentationCounts
    previous_dice: float | None = None
    rejected_dice: float | None = None


@dataclass(frozen=True)
class LabelledSlices:
    """The slices that a job learns from and is validated on, and what they say of a model."""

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
        """The training slices that the previous round did not learn from, with any label."""
        learnt = self.job.previous.labels_version if self.job.previous else 0
        keys = {at.key for at in self.changed}
        then = LabelIndex().after(*(e for key in keys for e in self.labels.index.of(key).events if e.id <= learnt))
        return [at for at in self.training if at in self.changed and at.slice not in then.of(at.key).for_training]

    def for_testing(self, slices: Iterable[SliceId]) -> list[SliceId]:
        """Return those of these slices that a model's Dice may be measured against."""
        return [at for at in slices if self.labels.index.supervision(at).can_test]

    def choose(self, trained: Model, previous: Model | None) -> KeptModel:
        """Keep the new model, unless it is clearly worse on validation."""
        judged = list(self.validation.values())
        counts = segmentation_counts(trained.network, judged)
        if previous is None:
            return KeptModel(trained, counts)
        before = segmentation_counts(previous.network, judged)
        old = before.dice
        new = counts.dice
        if new is not None and old is not None and len(judged) >= MIN_JUDGED and new < old - CLEARLY_WORSE:
            return KeptModel(previous, before, old, rejected_dice=new)
        return KeptModel(trained, counts, old)

    def agreement(self, previous: Model | None) -> dict[str, float]:
        """Return each class's Dice on the new labels that show it, averaged with the last round's figure."""
        if previous is None or self.job.previous is None:
            return {}
        found = dict(self.job.previous.agreement)
        new = [self.training[at] for at in self.unseen if self.training[at].has_foreground]
        counts = segmentation_counts(previous.network, new[:MAX_COMPARED])
        dice = 2 * counts.overlap / (counts.predicted + counts.true + 1)
        for key, own, true in zip(self.job.classes.ids, dice.T, counts.true.T, strict=True):
            if true.any():
                now = float(own[true > 0].mean())
                found[key] = (found.get(key, now) + now) / 2
        return found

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
