"""Training."""

from monailabel.interfaces.datastore import Datastore
from monailabel.interfaces.tasks.train import TrainTask

from nextslice.server.params import TrainParams
from nextslice.server.replies import Json, Trained
from nextslice.study import Study


class Training(TrainTask):
    """A round."""

    def __init__(self, study: Study) -> None:
        super().__init__(f"A round with the {study.settings.recipe} recipe: train, score the pool, choose a batch")
        self._study = study

    def __call__(self, request: Json, datastore: Datastore) -> Json:
        return self.run(TrainParams.parse(request), wait=True).model_dump(exclude_unset=True)

    def run(self, params: TrainParams, *, wait: bool) -> Trained:
        task = self._study.rounds.train(steps=params.steps, score=params.score, wait=wait)
        return Trained(**task.model_dump(exclude_unset=True) | (self.stats() if wait else {}))

    def stats(self) -> Json:
        return self._study.rounds.train_stats().model_dump(exclude_none=True)
