"""When rounds happen, and what becomes of their results."""

import logging
from collections.abc import Callable, Collection
from pathlib import Path

import torch

from nextslice.annotations.store import Store
from nextslice.errors import ConflictError, UserError
from nextslice.inference.model import Model
from nextslice.rounds.messages import Job, Report, Setup
from nextslice.rounds.predictor import Predictor
from nextslice.rounds.queue import SampleQueue
from nextslice.rounds.scores import Scores
from nextslice.rounds.selection import Selection
from nextslice.rounds.tasks import Supervisor, Task
from nextslice.strategies.base import MODEL_FREE
from nextslice.strategies.registry import DEFAULT_STRATEGY, STRATEGIES

logger = logging.getLogger(__name__)

DEFAULT_MAX_SCORED = 10_000
MAP_ARRAYS = frozenset({"entropy", "umap"})
READY_BEFORE_A_SWITCH = 2


class Learner:
    def __init__(self, store: Store, setup: Setup, start_weights: Path | None, *, on_picks: Callable[[], None]) -> None:
        self.problem: str | None = None
        """Why the stored model is not in use, or what the last round had to leave out."""
        self._store, self._setup, self._on_picks = store, setup, on_picks
        self._model_path = store.rounds.model_path(store.rounds.number) if store.rounds.latest else start_weights
        self._predictor = self._load_stored()
        self._wanted = MAP_ARRAYS if setup.settings.draws_map else frozenset[str]()
        """Arrays that the map, or scoring methods, have asked for."""
        self._tried: frozenset[str] = frozenset()
        """The needs of the last job, which are not tried again unasked if it failed."""
        self._begun = 0
        latest = store.rounds.latest if self._predictor else None
        self._learnt = self._attempted = latest.labels_version if latest else 0
        scores = store.rounds.scores(latest.number) if latest else Scores()
        self.queue = SampleQueue(store, setup, Selection(store, setup, store.rounds.number, scores), on_picks=on_picks)
        self.supervisor = Supervisor(setup, plan=self._plan, adopt=self._adopt)

    @property
    def predictor(self) -> Predictor | None:
        """None without a model that fits the pool as it is now."""
        predictor, channels = self._predictor, self._store.dataset.channels
        return predictor if predictor and channels in (None, predictor.model.card.plan.channels) else None

    def start(self) -> None:
        self.supervisor.start()
        self.begin_if_due()
        self.train_if_due()
        self.score_if_needed()

    def begin_if_due(self) -> None:
        """DEAL needs no mask for its first round, nor for a second one with pseudo labels. Each is tried once."""
        deal, number = self._setup.deal, self._store.rounds.number
        if deal and self._has_weak_labels and self._setup.settings.auto_train:
            with self.supervisor.changed:
                is_due = self.predictor is None or number < 1 + deal.pseudo_labels
                if is_due and self._begun <= number and not self.supervisor.training:
                    self.supervisor.ask(train=True)
                    self._begun = number + 1

    def train_if_due(self) -> None:
        """Start a round once a batch has been answered, or the last slices have."""
        settings, label_index = self._setup.settings, self._store.labels.label_index
        with self.supervisor.changed:
            new = len(label_index.changed_since(self._attempted)) if settings.auto_train else 0
            if new and (new >= settings.batch_size or self._store.is_fully_labelled):
                self.supervisor.ask(train=True)

    def train(self, *, steps: int | None = None, score: bool = True) -> Task:
        """A round that is already learning from the same labels is joined rather than repeated."""
        label_index = self._store.labels.label_index
        if not (self._has_weak_labels or self._store.dataset.marking(label_index.confirmed("training")).any()):
            raise ConflictError("There is nothing to train on yet. Ask for a sample, label it and submit it first.")
        with self.supervisor.changed:
            running = self.supervisor.running
            if running and running.train and not running.stopping and not label_index.changed_since(self._attempted):
                return running
            return self.supervisor.ask(train=True, steps=steps, score=score)

    def score(self, needs: Collection[str]) -> Task:
        """Have the newest model score the pool, unless it already has."""
        with self.supervisor.changed:
            if not self._will_have_model():
                raise ConflictError("There is no model to score with yet. Label a batch of slices, or start training.")
            self._wanted |= frozenset(needs)
            running = self.supervisor.running
            job = running.job if running and not self.supervisor.waiting else None
            if running and job and job.needs >= frozenset(needs) and job.max_scored is None:
                task = running
            elif self.supervisor.active or not self.has_scored(needs):
                task = self.supervisor.ask(train=False)
            else:
                task = Task(train=False)
                task.end(Report(status="DONE", message="The scores were up to date."))
                self.supervisor.tasks.append(task)
            task.scoring = True
            return task

    def score_if_needed(self) -> None:
        """A strategy that is asked for the first time may need arrays that the last pass left out."""
        with self.supervisor.changed:
            missing = self._needs() - self.queue.selection.scores.arrays.keys()
            if missing - self._tried and self._will_have_model():
                self.supervisor.ask(train=False)

    def close(self) -> None:
        self.supervisor.close()
        self.queue.close()

    @property
    def _has_weak_labels(self) -> bool:
        deal, classes = self._setup.deal, self._store.frame_classes
        return bool(deal and deal.weak_labels != "never" and classes and classes.of)

    def _will_have_model(self) -> bool:
        return bool(self.predictor or self.supervisor.training)

    def _needs(self) -> frozenset[str]:
        return self._wanted.union(*(STRATEGIES[name].needs for name in self.queue.in_use)) - MODEL_FREE

    def _max_scored(self) -> int | None:
        """The other strategies are defined on the whole pool, so they get a sample only if the operator says so."""
        scoring = {name for name in self.queue.in_use if STRATEGIES[name].needs_model}
        limit = self._setup.settings.max_scored or (DEFAULT_MAX_SCORED if scoring == {DEFAULT_STRATEGY} else None)
        return limit if limit and limit < self._store.dataset.total_slices and not self._setup.deal else None

    def has_scored(self, needs: Collection[str]) -> bool:
        scores, split = self.queue.selection.scores, self._store.split
        covered = [*scores.slices, *split.label_index.closed()]
        is_covered = split.dataset.marking(covered) | split.dataset.whole(split.unwanted.union(split.reserved))
        return set(needs) <= scores.arrays.keys() and bool(is_covered.all())

    def _plan(self, task: Task) -> Job:
        label_index, has_model = self._store.labels.label_index, self.predictor is not None
        if not (task.train or has_model):
            raise UserError("There is no model to score with.")
        self._tried = self._needs() if task.score else frozenset()
        if task.train:
            self._attempted = label_index.latest
        classes = self._store.frame_classes
        return Job(
            round=self._store.rounds.number + task.train,
            train=task.train,
            model=self._model_path if has_model else None,
            labels_version=label_index.latest,
            new_slices=len(label_index.changed_since(self._learnt)),
            needs=self._tried if task.train else self._tried.union(self.queue.selection.scores.arrays),
            max_scored=None if task.scoring else self._max_scored(),
            steps=task.steps,
            frame_classes=classes.of if classes else {},
            unwanted=self._store.split.unwanted,
            previous=self._store.rounds.latest if has_model else None,
        )

    def _adopt(self, job: Job, report: Report) -> None:
        rounds, record = self._store.rounds, report.record
        selection = Selection(self._store, self._setup, job.round, rounds.scores(job.round))
        predictor = self._predictor
        if record:
            path = rounds.model_path(job.round)
            predictor = Predictor(Model.load(path, torch.device(self._setup.device)), job.round)
            rounds.finish(record)
            self._model_path, self._learnt = path, job.labels_version
            logger.info("Round %d is done: it learnt from %d slices", job.round, record.training_slices)
            if record.rejected_dice is not None:
                logger.warning("Round %d: %s", job.round, record.regression_warning)
        self.problem = report.message or None
        try:
            # The old model and ranking serve until the new ones' first picks are chosen and predicted.
            first = self.queue.prepare(selection)[:READY_BEFORE_A_SWITCH]
            if predictor and self._setup.settings.predict_ahead:
                predictor.ahead(self._store.dataset, [pick.key for pick in first])
        finally:
            self._predictor, self.queue.selection = predictor, selection
        self._on_picks()
        if record:
            rounds.drop_features(job.round - 1)

    def _load_stored(self) -> Predictor | None:
        if self._model_path is None:
            return None
        try:
            model = Model.load(self._model_path, torch.device(self._setup.device))
            if misfit := model.card.misfit(classes=self._setup.classes, channels=self._store.dataset.channels):
                raise UserError(misfit)
            if not self._setup.recipe.can_train(model.card.architecture):
                raise UserError(f"it is not a model of the {self._setup.recipe.name} recipe")
        except UserError as error:
            if self._store.rounds.latest is None:
                raise UserError(f"--conf start_weights {self._model_path}: {error}.") from error
            self.problem = f"The model {self._model_path} is not used: {error}. The next round trains a new one."
            logger.warning(self.problem)
            return None
        return Predictor(model, self._store.rounds.number)
