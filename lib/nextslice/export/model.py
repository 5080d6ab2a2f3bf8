"""Finding the model that a user means."""

from pathlib import Path

import torch

from nextslice.annotations.snapshot import Snapshot
from nextslice.errors import UserError
from nextslice.images.grid import PLANES
from nextslice.images.pacs import is_address
from nextslice.inference.model import Model, checkpoint_in
from nextslice.storage.paths import is_state_folder


def find_model(source: str, state_dir: Path | None, device: torch.device) -> Model:
    """`source` is a checkpoint, a bundle, or a study."""
    if not is_address(source):
        if (path := checkpoint_in(Path(source))).is_file():
            return _load(path, device)
        if not Path(source).is_dir():
            raise UserError(f"There is no study, bundle or checkpoint at {source}.")
        if is_state_folder(Path(source)):
            raise UserError(f"{source} is a study's state. Name the folder of its images, and add --state-dir {source}")
    return newest_model(Snapshot(source, state_dir), device)


def newest_model(study: Snapshot, device: torch.device) -> Model:
    rounds = study.rounds()
    if rounds.latest is None:
        raise UserError(f"The study in {study.paths.state} has no model yet. Label a batch of slices first.")
    model = _load(rounds.model_path(rounds.number), device)
    if model.card.plane:
        return model
    # A checkpoint need not name its plane, but the way that its study was sliced does.
    volumes = [case.volume for case in study.dataset.cases]
    plane = max(reversed(PLANES), key=lambda plane: sum(v.layout.grid.slicing_axis(plane) == v.axis for v in volumes))
    return Model(model.card.model_copy(update={"plane": plane}), model.network)


def _load(path: Path, device: torch.device) -> Model:
    try:
        return Model.load(path, device)
    except UserError as error:
        raise UserError(f"{path}: {error}.") from error
