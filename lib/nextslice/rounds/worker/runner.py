"""A round as the worker does it: prepare, train, review, score."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

import torch

from nextslice.annotations.classes import ClassList
from nextslice.annotations.events import Split
from nextslice.annotations.labels import Labels, LabelView
from nextslice.annotations.split import ValidationSplit
from nextslice.dataset.cases import Dataset, SliceId, Volume
from nextslice.dataset.catalog import Catalog
from nextslice.errors import UserError
from nextslice.inference.model import Model, ModelCard, ModelClass
from nextslice.inference.plan import Plan
from nextslice.rounds.messages import Job, Report, Setup
from nextslice.rounds.records import Round, Rounds, WeakLabels
from nextslice.rounds.worker.pool_scores import PoolScores, score_pool
from nextslice.rounds.worker.prepared import PreparedSlices
from nextslice.rounds.worker.review import Review
from nextslice.storage.database import Database
from nextslice.training.examples import Example, Target
from nextslice.training.new_classes import with_new_classes
from nextslice.training.trainer import train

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


@dataclass(frozen=True)
class TrainingSet:
    """What a round learns from."""

    examples: Sequence[Example]
    masks: int
    """How many confirmed slices are among them."""
    shown_classes: set[int]
    """The classes that some example has a pixel of."""
    weak_labels: WeakLabels | None = None


class RoundRunner:
    """Reads the store, and writes only the round's model and scores. The server then commits the round.

    It learns from confirmed slices alone. Another method overrides `plan`, `new_model`, `training_set` and `score`.
    """

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.device = torch.device(setup.device)
        self._database = Database(setup.state, read_only=True)
        self._labels = Labels(self._database, setup.state)
        self.rounds = Rounds(self._database, setup.state)
        self._slices: PreparedSlices | None = None
        self._targets: dict[SliceId, tuple[tuple[int, int], Target]] = {}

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
        model, is_new = self._start_model(job, dataset)
        slices = self._prepare(model.card.plan, dataset, report_progress)
        context, record = RoundContext(job, labels, slices, split, report_progress), None
        if job.train:
            model, record = self._train(context, model, is_new=is_new, started=started)

        def results(found: PoolScores) -> Report:
            found.scores.save(self.rounds.scores_path(job.round))
            timed = record and record.model_copy(update={"seconds": record.seconds | found.seconds})
            return Report(status="DONE", has_results=True, record=timed, message=found.problem)

        found = self.score(context, model)
        if found.lacks_map and (job.draws_map or "umap" in job.needs):
            if "umap" not in job.needs:
                yield results(found).model_copy(update={"status": "RUNNING", "stage": "mapping"})
            found = found.with_map(seed=self.setup.settings.seed_of(job.round), device=self.device)
        yield results(found)

    def plan(self, volumes: Sequence[Volume], max_size: int) -> Plan:
        """Choose the size, spacing and normalisation of the network's input."""
        slicings, intensities = [volume.slicing for volume in volumes], [volume.intensity for volume in volumes]
        return Plan.of(slicings, intensities, max_size=max_size)

    def new_model(self, card: ModelCard) -> Model:
        return Model.new(card, seed=self.setup.settings.seed, device=self.device)

    def training_set(self, context: RoundContext, model: Model, *, is_new: bool) -> TrainingSet:
        if not (examples := list(self.examples(context, "training").values())):
            raise UserError("No confirmed slice belongs to an image that is still in the study.")
        return TrainingSet(examples, len(examples), {value for example in examples for value in example.target.values})

    def score(self, context: RoundContext, model: Model) -> PoolScores:
        progress = partial(context.report_progress, "scoring")
        return score_pool(self.setup, context.job, model, context.slices, context.split, progress)

    def examples(self, context: RoundContext, side: Split) -> dict[SliceId, Example]:
        """Return one side's confirmed slices, sorted, so that the order of the answers does not change the model."""
        slices, by_key = context.slices, context.split.dataset.by_key
        confirmed = sorted(at for at in context.labels.index.confirmed(side) if at.key in by_key and at.key in slices)
        return {at: Example(slices[at], self._target(context, by_key[at.key].volume, at)) for at in confirmed}

    def _train(self, context: RoundContext, start: Model, *, is_new: bool, started: float) -> tuple[Model, Round]:
        job, recipe, settings = context.job, self.setup.recipe, self.setup.settings
        self.rounds.discard(job.round)
        training_set = self.training_set(context, start, is_new=is_new)
        review = Review(
            context.job, context.labels, self.examples(context, "training"), self.examples(context, "validation")
        )
        seconds, started = {"prepare": time.perf_counter() - started}, time.perf_counter()

        steps = job.steps or settings.steps or recipe.steps_for(training_set.masks if is_new else job.new_slices)
        unseen = {number for number, each in enumerate(start.card.classes, 1) if not each.has_example}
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
            progress=partial(context.report_progress, "training"),
        )
        classes = tuple(
            each.model_copy(update={"has_example": each.has_example or number in training_set.shown_classes})
            for number, each in enumerate(start.card.classes, 1)
        )
        previous = None if is_new else start
        choice = review.choose(Model(start.card.model_copy(update={"classes": classes}), network), previous)
        choice.model.save(self.rounds.model_path(job.round))
        seconds["train"], started = time.perf_counter() - started, time.perf_counter()

        calibration, estimate = None, None
        if recipe.estimates_dice:
            calibration, estimate = review.estimate(choice, previous, context.slices, context.split.dataset)
        issues, revisits = review.label_issues(choice), review.revisits(choice.model, context.slices)
        return choice.model, Round(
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
            estimated_dice=estimate,
            calibration=calibration,
            suspects=issues,
            revisits=revisits,
        )

    def _start_model(self, job: Job, dataset: Dataset) -> tuple[Model, bool]:
        """The model to go on from, fitted to today's classes, and whether it is untrained."""
        previous = Model.load(job.model, self.device) if job.model else None
        if previous and not job.train:
            return previous, False
        recipe, volumes = self.setup.recipe, [case.volume for case in dataset.cases]
        card = ModelCard(
            architecture=recipe.architecture,
            plan=self.plan(volumes, recipe.max_size),
            classes=tuple(
                ModelClass(id=c.id, name=c.name, value=c.value, has_example=False) for c in job.classes.classes
            ),
            blends_slices=recipe.blends_slices,
            plane=self.setup.settings.plane,
        )
        recipes = [
            r
            for r in (recipe, self.setup.recipe_elsewhere)
            if previous and r.architecture == previous.card.architecture
        ]
        if previous is None or not recipes:
            return self.new_model(card), True

        # The weights fit any grid, so they carry over even when new images call for another one.
        old, plans = previous.card, [self.plan(volumes, each.max_size) for each in recipes]
        sources = [_source_of(each.id, old, job.classes) for each in card.classes]
        changes = {
            "architecture": old.architecture,
            "plan": old.plan if any(map(old.plan.resembles, plans)) else plans[0],
            "classes": tuple(
                each.model_copy(update={"has_example": row is not None and old.classes[row].has_example})
                for each, row in zip(card.classes, sources, strict=True)
            ),
        }
        return previous.with_card(card.model_copy(update=changes), sources), False

    def _prepare(self, plan: Plan, dataset: Dataset, report_progress: ProgressCallback) -> PreparedSlices:
        if self._slices is None or self._slices.plan != plan:
            self._slices, self._targets = PreparedSlices(self.setup.state / "cache", plan), {}
        self._slices.add(dataset.cases, partial(report_progress, "preparing"))
        return self._slices

    def _target(self, context: RoundContext, volume: Volume, at: SliceId) -> Target:
        labels, plan, upright = context.labels, context.slices.plan, volume.slicing.upright
        history = labels.index.of(at.key).confirmed[at.slice]
        version = (history[-1].id, labels.classes.revision)
        if at not in self._targets or self._targets[at][0] != version:
            mask, coverage = upright(labels.label(history, at.slice)), labels.coverage(history, at.slice)
            parts = {number: upright(coverage.flags(number)) for number in coverage.partial}
            self._targets[at] = version, Target.of(mask, coverage.whole, plan, plan.box(volume.slicing), parts)
        return self._targets[at][1]


def _source_of(key: str, old: ModelCard, classes: ClassList) -> int | None:
    """Which of an older model's outputs a class goes on from. Of merged ones, it is one that had examples."""
    rows = [
        row for row, each in enumerate(old.classes) if classes.number_of(each.id, each.name) == classes.numbers[key]
    ]
    return max(rows, key=lambda row: (old.classes[row].has_example, old.classes[row].id == key), default=None)
