"""A round as the worker does it: prepare, train, review, score."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from typing import ClassVar

import torch

from nextslice.dataset.cases import Case, Dataset, SliceId, Volume
from nextslice.dataset.catalog import Catalog
from nextslice.dataset.state.database import Database
from nextslice.dataset.voxels import VoxelCache
from nextslice.errors import ConflictError, UserError
from nextslice.images.slicing import plane_of_axis, planes
from nextslice.labels.events import Split
from nextslice.labels.labels import Labels, LabelView
from nextslice.labels.split import ValidationSplit
from nextslice.model.inference.model import Model
from nextslice.model.inference.plan import Plan, is_ct
from nextslice.model.networks.gate import Gate
from nextslice.model.scoring.pool import measures_for
from nextslice.model.training.ct_window import Tissues, tissues_in
from nextslice.model.training.examples import Example, Target
from nextslice.model.training.new_classes import with_new_classes
from nextslice.model.training.planning import Evidence
from nextslice.model.training.shapes import Shapes, shapes_in
from nextslice.model.training.trainer import train
from nextslice.rounds.messages import Job, Report, Setup
from nextslice.rounds.records import Round, Rounds, WeakLabels
from nextslice.rounds.worker.assessment import Assessor
from nextslice.rounds.worker.design import Designer, Start
from nextslice.rounds.worker.measurer import Measurer
from nextslice.rounds.worker.pool_scores import PoolScores, computed_for, score_pool
from nextslice.rounds.worker.prepared import PreparedSlices
from nextslice.rounds.worker.review import Review
from nextslice.rounds.worker.trial import after_trial

ProgressCallback = Callable[[str, int, int], None]
"""Called with the stage, how much of it is done, and of how much. It may raise to stop the work."""


@dataclass(frozen=True)
class RoundContext:
    """What every part of one job works on."""

    job: Job
    labels: LabelView
    slices: PreparedSlices
    split: ValidationSplit
    report_progress: ProgressCallback

    def measurer(self, model: Model) -> Measurer:
        return Measurer(model, self.slices, measures_for(computed_for(self.job)))


@dataclass(frozen=True)
class TrainingSet:
    """What a round learns from."""

    examples: Sequence[Example]
    masks: int
    """How many confirmed slices are among them."""
    shown_classes: set[int]
    """The classes that some example has a pixel of."""
    weak_labels: WeakLabels | None = None
    gate: Gate | None = None
    """What the round's model is to be served behind."""


@dataclass
class _Label:
    """What has been worked out from one version of a slice's label."""

    version: tuple[int, int]
    shapes: Shapes
    tissues: Tissues | None = None
    targets: dict[Plan, Target] = field(default_factory=dict)


