"""Scoring: the very arrays that the strategy of the same name picks from."""

from monailabel.interfaces.datastore import Datastore
from monailabel.interfaces.tasks.scoring import ScoringMethod

from nextslice.errors import NotFoundError
from nextslice.rounds.tasks import Task
from nextslice.server.monailabel.datastore import Json
from nextslice.server.monailabel.progress import task_status
from nextslice.study.status import scored_slices
from nextslice.study.study import Study

METHODS = {
    "entropy": ("Each slice's Shannon entropy, summed over its pixels", {"entropy"}),
    "umap": ("Each slice's place and cluster on a UMAP of the model's features", {"umap"}),
    "entropy-umap": ("Each slice's entropy, and its place and cluster on the UMAP", {"entropy", "umap"}),
    "model-divergence": ("Each frame's entropy, times how much the three decoders disagree", {"model_divergence"}),
    "cam-divergence": ("How far each frame's predictions are from its CAMs", {"cam_divergence", "campus"}),
    "cam-dice": ("How far each frame's prediction is from its CAM", {"cam_dice"}),
    "vaal": ("How much each frame looks like the labelled ones to VAAL's discriminator", {"looks_labelled"}),
    "gcn": ("A graph network's confidence that each frame is labelled", {"gcn_confidence", "gcn_hidden"}),
    "ggs": ("Each frame's place in an autoencoder's latent space", {"latent", "latent_step"}),
    "features": ("Each frame's encoder features", {"features"}),
}
"""Each one's description, and the arrays that it has the worker compute."""


class SliceScoring(ScoringMethod):
    def __init__(self, study: Study, name: str) -> None:
        description, self._needs = METHODS[name]
        super().__init__(description)
        self._study, self._name = study, name

    def start(self) -> Task:
        return self._study.learner.score(self._needs)

    def __call__(self, request: Json, datastore: Datastore) -> Json:
        task = self.start()
        task.finished.wait()
        return task_status(task) | (self.scores() if task.report.status == "DONE" else {})

    def scores(self) -> Json:
        selection = self._study.learner.queue.selection
        if not self._needs <= selection.scores.arrays.keys() and (selection.scores.slices or not selection.number):
            raise NotFoundError(f"There are no {self._name} scores yet. POST /scoring/{self._name} computes them.")
        scores = scored_slices(self._study, selection.number, selection.scores, self._needs)
        return {"method": self._name, "round": selection.number, "scores": scores}
