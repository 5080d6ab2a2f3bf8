"""Finding the model that a user means."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from nextslice.arrays import Mask
from nextslice.dataset.state import migrations
from nextslice.dataset.state.paths import is_state_folder
from nextslice.errors import UserError
from nextslice.images.dicom.pacs import is_address
from nextslice.images.image import Image
from nextslice.images.summary import content_key
from nextslice.labels.class_changes import configured
from nextslice.labels.classes import ClassList
from nextslice.labels.labels import LabelView
from nextslice.labels.snapshot import Snapshot
from nextslice.methods import stored_serving
from nextslice.model.inference.model import Model, ModelClass, checkpoint_in, scan_for
from nextslice.model.inference.prediction import Segmenter
from nextslice.rounds.records import Rounds
from nextslice.rounds.takeover import with_takeover


def find_model(source: str, state_dir: Path | None, device: torch.device) -> tuple[Model, Snapshot | None]:
    """Load the model that `source` names: a checkpoint, a bundle, or a study, which is then returned too."""
    if not is_address(source):
        if (path := checkpoint_in(Path(source))).is_file():
            return _load(path, device), None
        if not Path(source).is_dir():
            raise UserError(f"There is no study, bundle or checkpoint at {source}.")
        if is_state_folder(Path(source)):
            raise UserError(f"{source} is a study's state. Name the folder of its images, and add --state-dir {source}")
    return newest_model(study := Snapshot(source, state_dir), device), study


def newest_model(study: Snapshot, device: torch.device) -> Model:
    """Load a study's newest model, with its classes under the names and values that they have now."""
    rounds = Rounds(study.database, study.paths.state)
    classes = study.labels.classes
    if rounds.latest is None:
        raise UserError(f"The study in {study.paths.state} has no model yet. Label a batch of slices first.")
    model = _load(rounds.model_path(rounds.number), device)

    def renamed(old: ModelClass) -> ModelClass:
        if (number := classes.number_of(old.id, old.name)) is None:
            return old.model_copy(update={"has_example": False})
        return old.model_copy(update={"name": classes.names[number - 1], "value": classes.legend.values[number - 1]})

    plane = model.card.plane or migrations.plane_of(
        [(c.volume.layout.grid, c.volume.axis) for c in study.dataset.cases]
    )
    about = {"classes": tuple(map(renamed, model.card.classes)), "plane": plane}
    return replace(model, card=model.card.model_copy(update=about))


def under_newest_round(study: Snapshot, labels: LabelView) -> LabelView:
    """Return a view that shows no proposal of a class in which the newest model is better, as the pages do."""
    record = Rounds(study.database, study.paths.state).latest if labels.proposals.by_key else None
    if record is None:
        return labels
    card = newest_model(study, torch.device("cpu")).card
    numbers = [labels.classes.number_of(each.id, each.name) or 0 for each in card.classes]
    return with_takeover(labels, record.renumbered(numbers))


def own_classes(model: Model) -> ClassList:
    """Return the classes of a model that comes without its study."""
    values = {each.name: each.value for each in model.card.classes}
    return configured(ClassList.of(list(values)), tuple(values), tuple(values.values()), labelled=())


def segmenters_of(model: Model, classes: ClassList, study: Snapshot | None) -> Callable[[Image], Segmenter | None]:
    """Return a function that gives an image's segmenter for these classes, or None if it is known to show none."""
    values = [classes.number_of(each.id, each.name) or 0 for each in model.card.classes]
    serving = stored_serving(model, values, Rounds(study.database, study.paths.state) if study else None)
    return lambda image: serving.for_image(content_key(image)) if serving.knows_images else serving.for_any_image


def masks_of(model: Model, classes: ClassList, study: Snapshot | None) -> Callable[[Image, int], Mask]:
    """Return a function from an image and its slicing axis to a mask of these classes' numbers."""
    segmenter_of = segmenters_of(model, classes, study)

    def mask_of(image: Image, axis: int) -> Mask:
        if (segmenter := segmenter_of(image)) is None:
            return np.zeros(image.layout.grid.shape, np.uint8)
        return segmenter.mask(scan_for(model.card.plan, image, axis))

    return mask_of


def _load(path: Path, device: torch.device) -> Model:
    try:
        return Model.load(path, device)
    except UserError as error:
        raise UserError(f"{path}: {error}.") from error
