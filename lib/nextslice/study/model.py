"""What the study's model makes of an image by itself, with nobody's work laid over it."""

from dataclasses import dataclass

from nextslice.arrays import Floats, Mask
from nextslice.dataset.cases import Case
from nextslice.errors import ConflictError, NotFoundError
from nextslice.images.image import Image
from nextslice.labels.classes import ClassList
from nextslice.labels.store import Store
from nextslice.rounds.method import Method
from nextslice.rounds.predictor import Embedded, Predictor
from nextslice.rounds.scheduler import Scheduler


@dataclass(frozen=True)
class Shown:
    """A mask of class numbers, and what it was made from."""

    mask: Mask
    classes: ClassList
    round: int | None
    """The round whose model predicted, or None if no model had a part in it."""
    version: int = 0
    """It shows the label events up to this one."""
    embedded: Embedded | None = None
    edition: str | None = None
    """Names the case's whole mask, if this is a part of one."""


class StudyModel:
    """The newest round's segmenter, and the method's other models and maps."""

    def __init__(self, store: Store, scheduler: Scheduler, method: Method) -> None:
        self._store = store
        self._scheduler = scheduler
        self._method = method

    @property
    def others(self) -> dict[str, str]:
        """The description of each model that viewers can run besides the segmenter, by name."""
        return self._method.other_models

    def segment(self, image: Image, axis: int, *, embed: bool = False, model: str | None = None) -> Shown:
        """Predict a whole image, in the pool or not. With `embed`, also place its slices on the round's map."""
        state = self._scheduler.state
        classes = self._store.labels.classes
        if model:
            return Shown(self._method.other_mask(model, self._store, state, image), classes, state.number)
        if state.predictor is None:
            raise ConflictError("there is no model yet; label a batch of slices first")
        embedded = None
        if embed:
            if not {"umap", "sketch"} <= state.selection.scores.arrays.keys():
                raise ConflictError("this round has no map to embed it in; POST /scoring/umap first")
            embedded = state.predictor.embed(image, axis, state.selection.scores)
        return Shown(state.predictor.of_image(image, axis, classes), classes, state.number, embedded=embedded)

    def predict_slice(self, case: Case, index: int) -> Shown:
        """Return one slice's prediction, with the file's own axes."""
        self.check_not_hidden(case)
        classes = self._store.labels.classes
        [mask] = self._predictor().of_slices(case, index, index + 1, classes)
        return Shown(mask, classes, self._scheduler.state.number)

    def disagreement(self, case: Case, index: int) -> Shown:
        """Return what the model saw on a slice whose label it disagrees with, before it had learnt that label."""
        state = self._scheduler.state
        labels = self._store.labels.now()
        for issue in state.label_issues(labels):
            if issue.slice_id == (case.volume.key, index) and (mask := issue.model_mask(case.volume)) is not None:
                return Shown(mask, labels.classes, state.number)
        raise NotFoundError(f"No model's disagreement with slice {index} of {case.name} is on record.")

    def probabilities(self, case: Case, index: int) -> Floats:
        """Return the model's (1 + K, rows, columns) on one slice, turned as `Slicing` has it."""
        self.check_not_hidden(case)
        return self._predictor().probabilities(case, index)

    def overlay(self, kind: str, case: Case) -> Floats:
        """Return one of the method's maps, from 0 to 1 on the image's grid."""
        self.check_not_hidden(case)
        return self._method.overlay(kind, self._store, self._scheduler.state, case.read())

    def check_not_hidden(self, case: Case) -> None:
        """Refuse to show what a model makes of a test case that is labelled blind."""
        if self._store.labels.index.of(case.volume.key).hides_prediction:
            raise ConflictError(f"{case.name} is a test case, so the model's prediction is hidden.")

    def _predictor(self) -> Predictor:
        if (predictor := self._scheduler.state.predictor) is None:
            raise ConflictError("There is no model yet.")
        return predictor
