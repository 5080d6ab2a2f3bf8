"""The worker's tasks in the shapes that MONAI Label's clients poll for."""

from typing import Literal

from pydantic import BaseModel

from nextslice.rounds.method import Method
from nextslice.rounds.scheduler import Scheduler
from nextslice.rounds.tasks import Task

TIME_FORMAT = "%Y-%m-%d %H:%M:%S"


class TaskStatus(BaseModel, frozen=True):
    """How a task is coming along. It has an `end_ts` once it has ended."""

    id: str
    status: Literal["RUNNING", "DONE", "STOPPED", "ERROR"]
    round: int | None
    start_ts: str
    details: list[str]
    timings: dict[str, float]
    end_ts: str | None = None


class TrainStats(BaseModel, frozen=True):
    """Slicer draws `epoch` over `total_epochs` until `total_time` appears, and `best_metric` as accuracy."""

    round: int | None = None
    training_slices: int | None = None
    loss: float | None = None
    validation: str | None = None
    best_metric: float | None = None
    epoch: int | None = None
    total_epochs: int | None = None
    stage: str | None = None
    total_time: str | None = None


def task_status(task: Task, method: Method) -> TaskStatus:
    """Describe a task."""
    ended, report = task.ended, task.report
    status = TaskStatus(
        id=task.id,
        status=report.status,
        round=task.job.round if task.job else None,
        start_ts=task.started.strftime(TIME_FORMAT),
        details=[in_words(task, method)],
        timings=report.record.seconds if report.record else {},
    )
    return status.model_copy(update={"end_ts": ended.strftime(TIME_FORMAT)}) if ended else status


def train_stats(scheduler: Scheduler, method: Method) -> TrainStats:
    """Describe the newest round, and the progress of any that is running."""
    task = next((task for task in scheduler.active if task.train), None)
    record = scheduler.state.record
    progress: dict[str, object] = {}
    if task:
        report = task.report
        stage = method.STAGES[report.stage]
        percent = stage.start + (stage.end - stage.start) * report.done // max(1, report.total)
        progress = {"epoch": percent, "total_epochs": 100, "stage": report.stage}
    elif record:
        progress = {"epoch": 100, "total_epochs": 100, "total_time": f"{sum(record.seconds.values()):.1f} s"}
    stats = TrainStats()
    if record:
        stats = TrainStats(
            round=record.number,
            training_slices=record.training_slices,
            loss=record.loss,
            validation="none" if record.validation_dice is None else f"{record.validation_slices} slices",
            best_metric=record.validation_dice,
        )
    return stats.model_copy(update=progress)


def in_words(task: Task, method: Method) -> str:
    """Say what a task is doing, or what it came to."""
    report, record = task.report, task.report.record
    if report.status == "RUNNING":
        stage = method.STAGES[report.stage]
        return stage.words if stage.start == stage.end else f"{stage.words}: {report.done} of {report.total}"
    if record is None:
        return report.message or "Scored the pool."
    count = record.training_slices
    trained = f"Round {record.number} learnt from {count} {'slice' if count == 1 else 'slices'}."
    if more := method.in_words(record):
        trained += f" {more}"
    if record.validation_dice is None:
        return f"{trained} There is no validation."
    judged = f"Dice is {record.validation_dice:.3f} on {record.validation_slices} validation slice(s)."
    return " ".join(filter(None, [trained, judged, record.regression_warning]))
