"""A round as the worker does it: prepare, train, score."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

import torch

from nextslice.annotations.events import Split
from nextslice.annotations.labels import Labels
from nextslice.annotations.split import ValidationSplit
from nextslice.dataset.cases import Dataset, SliceId, Volume
from nextslice.dataset.catalog import Catalog
from nextslice.errors import UserError
from nextslice.evaluation.dice_estimate import estimate_dice, suspects
from nextslice.inference.model import Model, ModelCard
from nextslice.inference.plan import Plan
from nextslice.rounds.messages import Job, Report, Setup, Stage
from nextslice.rounds.records import Round, Rounds, WeakLabels
from nextslice.rounds.worker.pool_scores import PoolScores, score_pool
from nextslice.rounds.worker.prepared import PreparedSlices
from nextslice.storage.database import Database
from nextslice.training.counts import segmentation_counts
from nextslice.training.examples import Example, Target
from nextslice.training.trainer import train

CLEARLY_WORSE = 0.02
MIN_JUDGED = 5
"""Validation slices. With fewer, a fall in their Dice is told, but is too likely to be chance to act on."""

ProgressCallback = Callable[[Stage, int, int], None]
"""Told the stage, and how much of it is done. It may raise to stop the work."""


@dataclass(frozen=True)
class RoundContext:
    """What every part of one job works on."""

    job: Job
    slices: PreparedSlices
    split: ValidationSplit
    report_progress: ProgressCallback


@dataclass(frozen=True)
class TrainingSet:
    """What a round learns from."""

    examples: Sequence[Example]
    masks: int
    """How many confirmed slices are among them."""
    weak_labels: WeakLabels | None = None


class RoundRunner:
    """Reads the store, and writes only the round's model and scores. The server then commits the round."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._device = torch.device(setup.device)
        self._database = Database(setup.state, read_only=True)
        self._labels = Labels(self._database, setup.state)
        self._labels.classes = setup.classes
        self._rounds = Rounds(self._database, setup.state)
        self._slices: PreparedSlices | None = None
        self._targets: dict[SliceId, tuple[int, Target]] = {}

    def run(self, job: Job, report_progress: ProgressCallback) -> Report:
        started = time.perf_counter()
        self._labels.catch_up(job.labels_version)
        catalog = Catalog(self._database, self._setup.studies, plane=self._setup.settings.plane)
        dataset = catalog.as_stored(self._labels.label_index.volumes)
        if not dataset.cases:
            raise UserError("The study has no images.")
        split = ValidationSplit(dataset, self._labels.label_index, self._setup.recipe.validation, job.unwanted)
        model, is_new = self._start_model(job, dataset)
        context = RoundContext(job, self._prepare(model.card.plan, dataset, report_progress), split, report_progress)
        if not job.train:
            return Report(status="DONE", message=self._score(context, model).problem)
        return self._round(context, model, is_new=is_new, started=started)

    def _round(self, context: RoundContext, model: Model, *, is_new: bool, started: float) -> Report:
        job, recipe, seed = context.job, self._setup.recipe, self._setup.settings.seed
        self._rounds.discard(job.round)
        training_set, validation = (
            self._training_set(context, model, is_new=is_new),
            self._examples(context, "validation"),
        )
        seconds, started = {"prepare": time.perf_counter() - started}, time.perf_counter()
        steps = (
            job.steps
            or self._setup.settings.steps
            or recipe.steps_for(training_set.masks if is_new else job.new_slices)
        )
        network, loss = train(
            model.network,
            training_set.examples,
            recipe.model_copy(update={"steps": steps}),
            seed=(seed, job.round),
            first=is_new,
            progress=partial(context.report_progress, "training"),
        )
        judged, rejected, previous = list(validation.values()), None, None if is_new else model
        dice, before = (
            segmentation_counts(network, judged).dice,
            segmentation_counts(previous.network, judged).dice if previous else None,
        )
        if dice is not None and before is not None and len(judged) >= MIN_JUDGED and dice < before - CLEARLY_WORSE:
            dice, rejected = before, dice
        else:
            model = Model(model.card, network)
        model.save(self._rounds.model_path(job.round))
        seconds["train"], started = time.perf_counter() - started, time.perf_counter()

        training = self._examples(context, "training")
        confirmed = training | validation
        doubted = suspects(model.network, confirmed, {at: self._targets[at][0] for at in confirmed})
        calibration, estimate = (
            estimate_dice(
                context.job, context.slices, context.split, previous, model, training=training, validation=validation
            )
            if recipe.estimates_dice
            else (None, None)
        )
        seconds["review"] = time.perf_counter() - started
        found = self._score(context, model)
        record = Round(
            number=job.round,
            finished=datetime.now(UTC),
            seed=seed,
            recipe=recipe.name,
            device=str(self._device),
            labels_version=job.labels_version,
            training_slices=training_set.masks,
            validation_slices=len(validation),
            loss=loss,
            validation_dice=dice,
            previous_dice=before,
            rejected_dice=rejected,
            seconds=seconds | found.seconds,
            weak_labels=training_set.weak_labels,
            estimated_dice=estimate,
            calibration=calibration,
            suspects=doubted,
        )
        return Report(status="DONE", record=record, message=found.problem)

    def _start_model(self, job: Job, dataset: Dataset) -> tuple[Model, bool]:
        """The model to go on from, and whether it is untrained."""
        previous = Model.load(job.model, self._device) if job.model else None
        if previous and not job.train:
            return previous, False
        plan = self._plan([case.volume for case in dataset.cases])
        recipe, classes = self._setup.recipe, self._setup.classes
        card = ModelCard(
            architecture=recipe.architecture,
            plan=plan,
            classes=classes,
            blends_slices=recipe.blends_slices,
            plane=self._setup.settings.plane,
        )
        if previous is None or previous.card.architecture != card.architecture:
            return self._new_model(card), True
        # The weights fit any grid, so they carry over even when new images call for another one.
        plan = previous.card.plan if previous.card.plan.resembles(plan) else plan
        return Model(card.model_copy(update={"plan": plan}), previous.network), False

    def _plan(self, volumes: Sequence[Volume]) -> Plan:
        slicings, intensities = [volume.slicing for volume in volumes], [volume.intensity for volume in volumes]
        return Plan.of(slicings, intensities, max_size=self._setup.recipe.max_size)

    def _new_model(self, card: ModelCard) -> Model:
        return Model.new(card, seed=self._setup.settings.seed, device=self._device)

    def _prepare(self, plan: Plan, dataset: Dataset, report_progress: ProgressCallback) -> PreparedSlices:
        if self._slices is None or self._slices.plan != plan:
            self._slices, self._targets = PreparedSlices(self._setup.state / "cache", plan), {}
        self._slices.add(dataset.cases, partial(report_progress, "preparing"))
        return self._slices

    def _training_set(self, context: RoundContext, model: Model, *, is_new: bool) -> TrainingSet:
        if not (examples := list(self._examples(context, "training").values())):
            raise UserError("No confirmed slice belongs to an image that is still in the study.")
        return TrainingSet(examples, len(examples))

    def _examples(self, context: RoundContext, side: Split) -> dict[SliceId, Example]:
        examples, slices, by_key = {}, context.slices, context.split.dataset.by_key
        # Sorted, so that the order in which annotators answered does not change the model.
        for slice_id in sorted(
            s for s in context.split.label_index.confirmed(side) if s.key in by_key and s.key in slices
        ):
            volume = by_key[slice_id.key].volume
            layers = self._labels.label_index.of(slice_id.key).confirmed[slice_id.slice]
            if slice_id not in self._targets or self._targets[slice_id][0] != layers[-1].id:
                mask = volume.slicing.upright(self._labels.plane(volume, slice_id.slice, layers))
                target = Target.of(mask, self._labels.answered(layers), slices.plan, slices.plan.box(volume.slicing))
                self._targets[slice_id] = (layers[-1].id, target)
            examples[slice_id] = Example(slices[slice_id], self._targets[slice_id][1])
        return examples

    def _score(self, context: RoundContext, model: Model) -> PoolScores:
        found = self._score_pool(context, model)
        found.scores.save(self._rounds.scores_path(context.job.round))
        return found

    def _score_pool(self, context: RoundContext, model: Model) -> PoolScores:
        return score_pool(
            self._setup, context.job, model, context.slices, context.split, partial(context.report_progress, "scoring")
        )
