"""When rounds happen: the one thread that gives the worker its jobs, and puts their results into use."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from nextslice.errors import ConflictError, UnavailableError, UserError
from nextslice.labels.store import Store
from nextslice.model.inference.model import Model
from nextslice.rounds.messages import Job, Order, Report, Setup
from nextslice.rounds.predictor import Predictor
from nextslice.rounds.process import WorkerProcess
from nextslice.rounds.records import Round, Rounds
from nextslice.rounds.revisits import revisits
from nextslice.rounds.scores import Scores
from nextslice.rounds.selection import Selection
from nextslice.rounds.setup import load_stored_model
from nextslice.rounds.state import RoundState
from nextslice.rounds.tasks import Task
from nextslice.strategies.base import MODEL_FREE
from nextslice.strategies.registry import DEFAULT_STRATEGY

logger = logging.getLogger(__name__)

DEFAULT_MAX_SCORED = 10_000
MAP_ARRAYS = frozenset({"entropy", "umap"})
ATTEMPTS = 2
"""A job that kills its worker twice would do so again."""
SECONDS_BETWEEN_CHECKS = 2


class Scheduler:
    """Runs one task at a time, while at most one more waits. `state` is all that the finished ones have left.

    Args:
        warm_up: Called with each new state just before it goes into use, to choose and predict its first picks.
        on_swap: Called just after.
    """

    def __init__(
        self,
        store: Store,
        setup: Setup,
        start_weights: Path | None,
        *,
        warm_up: Callable[[RoundState], None],
        on_swap: Callable[[], None],
    ) -> None:
        self.rounds = Rounds(store.database, store.folder)
        self._store, self._setup, self._settings = store, setup, setup.settings
        self._warm_up, self._on_swap = warm_up, on_swap
        self._changed = threading.Condition()
        self._tasks: deque[Task] = deque(maxlen=100)
        self._running: Task | None = None
        self._waiting: Task | None = None
        self._worker: WorkerProcess | None = None
        self._closed = False
        self._thread = threading.Thread(target=self._serve, name="scheduler", daemon=True)

        self._last_asked: dict[str, int] = {}
        """The round in which each strategy was last asked for."""
        self._requested: frozenset[str] = frozenset()
        """Arrays that scoring methods have asked for."""
        self._tried: frozenset[str] = frozenset()
        """The arrays of the last job, which are not tried again unasked if it failed."""
        self._begun = 0
        """The last round that was begun with no new mask. Each is tried once."""

        latest = self.rounds.latest
        path = self.rounds.model_path(latest.number) if latest else start_weights
        model, problem = load_stored_model(path, setup, store, is_start=latest is None)
        predictor = Predictor(model, store) if model else None
        self._state = self._new_state(self.rounds.number, path if model else None, predictor, problem)
        self._attempted = latest.labels_version if latest and model else 0
        """The newest label event that a round has set out to learn from."""

    @property
    def state(self) -> RoundState:
        """The round in use. It has no predictor if its model does not fit the pool as that is now."""
        state, channels = self._state, self._store.dataset.channels
        fits = state.predictor is None or channels in (None, state.predictor.card.plan.channels)
        return state if fits else replace(state, predictor=None, model_path=None)

    @property
    def active(self) -> list[Task]:
        """The task that is running, then the one that is waiting."""
        with self._changed:
            return [task for task in (self._running, self._waiting) if task]

    @property
    def history(self) -> list[Task]:
        with self._changed:
            return list(self._tasks)

    @property
    def is_worker_ready(self) -> bool:
        return bool((worker := self._worker) and worker.is_ready)

    @property
    def strategies_in_use(self) -> set[str]:
        """The configured strategy, and those that were asked for in this round or the last."""
        asked = {name for name, number in list(self._last_asked.items()) if number >= self._state.number - 1}
        return asked | {self._settings.strategy}

    def start(self) -> None:
        self._thread.start()
        self.train_if_due()
        self.score_if_needed()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            if self._worker:
                self._worker.kill()
            self._changed.notify()
        if self._thread.is_alive():
            self._thread.join()
        if self._worker:
            self._worker.close()

    def train_if_due(self) -> None:
        """Start a round once a batch has been answered, or the last slices have, or the method needs no mask for it."""
        if not self._settings.auto_train:
            return
        with self._changed:
            state, new = self.state, len(self._store.labels.index.changed_since(self._attempted))
            if new and (new >= self._settings.batch_size or self._store.is_fully_labelled):
                self._ask(train=True)
            elif self._can_learn_without_masks and not self._is_training:
                is_due = state.predictor is None or state.number < self._setup.rounds_without_masks
                if is_due and self._begun <= state.number:
                    self._ask(train=True)
                    self._begun = state.number + 1

    def train(self, *, steps: int | None = None, score: bool = True) -> Task:
        """Ask for a round. One that is already learning from the same labels is joined rather than repeated."""
        index = self._store.labels.index
        if not (self._can_learn_without_masks or self._store.dataset.marking(index.confirmed("training")).any()):
            raise ConflictError("There is nothing to train on yet. Ask for a sample, label it and submit it first.")
        with self._changed:
            running = self._running
            is_learning = running and running.job and running.job.train and not running.stopping
            if running and is_learning and not index.changed_since(self._attempted):
                return running
            return self._ask(train=True, steps=steps, score=score)

    def score(self, needs: Collection[str]) -> Task:
        """Have the newest model score the whole pool, unless it already has."""
        with self._changed:
            if not self._will_have_model:
                raise ConflictError("There is no model to score with yet. Label a batch of slices, or start training.")
            self._requested |= frozenset(needs)
            running = None if self._waiting else self._running
            job = running.job if running else None
            if running and job and job.needs >= frozenset(needs) and not (job.max_scored or job.may_sample):
                task = running
            elif self.active or not self.has_scored(self._state, needs):
                task = self._ask(train=False)
            else:
                task = Task(train=False)
                task.end(Report(status="DONE", message="The scores were up to date."))
                self._tasks.append(task)
            task.scoring = True
            return task

    def score_if_needed(self, strategy: str | None = None) -> None:
        """Note that `strategy` is in use, and score the pool again if the last pass left out a needed array."""
        with self._changed:
            if strategy:
                self._last_asked[strategy] = self._state.number
            missing = self._needs() | self._map_arrays
            if missing - self._state.selection.scores.arrays.keys() - self._tried and self._will_have_model:
                self._ask(train=False)

    def has_scored(self, state: RoundState, needs: Collection[str]) -> bool:
        """Return whether a round has these arrays for every open slice."""
        scores, split = state.selection.scores, self._store.split
        covered = [*scores.slices, *split.label_index.closed()]
        is_covered = split.dataset.marking(covered) | split.dataset.whole(split.unwanted.union(split.reserved))
        return set(needs) <= scores.arrays.keys() and bool(is_covered.all())

    def stop(self, task: Task) -> None:
        with self._changed:
            if task is self._waiting:
                self._waiting = None
                task.end(Report(status="STOPPED", message="Stopped before it began."))
            elif task is self._running:
                task.stopping = True
                if self._worker:
                    self._worker.send(Order(job=None))

    @property
    def _can_learn_without_masks(self) -> bool:
        return bool(self._setup.rounds_without_masks and self._store.image_classes.of)

    @property
    def _is_training(self) -> bool:
        return any(task.train for task in self.active)

    @property
    def _will_have_model(self) -> bool:
        return bool(self.state.predictor) or self._is_training

    @property
    def _map_arrays(self) -> frozenset[str]:
        return MAP_ARRAYS if self._settings.draws_map else frozenset()

    def _needs(self) -> frozenset[str]:
        strategies = self._settings.strategies
        return self._requested.union(*(strategies[name].needs for name in self.strategies_in_use)) - MODEL_FREE

    def _has_default_sample(self) -> bool:
        """The other strategies are defined on the whole pool, so they get a sample only if the operator says so."""
        scoring = {name for name in self.strategies_in_use if self._settings.strategies[name].needs_model}
        return scoring == {DEFAULT_STRATEGY} and self._setup.samples_large_pools and not self._settings.max_scored

    def _max_scored(self) -> int | None:
        limit = DEFAULT_MAX_SCORED if self._has_default_sample() else self._settings.max_scored
        return limit if limit and limit < self._store.dataset.total_slices and self._setup.samples_large_pools else None

    def _ask(self, *, train: bool, steps: int | None = None, score: bool = True) -> Task:
        """The caller holds the lock."""
        if self._waiting is None:
            self._waiting = Task(train)
            self._tasks.append(self._waiting)
        self._waiting.train |= train
        self._waiting.score |= score
        self._waiting.steps = steps or self._waiting.steps
        self._changed.notify()
        return self._waiting

    def _serve(self) -> None:
        while not self._closed:
            try:
                if task := self._next_task():
                    self._finish(task, self._carry_out(task))
            except Exception as error:
                if not isinstance(error, UserError):
                    logger.exception("The worker's job could not be completed")
                if self._running:
                    self._finish(self._running, Report(status="ERROR", message=str(error)))

    def _next_task(self) -> Task | None:
        try:
            with self._changed:
                worker = self._live_worker()
            if worker:
                worker.await_ready()
        except OSError:  # a task that is waiting will try again, and be told
            logger.exception("The worker could not be started")
        with self._changed:
            # A round is planned from the whole pool, so it waits until that has been read.
            if not self._changed.wait_for(
                lambda: self._closed or (self._waiting and not self._store.catalog.unread), SECONDS_BETWEEN_CHECKS
            ):
                return None
            task, self._running, self._waiting = self._waiting, self._waiting, None
            if task:
                task.job = self._job_for(task)
            return task

    def _job_for(self, task: Task) -> Job:
        labels, state = self._store.labels.now(), self.state
        if not (task.train or state.predictor):
            raise UserError("There is no model to score with.")
        previous, needs = state.record if state.predictor else None, self._needs() if task.score else frozenset[str]()
        self._tried = needs | self._map_arrays if task.score else needs
        if task.train:
            self._attempted = labels.index.latest
        return Job(
            round=state.number + task.train,
            train=task.train,
            model=state.model_path,
            classes=labels.classes,
            labels_version=labels.index.latest,
            new_slices=len(labels.index.changed_since(previous.labels_version if previous else 0)),
            needs=needs if task.train else needs.union(state.selection.scores.arrays),
            draws_map=task.score and self._settings.draws_map,
            max_scored=None if task.scoring else self._max_scored(),
            may_sample=not task.scoring and self._has_default_sample(),
            steps=task.steps,
            image_classes=replace(self._store.image_classes, skipped=()),
            previous=previous,
        )

    def _carry_out(self, task: Task) -> Report:
        for _ in range(ATTEMPTS):
            with self._changed:
                worker = self._live_worker()
                if worker is None or task.stopping:
                    return Report(status="STOPPED", message="Stopped on request.")
                worker.send(Order(job=task.job))
            worker.await_ready()
            for report in worker.reports():
                if report.has_results:
                    self._adopt(task, report)
                if report.status != "RUNNING":
                    return report
                task.report = report
            worker.kill()
        return Report(
            status="ERROR",
            message=f"The worker died {ATTEMPTS} times in this round. Is memory short? The log may say more.",
        )

    def _adopt(self, task: Task, report: Report) -> None:
        """Put a job's results into use. The old model and picks serve until the new ones are ready."""
        assert task.job
        job, old, record = task.job, self._state, report.record
        path, predictor = old.model_path, old.predictor
        if job.train:
            path = self.rounds.model_path(job.round)
            predictor = Predictor(Model.load(path, torch.device(self._setup.device)), self._store)
        if record:
            self.rounds.finish(record, job.image_classes)
        # The round now exists. Should the worker die while it draws the map, only the scoring is done again.
        task.job = job.model_copy(update={"train": False, "model": path})
        state = self._new_state(
            job.round, path, predictor, report.message or None, None if job.train else old.selection
        )
        try:
            self._warm_up(state)
        finally:
            self._state = state
        self._on_swap()
        if job.train and record:
            _log(record)
            self.rounds.prune(job.round, keep_models=self._settings.keep_models)

    def _new_state(
        self,
        number: int,
        path: Path | None,
        predictor: Predictor | None,
        problem: str | None,
        earlier: Selection | None = None,
    ) -> RoundState:
        scores = self.rounds.scores(number) if predictor and (number or earlier) else Scores()
        record = self.rounds.latest if predictor else None
        again = partial(revisits, self._store, predictor, record)
        audits = record.assessment.audits if record and record.assessment else []
        selection = Selection(
            self._store, self.rounds, self._setup, number, scores, revisits=again, audits=audits, earlier=earlier
        )
        return RoundState(number, tuple(self.rounds.finished.values()), path, predictor, selection, problem)

    def _finish(self, task: Task, report: Report) -> None:
        if report.status == "ERROR":
            logger.error("The round failed: %s", report.message)
            try:
                self._store.catalog.check_available()
            except UnavailableError:  # no fault of the round's, so it is due again once the folder is back
                record = self._state.record
                self._attempted, self._begun, self._tried = record.labels_version if record else 0, 0, frozenset()
        with self._changed:
            self._running = None
            task.end(report)

    def _live_worker(self) -> WorkerProcess | None:
        """The worker, which is started again if it has died. None once the scheduler is closed."""
        if self._closed:
            return None
        if self._worker and self._worker.exit_code is not None:
            logger.warning("The worker ended with code %s; starting another", self._worker.exit_code)
            self._worker.close()
            self._worker = None
        self._worker = self._worker or WorkerProcess(self._setup)
        return self._worker


def _log(record: Round) -> None:
    logger.info("Round %d is done: it learnt from %d slices", record.number, record.training_slices)
    if record.rejected_dice is not None:
        logger.warning("Round %d: %s", record.number, record.regression_warning)
