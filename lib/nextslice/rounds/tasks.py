"""Requests to train, to score, or both, and the queue in which they wait."""

import threading
import uuid
from collections import deque
from dataclasses import dataclass, field
from datetime import datetime

from nextslice.rounds.messages import Job, Report

REMEMBERED = 100


@dataclass(eq=False)
class Task:
    """What was asked for. Requests that wait at the same time become one task. Only the scheduler changes it."""

    train: bool
    scoring: bool = False
    """Whether someone asked for scores, and may ask how they are coming along."""
    steps: int | None = None
    score: bool = False
    """Without it the pool is scored only when a strategy is next asked."""
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    job: Job | None = None
    """What the executor was given, once the task's turn had come."""
    report: Report = field(default_factory=lambda: Report(status="RUNNING"))
    started: datetime = field(default_factory=datetime.now)
    ended: datetime | None = None
    stop: threading.Event = field(default_factory=threading.Event)
    finished: threading.Event = field(default_factory=threading.Event)

    def end(self, report: Report) -> None:
        self.ended = datetime.now()
        self.report = report
        self.finished.set()


class TaskQueue:
    """One task that runs, and at most one that waits. Its user holds a lock."""

    def __init__(self) -> None:
        self.running: Task | None = None
        self.waiting: Task | None = None
        self.history: deque[Task] = deque(maxlen=REMEMBERED)

    @property
    def active(self) -> list[Task]:
        return [task for task in (self.running, self.waiting) if task]

    @property
    def is_training(self) -> bool:
        return any(task.train for task in self.active)

    def ask(self, *, train: bool, steps: int | None = None, score: bool = True) -> Task:
        """Add a request to the task that waits, or make it that task."""
        if self.waiting is None:
            self.waiting = Task(train)
            self.history.append(self.waiting)
        self.waiting.train |= train
        self.waiting.score |= score
        self.waiting.steps = steps or self.waiting.steps
        return self.waiting

    def add_done(self, message: str) -> Task:
        """Record a request for scores that needed no work."""
        task = Task(train=False)
        task.end(Report(status="DONE", message=message))
        self.history.append(task)
        return task

    def begin_next(self) -> Task | None:
        self.running = self.waiting
        self.waiting = None
        return self.running

    def end(self, task: Task, report: Report) -> None:
        if task is self.running:
            self.running = None
        if task is self.waiting:
            self.waiting = None
        task.end(report)
