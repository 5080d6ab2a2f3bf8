"""A queued request to train, to score, or both."""

import threading
import uuid
from dataclasses import dataclass, field
from datetime import datetime

from nextslice.rounds.messages import Job, Report


@dataclass(eq=False)
class Task:
    """Requests that wait at the same time become one task. Only the scheduler changes it."""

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
