"""Starting, watching and stopping a study's rounds, and what they have found."""

from typing import Literal

from nextslice.dataset.settings import Settings
from nextslice.labels.store import Store
from nextslice.rounds.method import Method
from nextslice.rounds.scheduler import Scheduler
from nextslice.rounds.tasks import Task
from nextslice.study import progress
from nextslice.study.scores import MethodScores, PoolMap, RoundView, ScoreViews

SECONDS_TO_STOP = 5
TaskKind = Literal["train", "scoring"]


class StudyRounds:
    """The scheduler's tasks and results, in the shapes that clients are given."""

    def __init__(self, store: Store, scheduler: Scheduler, method: Method, settings: Settings) -> None:
        self._scheduler = scheduler
        self._method = method
        self._settings = settings
        self._views = ScoreViews(store, scheduler, method, settings)

    @property
    def scoring_methods(self) -> dict[str, str]:
        """The description of each scoring method that this recipe has, by name."""
        scorings = self._method.SCORINGS.items()
        return {name: each.description for name, each in scorings if each.needs <= self._settings.arrays}

    def train(self, *, steps: int | None = None, score: bool = True, wait: bool = False) -> progress.TaskStatus:
        return self._watched(self._scheduler.train(steps=steps, score=score), wait)

    def score(self, method: str, *, wait: bool = False) -> progress.TaskStatus:
        return self._watched(self._scheduler.score(self._method.SCORINGS[method].needs), wait)

    def tasks(self, kind: TaskKind, *, only_active: bool) -> list[progress.TaskStatus]:
        """Return the tasks of one kind, the oldest first."""
        tasks = self._scheduler.active if only_active else self._scheduler.history
        return [self._watched(task) for task in tasks if (task.train if kind == "train" else task.scoring)]

    def stop(self, kind: TaskKind) -> progress.TaskStatus | None:
        """Stop the tasks of one kind. Scores that wait for a round are no reason to stop its training."""
        if kind == "train":
            tasks = [task for task in self._scheduler.active if task.train]
        else:
            tasks = [task for task in self._scheduler.active if task.scoring and not task.train]
        if not tasks:
            return None
        for task in reversed(tasks):
            self._scheduler.stop(task)
        tasks[0].finished.wait(SECONDS_TO_STOP)
        return self._watched(tasks[0])

    def train_stats(self) -> progress.TrainStats:
        return progress.train_stats(self._scheduler, self._method)

    def view(self, number: int) -> RoundView:
        return self._views.round(number)

    def method_scores(self, method: str) -> MethodScores:
        return self._views.method_scores(method)

    def pool_map(self) -> PoolMap:
        return self._views.pool_map()

    def _watched(self, task: Task, wait: bool = False) -> progress.TaskStatus:
        if wait:
            task.finished.wait()
        return progress.task_status(task, self._method)
