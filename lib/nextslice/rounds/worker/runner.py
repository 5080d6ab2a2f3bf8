"""The steps of a job, in their order: prepare, train, assess, score."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import ClassVar

import torch

from nextslice.dataset.cases import Dataset
from nextslice.dataset.catalog import Catalog
from nextslice.dataset.state.database import Database
from nextslice.errors import UserError
from nextslice.labels.labels import Labels, LabelView
from nextslice.labels.split import ValidationSplit
from nextslice.model.inference.limits import Experience
from nextslice.model.inference.model import Model
from nextslice.model.quick.store import FeatureStore
from nextslice.model.scoring.forward import MEASURES
from nextslice.rounds.estimate.caution import Caution
from nextslice.rounds.messages import Job, Report, Setup
from nextslice.rounds.records import Round, Rounds
from nextslice.rounds.worker.assessment import Assessor
from nextslice.rounds.worker.context import ProgressCallback, RoundContext
from nextslice.rounds.worker.design import Designer, Start
from nextslice.rounds.worker.examples import Examples, TrainingSet, with_few_glances
from nextslice.rounds.worker.experience import with_experience
from nextslice.rounds.worker.labelled import LabelledSlices
from nextslice.rounds.worker.measurer import Measurer
from nextslice.rounds.worker.prepared import PreparedSlices
from nextslice.rounds.worker.providers import PROVIDERS
from nextslice.rounds.worker.scoring import Provider, ScoringPass, with_inputs
from nextslice.rounds.worker.teaching import plan_teaching
from nextslice.rounds.worker.training import fixed_steps, trained
from nextslice.rounds.worker.trial import after_trial


class RoundRunner:
    """Reads the store, and writes only into the round's folder. The scheduler then commits the round.

    Another method overrides `DESIGNER`, `training_set` and `providers`.
    """

    DESIGNER: ClassVar[type[Designer]] = Designer

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.device = torch.device(setup.device)
        self._database = Database(setup.state, read_only=True)
        self._labels = Labels(self._database, setup.state)
        self._slices: PreparedSlices | None = None
        self.rounds = Rounds(self._database, setup.state)
        cache = setup.state / "cache"
        self.examples = Examples(cache)
        self._features = FeatureStore(cache, setup.settings.imagenet_weights, self.device)

    @property
    def providers(self) -> Sequence[Provider]:
        return PROVIDERS

    def training_set(self, context: RoundContext, model: Model, *, is_new: bool) -> TrainingSet:
        by_slice = self.examples.of(context, "training")
        if not by_slice:
            raise UserError("No confirmed slice belongs to an image that is still in the study.")
        examples = with_few_glances(by_slice, context.labels)
        return TrainingSet(examples, len(by_slice), {value for example in examples for value in example.target.values})

    def run(self, job: Job, report_progress: ProgressCallback, on_report: Callable[[Report], None]) -> Report:
        """Do a job, and return its results. If only the dashboard wants a map, `on_report` gets them before that."""
        started = time.perf_counter()
        labels, dataset = self._read(job)
        model = Model.load(job.model, self.device) if job.model else None
        experience = model.card.experience if model else None
        start = None
        if job.train or model is None:
            start = self.DESIGNER(self.setup).start(model, self.examples.evidence(labels, dataset), job.classes)
            model = start.model

        if self._slices is None or self._slices.plan != model.card.plan:
            self._slices = PreparedSlices(self.setup.state / "cache", model.card.plan)
        self._slices.add(dataset.cases, partial(report_progress, "preparing"))
        split = ValidationSplit(dataset, labels.index, self.setup.recipe.validation, job.unwanted)
        context = RoundContext(self.setup, job, labels, self._slices, self._features, split, report_progress)

        if start and job.train:
            measurer, record = self._train(context, start, experience, started)
            return self._score(context, measurer, record, on_report)
        return self._score(context, self._measurer(context, model), None, on_report)

    def close(self) -> None:
        self._database.close()

    def _read(self, job: Job) -> tuple[LabelView, Dataset]:
        self._labels.catch_up(job.labels_version)
        labels = self._labels.now(job.classes)
        catalog = Catalog(self._database, self.setup.studies, plane=self.setup.settings.plane)
        dataset = catalog.as_stored(labels.index.volumes)
        if not dataset.cases:
            raise UserError("The study has no images.")
        return labels, dataset

    def _train(
        self, context: RoundContext, start: Start, experience: Experience | None, started: float
    ) -> tuple[Measurer, Round]:
        job = context.job
        seed = self.setup.settings.seed
        self.rounds.discard(job.round)
        training_set = self.training_set(context, start.model, is_new=start.is_new)
        training = self.examples.of(context, "training")
        labelled = LabelledSlices(job, context.labels, training, self.examples.of(context, "validation"))
        prepared = time.perf_counter()

        if not fixed_steps(context):
            start = after_trial(start, labelled, seed=seed, progress=context.progress_of("training"))
        previous = None if start.is_new else start.model
        plan = plan_teaching(context, labelled, start)
        signed = self.examples.signed(context) if start.recipe.has_quick_model else {}
        result = trained(context, start, training_set, plan, signed)
        teaching = plan.record and plan.record.model_copy(
            update={"slices": len(result.taught), "disputed": result.disputed}
        )
        choice = labelled.choose(plan.described(result.model, len(result.taught)), previous)
        cases = {*training_set.cases, *(at.key for at in [*result.taught, *signed])}
        kept = with_experience(choice.model, context, labelled, cases=cases, earlier=experience)
        replace(kept, extras=training_set.extras).save(self.rounds.model_path(job.round))
        saved = time.perf_counter()

        measurer = self._measurer(context, choice.model)
        is_rough = context.labels.index.is_answered_roughly
        caution = Caution.of(
            self.setup.settings, training_set.passed_share, is_taught=bool(result.taught), is_rough=is_rough
        )
        has_seen_pool = teaching is not None or bool(signed)
        assessor = Assessor(labelled, context.slices, context.split, seed, caution, has_seen_pool=has_seen_pool)
        assessment = assessor.assess(measurer, previous)
        revisits = labelled.revisits(choice.model, context.slices)
        return measurer, Round(
            number=job.round,
            finished=datetime.now(UTC),
            seed=seed,
            recipe=start.recipe.name,
            device=str(self.device),
            labels_version=job.labels_version,
            class_edition=job.classes.edition,
            training_slices=training_set.masks,
            validation_slices=len(labelled.validation),
            loss=result.loss,
            validation_dice=choice.counts.dice,
            previous_dice=choice.previous_dice,
            rejected_dice=choice.rejected_dice,
            seconds={"prepare": prepared - started, "train": saved - prepared, "review": time.perf_counter() - saved},
            assessment=assessment,
            revisits=revisits,
            teaching=teaching,
            signed_slices=len(signed),
            agreement=labelled.agreement(previous),
            **training_set.notes,
        )

    def _measurer(self, context: RoundContext, model: Model) -> Measurer:
        return Measurer(model, context.slices, with_inputs(context.job.arrays, self.providers) & MEASURES.keys())

    def _score(
        self, context: RoundContext, measurer: Measurer, record: Round | None, on_report: Callable[[Report], None]
    ) -> Report:
        job = context.job
        scoring = ScoringPass(context, measurer, self.providers)

        def results() -> Report:
            scoring.scores.save(self.rounds.scores_path(job.round))
            timed = record.model_copy(update={"seconds": record.seconds | scoring.seconds}) if record else None
            return Report(job=job.id, status="DONE", has_results=True, record=timed, message=scoring.problem)

        scoring.provide(with_inputs(job.arrays, self.providers) - {"umap"})
        if "umap" in job.arrays and scoring.arrays:
            if "umap" not in job.needs:
                on_report(results().model_copy(update={"status": "RUNNING", "stage": "mapping"}))
            scoring.provide({"umap"})
        return results()