class RoundRunner:
    """Reads the store, and writes only the round's model and scores. The server then commits the round.

    It learns from confirmed slices alone. Another method overrides `DESIGNER`, `training_set` and `score`.
    """

    DESIGNER: ClassVar[type[Designer]] = Designer

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.device = torch.device(setup.device)
        self._database = Database(setup.state, read_only=True)
        self._labels = Labels(self._database, setup.state)
        self.rounds = Rounds(self._database, setup.state)
        self._slices: PreparedSlices | None = None
        self._voxels = VoxelCache(setup.state / "cache")
        self._known: dict[SliceId, _Label] = {}

    def run(self, job: Job, report_progress: ProgressCallback) -> Iterator[Report]:
        """Do a job, and yield its results. If only the dashboard wants a map, they come first without it."""
        started = time.perf_counter()
        self._labels.catch_up(job.labels_version)
        labels = self._labels.now(job.classes)
        catalog = Catalog(self._database, self.setup.studies, plane=self.setup.settings.plane)
        dataset = catalog.as_stored(labels.index.volumes)
        if not dataset.cases:
            raise UserError("The study has no images.")
        split = ValidationSplit(dataset, labels.index, self.setup.recipe.validation, job.image_classes.unwanted)
        model, start = Model.load(job.model, self.device) if job.model else None, None
        if job.train or model is None:
            start = self.DESIGNER(self.setup).start(model, self._evidence(labels, dataset), job.classes)
            model = start.model
        slices = self._prepare(model.card.plan, dataset, report_progress)
        context, record = RoundContext(job, labels, slices, split, report_progress), None
        if start and job.train:
            measurer, record = self._train(context, start, started)
        else:
            measurer = context.measurer(model)

        def results(found: PoolScores) -> Report:
            found.scores.save(self.rounds.scores_path(job.round))
            timed = record and record.model_copy(update={"seconds": record.seconds | found.seconds})
            return Report(status="DONE", has_results=True, record=timed, message=found.problem)

        found = self.score(context, measurer)
        if found.lacks_map and (job.draws_map or "umap" in job.needs):
            if "umap" not in job.needs:
                yield results(found).model_copy(update={"status": "RUNNING", "stage": "mapping"})
            found = found.with_map(seed=self.setup.settings.seed_of(job.round), device=self.device)
        yield results(found)

    def training_set(self, context: RoundContext, model: Model, *, is_new: bool) -> TrainingSet:
        if not (examples := list(self.examples(context, "training").values())):
            raise UserError("No confirmed slice belongs to an image that is still in the study.")
        return TrainingSet(examples, len(examples), {value for example in examples for value in example.target.values})

    def score(self, context: RoundContext, measurer: Measurer) -> PoolScores:
        progress = partial(context.report_progress, "scoring")
        return score_pool(self.setup, context.job, measurer, context.slices, context.split, progress)

    def examples(self, context: RoundContext, side: Split) -> dict[SliceId, Example]:
        """Return one side's confirmed slices."""
        slices, by_key = context.slices, context.split.dataset.by_key
        confirmed = [at for at in _for_training(context.labels, context.split.dataset, side) if at.key in slices]
        return {at: Example(slices[at], self._target(context, by_key[at.key].volume, at)) for at in confirmed}

    def _train(self, context: RoundContext, design: Start, started: float) -> tuple[Measurer, Round]:
        job, settings, is_new = context.job, self.setup.settings, design.is_new
        progress = partial(context.report_progress, "training")
        self.rounds.discard(job.round)
        training_set = self.training_set(context, design.model, is_new=is_new)
        review = Review(job, context.labels, self.examples(context, "training"), self.examples(context, "validation"))
        seconds, started = {"prepare": time.perf_counter() - started}, time.perf_counter()

        if not (job.steps or settings.steps):
            design = after_trial(design, review, seed=settings.seed, progress=progress)
        start, recipe = design.model, design.recipe
        steps = (
            job.steps
            or settings.steps
            or recipe.steps_for(training_set.masks if is_new or design.has_new_grid else job.new_slices, first=is_new)
        )
        unseen = start.card.without_example
        network, new = start.network, unseen & training_set.shown_classes
        if new and not is_new and len(unseen) < len(start.card.classes):
            network = with_new_classes(network, training_set.examples, new)
        network, loss = train(
            network,
            training_set.examples,
            recipe.model_copy(update={"steps": steps}),
            seed=(settings.seed, job.round),
            first=is_new,
            unseen=unseen - new,
            progress=progress,
        )
        classes = tuple(
            each.model_copy(update={"has_example": each.has_example or number in training_set.shown_classes})
            for number, each in enumerate(start.card.classes, 1)
        )
        previous = None if is_new else start
        choice = review.choose(Model(start.card.model_copy(update={"classes": classes}), network), previous)
        replace(choice.model, gate=training_set.gate).save(self.rounds.model_path(job.round))
        seconds["train"], started = time.perf_counter() - started, time.perf_counter()

        measurer = context.measurer(choice.model)
        assessment = Assessor(review, context.slices, context.split, settings.seed).assess(measurer, previous)
        revisits = review.revisits(choice.model, context.slices)
        return measurer, Round(
            number=job.round,
            finished=datetime.now(UTC),
            seed=settings.seed,
            recipe=recipe.name,
            device=str(self.device),
            labels_version=job.labels_version,
            class_edition=job.classes.edition,
            training_slices=training_set.masks,
            validation_slices=len(review.validation),
            loss=loss,
            validation_dice=choice.counts.dice,
            previous_dice=choice.previous_dice,
            rejected_dice=choice.rejected_dice,
            seconds=seconds | {"review": time.perf_counter() - started},
            weak_labels=training_set.weak_labels,
            assessment=assessment,
            revisits=revisits,
        )

    def _evidence(self, labels: LabelView, dataset: Dataset) -> Evidence:
        volumes = [case.volume for case in dataset.cases]
        confirmed = _for_training(labels, dataset, "training")
        shapes = [self._label(labels, dataset.by_key[at.key].volume, at).shapes for at in confirmed]
        slicings, intensities = [volume.slicing for volume in volumes], [volume.intensity for volume in volumes]
        sliced = [plane_of_axis(volume.layout.grid, volume.axis) for volume in volumes if volume.slices > 1]
        tissues = [self._tissues(labels, dataset.by_key[at.key], at) for at in confirmed] if is_ct(intensities) else []
        return Evidence(slicings, intensities, dataset.thumbnails, shapes, labels.classes.names, sliced, tissues)

    def _tissues(self, labels: LabelView, case: Case, at: SliceId) -> Tissues:
        label = self._label(labels, case.volume, at)
        if label.tissues is None and label.shapes:
            with suppress(ConflictError):  # its file has just changed
                values = planes(self._voxels.of(case)[0], case.volume.axis)[at.slice]
                label.tissues = tissues_in(values, labels.label(labels.index.of(at.key).confirmed[at.slice], at.slice))
        return label.tissues or {}

    def _prepare(self, plan: Plan, dataset: Dataset, report_progress: ProgressCallback) -> PreparedSlices:
        if self._slices is None or self._slices.plan != plan:
            self._slices = PreparedSlices(self.setup.state / "cache", plan)
        self._slices.add(dataset.cases, partial(report_progress, "preparing"))
        return self._slices

    def _label(self, labels: LabelView, volume: Volume, at: SliceId) -> _Label:
        history = labels.index.of(at.key).confirmed[at.slice]
        version = (history[-1].id, labels.classes.revision)
        if at not in self._known or self._known[at].version != version:
            mask = volume.slicing.upright(labels.label(history, at.slice))
            self._known[at] = _Label(version, shapes_in(mask, volume.slicing.spacing_mm))
        return self._known[at]

    def _target(self, context: RoundContext, volume: Volume, at: SliceId) -> Target:
        labels, plan, upright = context.labels, context.slices.plan, volume.slicing.upright
        label = self._label(labels, volume, at)
        if plan not in label.targets:
            history = labels.index.of(at.key).confirmed[at.slice]
            mask, coverage = upright(labels.label(history, at.slice)), labels.coverage(history, at.slice)
            parts = {number: upright(coverage.flags(number)) for number in coverage.partial}
            label.targets = {plan: Target.of(mask, coverage.whole, plan, plan.box(volume.slicing), parts)}
        return label.targets[plan]


def _for_training(labels: LabelView, dataset: Dataset, side: Split) -> list[SliceId]:
    """One side's slices, sorted, so that the order of the answers does not change the model."""
    present = (at for at in labels.index.confirmed(side) if at.key in dataset.by_key)
    return sorted(at for at in present if at.slice in labels.index.of(at.key).for_training)
