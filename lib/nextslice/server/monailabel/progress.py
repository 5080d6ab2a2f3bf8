"""The worker's tasks in the shape that MONAI Label's clients poll for."""

from nextslice.rounds.tasks import Task
from nextslice.server.monailabel.datastore import Json

TIME_FORMAT = "%Y-%m-%d %H:%M:%S"
STAGE_WORDS = {
    "classifier": "Training the classifier",
    "cams": "Making CAMs",
    "pseudo labels": "Choosing pseudo labels",
    "decoders": "Training the coarse and fine decoders",
}


def task_status(task: Task) -> Json:
    status = {
        "id": task.id,
        "status": task.report.status,
        "round": task.job.round if task.job else None,
        "start_ts": task.started.strftime(TIME_FORMAT),
        "details": [in_words(task)],
        "timings": task.report.record.seconds if task.report.record else {},
    }
    return status | ({"end_ts": task.ended.strftime(TIME_FORMAT)} if task.ended else {})


def in_words(task: Task) -> str:
    report, record = task.report, task.report.record
    if report.status == "RUNNING":
        stage = STAGE_WORDS.get(report.stage, report.stage.capitalize())
        return stage if report.stage == "starting" else f"{stage}: {report.done} of {report.total}"
    if record is None:
        return report.message or "Scored the pool."
    trained = f"Round {record.number} learnt from {record.training_slices} slice{'s' * (record.training_slices != 1)}."
    if weak := record.weak_labels:
        trained += f" It also had {weak.cams} CAM(s) and {weak.pseudo_labels} pseudo label(s)."
    if record.validation_dice is None:
        return f"{trained} There is no validation."
    judged = f"Dice is {record.validation_dice:.3f} on {record.validation_slices} validation slice(s)."
    return " ".join(filter(None, [trained, judged, record.regression_warning]))
