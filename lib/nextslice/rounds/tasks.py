"""Feeding the worker one job at a time, and starting it again if it dies."""

import logging
import threading
import uuid
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime

from nextslice.errors import UserError
from nextslice.rounds.messages import Job, Order, Report, Setup
from nextslice.rounds.process import WorkerProcess

logger = logging.getLogger(__name__)

ATTEMPTS = 2
"""A job that kills its worker twice would do so again."""
SECONDS_BETWEEN_CHECKS = 2


@dataclass
class Task:
    """A wish for a round or for scores. Wishes that wait at the same time become one."""

    train: bool
    scoring: bool = False
    """Whether someone asked for scores, and may ask how they are coming along."""
    steps: int | None = None
    score: bool = False
    """Without it the pool is scored only when a strategy is next asked."""
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    job: Job | None = None
    report: Report = field(default_factory=lambda: Report(status="RUNNING"))
    started: datetime = field(default_factory=datetime.now)
    ended: datetime | None = None
    stopping: bool = False
    finished: threading.Event = field(default_factory=threading.Event)

    def end(self, report: Report) -> None:
        self.ended, self.report = datetime.now(), report
        self.finished.set()


class Supervisor:
    def __init__(self, setup: Setup, *, plan: Callable[[Task], Job], adopt: Callable[[Job, Report], None]) -> None:
        """`plan` makes a task's job when its turn comes; `adopt` takes over a finished job's results."""
        self.tasks: deque[Task] = deque(maxlen=100)
        self.running: Task | None = None
        self.waiting: Task | None = None
        self.worker: WorkerProcess | None = None
        self.changed = threading.Condition()
        self._setup, self._plan, self._adopt = setup, plan, adopt
        self._closed = False
        self._thread = threading.Thread(target=self._serve, name="supervisor", daemon=True)

    @property
    def active(self) -> list[Task]:
        with self.changed:
            return [task for task in (self.running, self.waiting) if task]

    @property
    def training(self) -> Task | None:
        """The round that is running, else the one that is waiting."""
        return next((task for task in self.active if task.train), None)

    def history(self) -> list[Task]:
        with self.changed:
            return list(self.tasks)

    def start(self) -> None:
        self._thread.start()

    def ask(self, *, train: bool, steps: int | None = None, score: bool = True) -> Task:
        with self.changed:
            if self.waiting is None:
                self.waiting = Task(train)
                self.tasks.append(self.waiting)
            self.waiting.train |= train
            self.waiting.score |= score
            self.waiting.steps = steps or self.waiting.steps
            self.changed.notify()
            return self.waiting

    def stop(self, task: Task) -> None:
        with self.changed:
            if task is self.waiting:
                self.waiting = None
                task.end(Report(status="STOPPED", message="Stopped before it began."))
            elif task is self.running:
                task.stopping = True
                if self.worker:
                    self.worker.send(Order(job=None))

    def close(self) -> None:
        with self.changed:
            self._closed = True
            if self.worker:
                self.worker.kill()
            self.changed.notify()
        if self._thread.is_alive():
            self._thread.join()
        if self.worker:
            self.worker.close()

    def _serve(self) -> None:
        while not self._closed:
            try:
                if task := self._next_task():
                    self._finish(task, self._carry_out(task))
            except Exception as error:
                if not isinstance(error, UserError):
                    logger.exception("The worker's job could not be completed")
                if self.running:
                    self._finish(self.running, Report(status="ERROR", message=str(error)))

    def _next_task(self) -> Task | None:
        try:
            with self.changed:
                worker = self._revive()
            if worker:
                worker.await_ready()
        except OSError:  # a task that is waiting will try again, and be told
            logger.exception("The worker could not be started")
        with self.changed:
            self.changed.wait_for(lambda: self.waiting or self._closed, SECONDS_BETWEEN_CHECKS)
            task = self.running = self.waiting
            self.waiting = None
            if task:
                task.job = self._plan(task)
            return task

    def _carry_out(self, task: Task) -> Report:
        assert task.job
        for _ in range(ATTEMPTS):
            with self.changed:
                worker = self._revive()
                if worker is None or task.stopping:
                    return Report(status="STOPPED", message="Stopped on request.")
                worker.send(Order(job=task.job))
            worker.await_ready()
            for report in worker.reports():
                if report.status == "DONE":
                    self._adopt(task.job, report)
                if report.status != "RUNNING":
                    return report
                task.report = report
            worker.kill()
        message = f"The worker died {ATTEMPTS} times in this round. Is memory short?"
        return Report(status="ERROR", message=message)

    def _finish(self, task: Task, report: Report) -> None:
        if report.status == "ERROR":
            logger.error("The round failed: %s", report.message)
        with self.changed:
            self.running = None
            task.end(report)

    def _revive(self) -> WorkerProcess | None:
        if self._closed:
            return None
        if self.worker and self.worker.exit_code is not None:
            logger.warning("The worker ended with code %s; starting another", self.worker.exit_code)
            self.worker.close()
            self.worker = None
        self.worker = self.worker or WorkerProcess(self._setup)
        return self.worker
