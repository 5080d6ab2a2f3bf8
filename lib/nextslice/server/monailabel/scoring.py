"""Scoring: the very arrays that the strategy of the same name picks from."""

from monailabel.interfaces.datastore import Datastore
from monailabel.interfaces.tasks.scoring import ScoringMethod

from nextslice.server.replies import Json, Scored
from nextslice.study import Study


class SliceScoring(ScoringMethod):
    """One of the study's scoring methods."""

    def __init__(self, study: Study, name: str) -> None:
        super().__init__(study.rounds.scoring_methods[name])
        self._study, self._name = study, name

    def __call__(self, request: Json, datastore: Datastore) -> Json:
        return self.run(wait=True).model_dump(exclude_unset=True)

    def run(self, *, wait: bool) -> Scored:
        task = self._study.rounds.score(self._name, wait=wait)
        scores = dict(self._study.rounds.method_scores(self._name)) if wait and task.status == "DONE" else {}
        return Scored(**task.model_dump(exclude_unset=True) | scores)
