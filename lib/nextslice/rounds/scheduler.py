"""The one thread that takes tasks in turn, has the executor do them, and puts their results into use."""

import logging
import threading
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from pathlib import Path

from nextslice.dataset.cases import SliceId
from nextslice.errors import ConflictError, UnavailableError, UserError
from nextslice.labels.store import Store
from nextslice.rounds.adoption import Adoption
from nextslice.rounds.ahead import PREDICTED_AHEAD, Ahead
from nextslice.rounds.executors import Executor, WorkerDiedError
from nextslice.rounds.jobs import JobPlanner
from nextslice.rounds.messages import Report, Setup
from nextslice.rounds.method import Method
from nextslice.rounds.records import Round, Rounds
from nextslice.rounds.state import RoundState
from nextslice.rounds.tasks import Task, TaskQueue
from nextslice.rounds.worker.reporting import failure_in_words

logger = logging.getLogger(__name__)

ATTEMPTS = 2
"""A job that kills its worker twice would do so again."""
SECONDS_BETWEEN_CHECKS = 2


class Scheduler:
    """Runs one task at a time, while at most one more waits. `state` is all that the finished ones have left.

    Args:
        on_swap: Is called whenever a new state has gone into use.
    """

    def __init__(
        self,
        store: Store,
        setup: Setup,
        start_weights: Path | None,
        *,
        method: Method,
        executor: Executor,
        on_swap: Callable[[], None],
    ) -> None:
        self.rounds = Rounds(store.database, store.folder)
        self._store = store
        self._settings = setup.settings
        self._executor = executor
        self._on_swap = on_swap
        self._adoption = Adoption(store, self.rounds, setup, method)
        self._ahead = Ahead(store, setup.settings)
        self._state = self._adoption.at_start(start_weights)
        self._planner = JobPlanner(store, setup, self._state)
        self._tasks = TaskQueue()
        self._changed = threading.Condition()
        """Guards the tasks and the planner."""
        self._closed = False
        self._thread = threading.Thread(target=self._serve, name="scheduler", daemon=True)

    @property
    def state(self) -> RoundState:
        """The round in use. It has no predictor if its model does not fit the pool as that is now."""
        state = self._state
        if state.predictor and self._store.dataset.channels not in (None, state.predictor.card.plan.channels):
            return replace(state, predictor=None, model_path=None)
        return state

    @property
    def active(self) -> list[Task]:
        """The task that is running, then the one that is waiting."""
        with self._changed:
            return self._tasks.active

    @property
    def history(self) -> list[Task]:
        with self._changed:
            return list(self._tasks.history)

    @property
    def is_worker_ready(self) -> bool:
        return self._executor.is_ready

    @property
    def strategies_in_use(self) -> frozenset[str]:
        """The configured strategy, and those that were asked for in this round or the last."""
        with self._changed:
            return self._planner.demand(self._state).strategies

    def start(self) -> None:
        self._thread.start()
        self.train_if_due()
        self.score_if_needed()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            for task in self._tasks.active:
                task.stop.set()
            self._changed.notify()
        self._executor.close()
        if self._thread.is_alive():
            self._thread.join()

    def train_if_due(self) -> None:
        """Start a round if the policy says so."""
        with self._changed:
            if self._planner.takes_on_round(self.state, is_training=self._tasks.is_training):
                self._ask(train=True)

    def train(self, *, steps: int | None = None, score: bool = True) -> Task:
        """Ask for a round. One that is already learning from the same labels is joined rather than repeated."""
        if not self._planner.has_something_to_learn:
            raise ConflictError("There is nothing to train on yet. Ask for a sample, label it and submit it first.")
        with self._changed:
            running = self._tasks.running
            is_learning = running and running.job and running.job.train and not running.stop.is_set()
            if running and is_learning and not self._planner.new_slices:
                return running
            return self._ask(train=True, steps=steps, score=score)

    def score(self, needs: Collection[str]) -> Task:
        """Have the newest model score the whole pool, unless it already has."""
        with self._changed:
            if not self._will_have_model:
                raise ConflictError("There is no model to score with yet. Label a batch of slices, or start training.")
            self._planner.note_arrays(needs)
            active = self._tasks.active
            if len(active) == 1 and active[0].job and active[0].job.scores_whole_pool(needs):
                task = active[0]
            elif active or not self.has_scored(self._state, needs):
                task = self._ask(train=False)
            else:
                task = self._tasks.add_done("The scores were up to date.")
            task.scoring = True
            return task

    def score_if_needed(self, strategy: str | None = None) -> None:
        """Note that `strategy` is in use, and score the pool again if the last pass left out a needed array."""
        with self._changed:
            if strategy:
                self._planner.note_strategy(strategy, self._state)
            if self._will_have_model and self._planner.lacks_arrays(self._state):
                self._ask(train=False)

    def has_scored(self, state: RoundState, needs: Collection[str]) -> bool:
        """Return whether a round has these arrays for every open slice."""
        return set(needs) <= state.selection.scores.arrays.keys() and state.selection.covers_pool()

    def upcoming(self) -> list[SliceId]:
        """Return the slices that the next few requests are likely to get."""
        picks = self.state.selection.upcoming(self._planner.last_asked)
        return [pick.slice_id for pick in picks[:PREDICTED_AHEAD]]

    def predict_ahead(self, *, whole_volumes: bool) -> None:
        """Predict the slices that are likely to be opened next. `whole_volumes` is for viewers that fetch those."""
        self._ahead.predict_next(self.state, self._planner.last_asked, whole_volumes=whole_volumes)

    def stop(self, task: Task) -> None:
        with self._changed:
            if task is self._tasks.waiting:
                self._tasks.end(task, Report(status="STOPPED", message="Stopped before it began."))
            elif task is self._tasks.running:
                task.stop.set()
                self._executor.interrupt()

    @property
    def _will_have_model(self) -> bool:
        return self.state.predictor is not None or self._tasks.is_training

    def _ask(self, *, train: bool, steps: int | None = None, score: bool = True) -> Task:
        """The caller holds the lock."""
        self._changed.notify()
        return self._tasks.ask(train=train, steps=steps, score=score)

    def _serve(self) -> None:
        while not self._closed:
            try:
                if task := self._next_task():
                    self._finish(task, self._carry_out(task))
            except Exception as error:
                if not isinstance(error, UserError):
                    logger.exception("The worker's job could not be completed")
                if task := self._tasks.running:
                    self._finish(task, Report(status="ERROR", message=failure_in_words(error)))

    def _next_task(self) -> Task | None:
        def can_go_on() -> bool:
            # A round is planned from the whole pool, so it waits until that has been read.
            return self._closed or (self._tasks.waiting is not None and not self._store.catalog.unread)

        try:
            self._executor.prepare()
        except OSError:  # a task that is waiting will try again, and be told
            logger.exception("The worker could not be started")
        with self._changed:
            if not self._changed.wait_for(can_go_on, SECONDS_BETWEEN_CHECKS):
                return None
            if task := self._tasks.begin_next():
                task.job = self._planner.job_for(task, self.state)
            return task

    def _carry_out(self, task: Task) -> Report:
        for _ in range(ATTEMPTS):
            assert task.job
            try:
                report = self._executor.run(task.job, partial(self._follow, task), task.stop)
            except WorkerDiedError:
                continue
            if report.has_results:
                self._adopt(task, report)
            return report
        message = f"The worker died {ATTEMPTS} times in this round. Is memory short? The log may say more."
        return Report(status="ERROR", message=message)

    def _follow(self, task: Task, report: Report) -> None:
        if report.has_results:
            self._adopt(task, report)
        task.report = report

    def _adopt(self, task: Task, report: Report) -> None:
        """Put a job's results into use. The old model and picks serve until the new ones are ready."""
        job = task.job
        assert job
        state = self._adoption.after(job, report, self._state)
        # The round now exists. Should the worker die while it draws the map, only the scoring is done again.
        task.job = job.model_copy(update={"train": False, "model": state.model_path})
        try:
            self._ahead.warm_up(state, self.strategies_in_use, self._planner.last_asked)
        finally:
            self._state = state
        self._on_swap()
        if job.train and report.record:
            _log(report.record)
            self.rounds.prune(job.round, keep_models=self._settings.keep_models)

    def _finish(self, task: Task, report: Report) -> None:
        if report.status == "ERROR":
            logger.error("The round failed: %s", report.message)
            try:
                self._store.catalog.check_available()
            except UnavailableError:  # no fault of the round's, so it is due again once the folder is back
                self._planner.forget_attempts(self._state)
        with self._changed:
            self._tasks.end(task, report)


def _log(record: Round) -> None:
    logger.info("Round %d is done: it learnt from %d slices", record.number, record.training_slices)
    if record.rejected_dice is not None:
        logger.warning("Round %d: %s", record.number, record.regression_warning)
