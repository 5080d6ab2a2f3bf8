"""A round as the worker does it: prepare, train, score."""

import time
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from functools import partial

import torch

from nextslice.errors import UserError
from nextslice.loop.messages import Job, Report, Setup
from nextslice.loop.prepared import PreparedSlices
from nextslice.loop.survey import survey
from nextslice.models.checkpoint import Model, ModelCard
from nextslice.models.examples import Example, Target
from nextslice.models.plan import Plan
from nextslice.models.training import dice_on, train
from nextslice.store.catalog import Catalog
from nextslice.store.database import Database
from nextslice.store.labels import Labels
from nextslice.store.rounds import Round, Rounds
from nextslice.store.validation import Split
from nextslice.store.volumes import Inventory, SliceId

Tell = Callable[[str, int, int], None]
"""Told the stage, and how much of it is done. It may raise to stop the work."""


class Work:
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

    def run(self, job: Job, tell: Tell) -> Report:
        started = time.perf_counter()
        self._labels.catch_up(job.labels_version)
        catalog = Catalog(self._database, self._setup.studies, plane=self._setup.settings.plane)
        inventory = catalog.as_stored(self._labels.ledger.volumes)
        if not inventory.entries:
            raise UserError("The study has no images.")
        split = Split(inventory, self._labels.ledger, self._setup.recipe.validation)
        model, is_new = self._start_model(job, inventory)
        slices = self._prepare(model.card.plan, inventory, tell)
        seconds = {"prepare": time.perf_counter() - started}
        if not job.train:
            return Report(status="DONE", message=self._score(job, model, slices, split, tell)[1])

        started = time.perf_counter()
        training = self._examples(split.ledger.confirmed("training"), slices, inventory)
        validation = self._examples(split.ledger.confirmed("validation"), slices, inventory)
        if not training:
            raise UserError("No confirmed slice belongs to an image that is still in the study.")
        recipe, seed = self._setup.recipe, self._setup.settings.seed
        steps = job.steps or self._setup.settings.steps or recipe.steps_for(len(training) if is_new else job.new_slices)
        network, loss = train(
            model.network,
            training,
            recipe.model_copy(update={"steps": steps}),
            seed=(seed, job.round),
            first=is_new,
            progress=partial(tell, "training"),
        )
        model, dice = Model(model.card, network), dice_on(network, validation)
        model.save(self._rounds.model_path(job.round))
        seconds["train"] = time.perf_counter() - started
        scoring_seconds, problem = self._score(job, model, slices, split, tell)
        record = Round(
            number=job.round,
            finished=datetime.now(UTC),
            seed=seed,
            recipe=recipe.name,
            device=str(self._device),
            labels_version=job.labels_version,
            training_slices=len(training),
            validation_slices=len(validation),
            loss=loss,
            validation_dice=dice,
            seconds=seconds | scoring_seconds,
        )
        return Report(status="DONE", record=record, message=problem)

    def _start_model(self, job: Job, inventory: Inventory) -> tuple[Model, bool]:
        """The model to go on from, and whether it is untrained."""
        previous = Model.load(job.model, self._device) if job.model else None
        if previous and not job.train:
            return previous, False
        recipe, volumes = self._setup.recipe, [entry.volume for entry in inventory.entries]
        plan = Plan.of([v.slicing for v in volumes], [v.intensity for v in volumes], max_size=recipe.max_size)
        card = ModelCard(architecture=recipe.architecture, plan=plan, classes=self._setup.classes)
        if previous is None or previous.card.architecture != card.architecture:
            return Model.new(card, seed=self._setup.settings.seed, device=self._device), True
        # The weights fit any grid, so they carry over even when new images call for another one.
        return (previous if previous.card.plan.resembles(plan) else Model(card, previous.network)), False

    def _prepare(self, plan: Plan, inventory: Inventory, tell: Tell) -> PreparedSlices:
        if self._slices is None or self._slices.plan != plan:
            self._slices, self._targets = PreparedSlices(self._setup.state / "cache", plan), {}
        self._slices.add(inventory.entries, partial(tell, "preparing"))
        return self._slices

    def _examples(self, confirmed: Iterable[SliceId], slices: PreparedSlices, inventory: Inventory) -> list[Example]:
        examples = []
        # Sorted, so that the order in which annotators answered does not change the model.
        for slice_id in sorted(s for s in confirmed if s.key in inventory.by_key and s.key in slices):
            volume = inventory.by_key[slice_id.key].volume
            layers = self._labels.ledger.of(slice_id.key).confirmed[slice_id.slice]
            if slice_id not in self._targets or self._targets[slice_id][0] != layers[-1].id:
                mask = volume.slicing.upright(self._labels.plane(volume, slice_id.slice, layers))
                target = Target.of(mask, self._labels.answered(layers), slices.plan, slices.plan.box(volume.slicing))
                self._targets[slice_id] = (layers[-1].id, target)
            examples.append(Example(slices[slice_id], self._targets[slice_id][1]))
        return examples

    def _score(
        self, job: Job, model: Model, slices: PreparedSlices, split: Split, tell: Tell
    ) -> tuple[dict[str, float], str]:
        found = survey(self._setup, job, model, slices, split, partial(tell, "scoring"))
        found.scores.save(self._rounds.scores_path(job.round))
        return found.seconds, found.problem
