"""Training."""

from monailabel.interfaces.datastore import Datastore
from monailabel.interfaces.tasks.train import TrainTask

from nextslice.rounds.tasks import Task
from nextslice.server.monailabel.datastore import Json
from nextslice.server.monailabel.progress import task_status
from nextslice.server.params import TrainParams
from nextslice.study.study import Study

STAGES = {"starting": (0, 0), "preparing": (0, 5), "training": (5, 80), "scoring": (80, 99)}
DEAL_STAGES = STAGES | {
    "classifier": (5, 45),
    "cams": (45, 50),
    "pseudo labels": (50, 55),
    "training": (55, 85),
    "decoders": (85, 95),
    "scoring": (95, 99),
}
"""The part of the progress bar that each stage fills, in percent."""


class Training(TrainTask):
    def __init__(self, study: Study) -> None:
        super().__init__(f"A round with the {study.setup.recipe.name} recipe: train, score the pool, choose a batch")
        self._study = study

    def start(self, request: Json | None) -> Task:
        params = TrainParams.parse(request)
        return self._study.learner.train(steps=params.steps, score=params.score)

    def __call__(self, request: Json, datastore: Datastore) -> Json:
        task = self.start(request)
        task.finished.wait()
        return task_status(task) | self.stats()

    def stats(self) -> Json:
        """Slicer draws `epoch` over `total_epochs` until `total_time` appears, and `best_metric` as accuracy."""
        record, stats = self._study.store.rounds.latest, Json()
        if record:
            stats = {"round": record.number, "training_slices": record.training_slices, "loss": record.loss}
            stats["validation"] = "none" if record.validation_dice is None else f"{record.validation_slices} slices"
            if record.validation_dice is not None:
                stats["best_metric"] = record.validation_dice
        if task := self._study.learner.supervisor.training:
            report = task.report
            start, end = (DEAL_STAGES if self._study.setup.deal else STAGES)[report.stage]
            percent = start + (end - start) * report.done // report.total
            return stats | {"epoch": percent, "total_epochs": 100, "stage": report.stage}
        if record:
            stats |= {"epoch": 100, "total_epochs": 100, "total_time": f"{sum(record.seconds.values()):.1f} s"}
        return stats
