"""Measuring a round's model: its checks, its Dice estimate, the next audits, and the labels that look wrong."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from nextslice.arrays import Array, Floats
from nextslice.dataset.cases import SliceId
from nextslice.labels.split import ValidationSplit
from nextslice.model.inference.forward import run_network
from nextslice.model.inference.model import Model
from nextslice.model.inference.plan import by_window
from nextslice.model.networks.base import Output
from nextslice.model.training.counts import segmentation_counts
from nextslice.model.training.examples import Example
from nextslice.rounds.estimate.caution import Caution
from nextslice.rounds.estimate.checks import MAX_CHECKS, Check, CheckLog, ClassCheck, sketch
from nextslice.rounds.estimate.dice_estimate import estimate_dice
from nextslice.rounds.estimate.label_issues import LabelIssue, PackedFlags, find_mistake, learnt_classes
from nextslice.rounds.estimate.pool_sample import PoolSample, sampled_slices
from nextslice.rounds.quick.teachable import is_teachable
from nextslice.rounds.records import Assessment
from nextslice.rounds.worker.labelled import LabelledSlices
from nextslice.rounds.worker.measurer import Measurer
from nextslice.rounds.worker.prepared import PreparedSlices
from nextslice.strategies.steps import evenly

AUDITS = 32
"""Enough for annotators who get far ahead of training."""
CHECKS_A_SIDE = MAX_CHECKS // 3
"""In one round, so that one import does not push out all earlier checks."""
MAX_ISSUES = 100
MIN_LEARNT_FROM = 24
"""Slices. If a model with fewer disagrees with a label that is new to it, the fault is mostly its own."""


@dataclass(frozen=True)
class Assessor:
    """Assesses a round's model. New labels are compared with the previous model, which has not trained on them."""

    labelled: LabelledSlices
    slices: PreparedSlices
    split: ValidationSplit
    seed: int
    caution: Caution
    has_seen_pool: bool = False
    """Whether the model may have been taught on unlabelled slices. It is surer of those than of a new image."""

    def assess(self, measurer: Measurer, previous: Model | None) -> Assessment:
        split = self.split
        model = measurer.model
        wanted = [
            case for key, case in split.dataset.by_key.items() if key in self.slices and key not in split.unwanted
        ]
        sample = self._sample(measurer, sampled_slices(wanted, split.label_index, self._is_fair))
        evidence = self._evidence(model, previous, sample.doubt)
        answers = len({split.label_index.supervision(at).version for at in self.labelled.training})
        estimate = estimate_dice(
            evidence.checks,
            sample,
            since=evidence.since,
            learnt_from=len(self.labelled.training),
            answers=answers,
            cases=len(wanted),
            caution=self.caution,
        )
        drawn = sample.audits([each.checked for each in estimate.classes], AUDITS, self._rng)
        cleared = self._cleared()
        return Assessment(
            estimate=estimate,
            evidence=evidence,
            audits=[at for at in drawn if not split.is_reserved(at.key)],
            issues=[issue for issue in self._issues(model, previous) if issue.slice_id not in cleared][:MAX_ISSUES],
            cleared=list(cleared.items()),
        )

    def _is_fair(self, at: SliceId) -> bool:
        """All teachable slices are left out. Without only the taught ones, the harder ones would remain."""
        return not (self.has_seen_pool and is_teachable(at, self.split))

    @cached_property
    def _rng(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.labelled.job.round, 2])

    @cached_property
    def _examples(self) -> dict[SliceId, Example]:
        return {**self.labelled.training, **self.labelled.validation}

    @property
    def _earlier(self) -> Assessment | None:
        """The previous round's assessment, if it is about the same classes."""
        job = self.labelled.job
        return job.previous.assessment if job.previous and job.previous.class_edition == job.classes.edition else None

    def _version(self, at: SliceId) -> int:
        """The newest event on a slice. A signature counts too, as its author has looked at the label again."""
        return self.labelled.labels.index.of(at.key).confirmed[at.slice][-1].id

    def _evidence(self, model: Model, previous: Model | None, doubt: tuple[float, ...]) -> CheckLog:
        keys = self.split.dataset.by_key
        training = len(self.labelled.training)
        evidence = self._earlier.evidence if self._earlier and previous else None
        if evidence is None or not evidence.fits(keys):
            evidence = CheckLog(since=self.labelled.job.round, pool=sketch(keys))
        new = []
        if previous:
            new += self._checks(previous, self.labelled.unseen, training - len(self.labelled.unseen), evidence.doubt)
        new += self._checks(model, list(self.labelled.validation), training, doubt)
        gone = {check.at for check in evidence.checks} - self._examples.keys()
        return evidence.updated(new, outdated=self.labelled.changed | gone).model_copy(update={"doubt": doubt})

    def _checks(
        self, model: Model, slices: Sequence[SliceId], learnt_from: int, doubt: tuple[float, ...]
    ) -> list[Check]:
        slices = self.labelled.for_testing(slices)
        slices = [slices[row] for row in evenly(len(slices), CHECKS_A_SIDE, self._rng)]
        counts = segmentation_counts(model.network, [self._examples[at] for at in slices])
        rows = np.stack([counts.predicted, counts.variance, counts.true, counts.wrong], axis=2).astype(float)
        checks = []
        for at, row in zip(slices, rows, strict=True):
            # A box stands for its whole slice, so that slices which are as crowded borrow their errors from it.
            classes: list[ClassCheck | None] = [None] * len(row)
            for number, known in self._judged(model, at).items():
                classes[number - 1] = ClassCheck(*(row[number - 1] / known.mean()).round(2).tolist())
            if any(classes):
                checks.append(Check(at=at, learnt_from=learnt_from, classes=tuple(classes), doubt=doubt))
        return checks

    def _judged(self, model: Model, at: SliceId) -> dict[int, Array]:
        """The classes on which a model and a slice's label can be compared, each with flags for where."""
        target = self._examples[at].target
        everywhere = np.ones((target.box.height, target.box.width), bool)
        known = {number: target.box.crop(part) for number, part in target.partly_known.items()}
        known |= dict.fromkeys(target.answered, everywhere)
        return {
            number: known[number]
            for number, each in enumerate(model.card.classes, 1)
            if each.has_example and number in known and known[number].any()
        }

    def _sample(self, measurer: Measurer, slices: Sequence[SliceId]) -> PoolSample:
        if not slices:
            return PoolSample([], *np.zeros((2, 0, len(measurer.model.card.classes))))
        found = measurer.sample(slices, ("predicted", "variance"))
        return PoolSample(slices, found["predicted"], found["variance"])

    def _cleared(self) -> dict[SliceId, int]:
        """The listed slices that someone has answered again, for as long as that answer stands."""
        last = self.labelled.job.previous
        if not (earlier := last.assessment if last else None):
            return {}
        listed = {issue.slice_id: issue.version for issue in earlier.issues if issue.slice_id in self._examples}
        answered = {at: self._version(at) for at, version in listed.items() if self._version(at) != version}
        kept = [at for at, _ in earlier.cleared if at in self._examples and at not in self.labelled.changed]
        return {at: self._version(at) for at in kept} | answered

    def _issues(self, model: Model, previous: Model | None) -> list[LabelIssue]:
        """What a model found before it trained on a label stays listed, as one round learns a wrong label by heart."""
        training = list(self.labelled.training.values())
        some = [training[row] for row in evenly(len(training), MAX_CHECKS, self._rng)]
        learnt = learnt_classes(segmentation_counts(model.network, some))
        found = self._mistakes(model, list(self._examples), learnt, is_previous=False)
        if previous and len(training) - len(self.labelled.unseen) >= MIN_LEARNT_FROM:
            found = self._mistakes(previous, self.labelled.unseen, learnt, is_previous=True) | found
        earlier = [each for each in self._earlier.issues if each.kind != "differs"] if self._earlier else []
        issues = {
            each.slice_id: each
            for each in earlier
            if each.slice_id in self.labelled.training and each.version == self._version(each.slice_id)
        }
        issues |= found
        return sorted(issues.values(), key=lambda issue: (issue.kind == "differs", issue.dice))

    def _mistakes(
        self, model: Model, slices: Sequence[SliceId], learnt: set[int], *, is_previous: bool
    ) -> dict[SliceId, LabelIssue]:
        network = model.network.for_inference()
        slices = self.labelled.for_testing(slices)
        found = {}
        for window, rows in by_window([self._examples[at].target.box for at in slices], self.slices.plan.size).items():
            images = [window.crop(self._examples[slices[row]].image) for row in rows]
            batches = run_network(network, images, (window.height, window.width), _probabilities, mixed=True)
            for at, p in zip((slices[row] for row in rows), chain.from_iterable(batches), strict=True):
                target = self._examples[at].target
                label = np.array(target.values, np.uint8)[target.box.crop(target.coverage).argmax(axis=0)]
                judged = self._judged(model, at)
                own = target.box.within(window).crop(p)
                for number, known in judged.items():
                    own[number] *= known  # what the model finds outside a box is not missing from its label
                classes = [number for number in judged if number in learnt]
                has_trained = not is_previous and at in self.labelled.training
                if finding := find_mistake(label, own, classes, self._areas, has_trained=has_trained):
                    seen = PackedFlags.of(own.argmax(axis=0) == finding.classes[-1])
                    about = {"version": self._version(at), "seen": seen, **finding._asdict()}
                    found[at] = LabelIssue(key=at.key, slice=at.slice, **about)
        return found

    @cached_property
    def _areas(self) -> Floats:
        """Each class's median area on the labels that show it."""
        areas: list[list[float]] = [[] for _ in self.labelled.job.classes.classes]
        for target in (example.target for example in self._examples.values()):
            for value, plane in zip(target.values, target.coverage, strict=True):
                if value:
                    areas[value - 1].append(float(plane.sum()) / 255)
        return np.array([np.median(each) if each else np.inf for each in areas])


def _probabilities(output: Output, rows: slice) -> Floats:
    return output.logits.float().softmax(dim=1).cpu().numpy()
